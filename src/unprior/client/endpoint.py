"""A model behind an OpenAI-compatible server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from unprior.client.connection import Connection
from unprior.client.requests import SampledText, SampleRequest
from unprior.errors import UsageError
from unprior.extras import require
from unprior.runs.folder import fingerprint
from unprior.sampling.settings import Sampling


@dataclass(frozen=True)
class Endpoint:
    """A served model, with what a run folder records about it. `find_endpoint` makes one."""

    connection: Connection
    name: str
    parameter_count: int = 0
    dtype: str = "as served"
    architecture: str = "endpoint"
    revision: None = None

    def stream(
        self, requests: Sequence[SampleRequest], diagnose: bool = False
    ) -> Iterator[list[SampledText]]:
        """Each request's samples, in order. Each is a request, since many servers ignore `n`."""
        bodies = [
            _body(request, number, diagnose) for request in requests for number in range(request.n)
        ]
        pool = ThreadPoolExecutor(self.connection.concurrency)
        with self.connection.client() as client:
            try:
                samples = pool.map(lambda body: self._complete(client, body), bodies)
                for request in requests:
                    yield list(islice(samples, request.n))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, client: Any, body: dict[str, Any]) -> SampledText:
        try:
            reply = client.chat.completions.create(model=self.name, **body)
            choice = reply.choices[0]
            tokens = (choice.logprobs and choice.logprobs.content) or []
            logprobs = [token.logprob for token in tokens if token.logprob is not None]
            thinking = choice.message.model_extra  # servers name it in two ways
            return SampledText(
                # JSON can carry half a character, which no file could hold.
                text=(choice.message.content or "").encode(errors="replace").decode(),
                finish_reason=choice.finish_reason or "stop",
                tokens=reply.usage.completion_tokens if reply.usage else None,
                logprob=fmean(logprobs) if logprobs else None,
                reasoning=thinking.get("reasoning_content") or thinking.get("reasoning") or "",
            )
        except (AttributeError, IndexError, TypeError, ValueError):
            raise self.connection.garbled() from None


def find_endpoint(connection: Connection, model: str | None = None) -> Endpoint:
    """The server's model of this name or, with none given, its only model."""
    with connection.client() as client:
        try:
            served = {entry.id: entry.to_dict() for entry in client.models.list().data}
        except require("openai", "diversity").NotFoundError:
            if model is None:
                raise
            served = {}  # not every server lists its models
        except (AttributeError, TypeError, ValueError):
            raise connection.garbled() from None
    if model is None and len(served) == 1:
        [model] = served
    if model is None or (served and model not in served):
        names = ", ".join(map(str, list(served)[:10])) or "no model"
        raise UsageError(f"{connection.url} serves {names}: name one {connection.MODEL_ADVICE}")
    entry = served.get(model, {})
    architecture = "unprior serve" if entry.get("owned_by") == "unprior" else "endpoint"
    meta = entry.get("meta") or {}  # from llama-server; it tells quantisations apart
    if (count := meta.get("n_params")) and meta.get("size"):
        bits = f"{8 * meta['size'] / count:.2f} bits a weight"
        return Endpoint(connection, model, count, bits, architecture)
    return Endpoint(connection, model, architecture=architecture)


def _body(request: SampleRequest, number: int, diagnose: bool) -> dict[str, Any]:
    prompt, sampling = request.prompt, request.sampling
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = {
        "messages": messages,
        "max_tokens": request.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        # The same under every setting, so that settings are compared on like draws.
        "seed": int(fingerprint([request.seed, messages, number])[:7], 16),
    }
    if diagnose:
        body |= {"logprobs": True, "top_logprobs": 1}
    # Hosted APIs refuse fields that they do not know, and plain greedy decoding needs none.
    if sampling.temperature or sampling.xtc_probability or sampling.repetition_penalty != 1:
        body["extra_body"] = _sampler_fields(sampling)
    return body


def _sampler_fields(sampling: Sampling) -> dict[str, Any]:
    """Every sampler, also those that are off, since servers have defaults of their own."""
    chain = ["top_k", "top_p", "min_p", "typ_p", "xtc"]
    last = sampling.temperature_last or sampling.temperature == 0
    xtc = sampling.model_dump(include={"xtc_probability", "xtc_threshold", "xtc_pause_in_code"})
    order = [*chain, "temperature"] if last else ["temperature", *chain]
    return sampling.model_dump(exclude={"temperature", "top_p"}) | {
        "samplers": ["penalties", "dry", *order],
        "logit_bias": dict(sampling.logit_bias),
        "dry_penalty_last_n": sampling.dry_penalty_last_n or -1,  # to llama.cpp, 0 is off
        "repeat_penalty": sampling.repetition_penalty,
        "repeat_last_n": -1,
        "top_n_sigma": -1,
        "dynatemp_range": 0,
        "mirostat": 0,
        "vllm_xargs": xtc,
    }

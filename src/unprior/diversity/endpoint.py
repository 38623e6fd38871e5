"""A model behind an OpenAI-compatible server."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, ClassVar
from urllib.parse import urlsplit

from unprior.diversity.asking import Ask, Sample
from unprior.diversity.settings import KEY_VARIABLE, RequestOptions
from unprior.errors import UsageError
from unprior.extras import require
from unprior.runs.folder import fingerprint
from unprior.sampling.settings import Sampling

# The client would add others from the environment, which were meant for OpenAI.
HEADERS_SENT = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
QUOTED_CHARACTERS = 200
_DEFAULTS = RequestOptions()


@dataclass(frozen=True)
class Connection:
    """How to reach a server. It holds the name of the key's variable, never the key."""

    url: str
    key_variable: str | None = KEY_VARIABLE
    concurrency: int = _DEFAULTS.concurrency
    timeout: float = _DEFAULTS.timeout
    retries: int = _DEFAULTS.retries

    # What differs between the ways in which a user describes a server.
    MAY_BE_UNSET: ClassVar[str | None] = KEY_VARIABLE
    KEY_ADVICE: ClassVar[str] = KEY_VARIABLE
    MODEL_ADVICE: ClassVar[str] = "with --model"

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", _base_url(self.url, self.KEY_ADVICE))
        if self.key_variable not in (self.MAY_BE_UNSET, None) and not self._key():
            raise UsageError(
                "the variable named for the key is not set: give the name of an environment "
                "variable that holds the key, not the key itself"
            )
        if not (self._key().isascii() and self._key().isprintable()):
            raise UsageError(f"{self.key_variable} holds characters that no key has: set it again")

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Within it, any failure of the server becomes one line that is free of the key."""
        openai = require("openai", "diversity")
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=self.url.startswith("https"),  # a proxy could read plain HTTP
            event_hooks={"request": [self._set_headers]},
        )
        options = {"timeout": self.timeout, "max_retries": self.retries, "http_client": http}
        try:
            with openai.OpenAI(base_url=self.url, api_key="unused", **options) as client:
                yield client
        except openai.APITimeoutError:
            raise UsageError(
                f"{self.url} gave no answer within {self.timeout:g} s: raise --timeout or lower "
                "--concurrency, and repeat the command to resume"
            ) from None
        except openai.APIConnectionError:
            raise UsageError(
                f"cannot reach {self.url}: check the URL and that the server is running"
            ) from None
        except openai.APIStatusError as error:
            raise UsageError(self._refusal(error.status_code, error.response.text)) from None

    def _key(self) -> str:
        return os.environ.get(self.key_variable or "", "").strip()

    def _set_headers(self, request: Any) -> None:
        for name in set(request.headers) - HEADERS_SENT:
            del request.headers[name]
        if key := self._key():
            request.headers["Authorization"] = f"Bearer {key}"

    def _refusal(self, status: int, body: str) -> str:
        if status in (401, 403):  # such a body often quotes part of the key
            variable = self.key_variable or self.KEY_ADVICE
            return f"{self.url} refused access ({status}): put a valid key in {variable}"
        if 300 <= status < 400:
            return f"{self.url} redirects ({status}): give the server's final URL"
        said = " ".join(self.without_key(body).split())[:QUOTED_CHARACTERS]
        return f"{self.url} answered {status} ({said}): check the URL, the model and the server"

    def without_key(self, text: str) -> str:
        return text.replace(key, "[key]") if (key := self._key()) else text

    def garbled(self) -> UsageError:
        return UsageError(
            f"{self.url} does not answer as the OpenAI API does: check the URL, "
            "which usually ends in /v1"
        )


@dataclass(frozen=True)
class Endpoint:
    """A served model, with what a run folder records about it. `connect` makes one."""

    connection: Connection
    name: str
    parameter_count: int = 0
    dtype: str = "as served"
    architecture: str = "endpoint"
    revision: None = None

    def stream(self, asks: Sequence[Ask], diagnose: bool = False) -> Iterator[list[Sample]]:
        """Each ask's samples, in order. Each is a request, since many servers ignore `n`."""
        bodies = [_body(ask, number, diagnose) for ask in asks for number in range(ask.n)]
        pool = ThreadPoolExecutor(self.connection.concurrency)
        with self.connection.client() as client:
            try:
                samples = pool.map(lambda body: self._complete(client, body), bodies)
                for ask in asks:
                    yield list(islice(samples, ask.n))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _complete(self, client: Any, body: dict[str, Any]) -> Sample:
        try:
            reply = client.chat.completions.create(model=self.name, **body)
            choice = reply.choices[0]
            tokens = (choice.logprobs and choice.logprobs.content) or []
            logprobs = [token.logprob for token in tokens if token.logprob is not None]
            thinking = choice.message.model_extra  # servers name it in two ways
            return Sample(
                # JSON can carry half a character, which no file could hold.
                text=(choice.message.content or "").encode(errors="replace").decode(),
                finish_reason=choice.finish_reason or "stop",
                tokens=reply.usage.completion_tokens if reply.usage else None,
                logprob=fmean(logprobs) if logprobs else None,
                reasoning=thinking.get("reasoning_content") or thinking.get("reasoning") or "",
            )
        except (AttributeError, IndexError, TypeError, ValueError):
            raise self.connection.garbled() from None


def connect(url: str | Connection, model: str | None = None) -> Endpoint:
    """The server's model of this name or, with none given, its only model."""
    connection = Connection(url) if isinstance(url, str) else url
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


def _base_url(url: str, key_advice: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("the endpoint should be a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(
            f"the endpoint's URL should hold no password or query: put the key in {key_advice}"
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"


def _body(ask: Ask, number: int, diagnose: bool) -> dict[str, Any]:
    prompt, sampling = ask.prompt, ask.sampling
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = {
        "messages": messages,
        "max_tokens": ask.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        # The same under every setting, so that settings are compared on like draws.
        "seed": int(fingerprint([ask.seed, messages, number])[:7], 16),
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

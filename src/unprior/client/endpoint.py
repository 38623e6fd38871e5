"""A model behind an OpenAI-compatible server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from threading import Lock
from typing import Any

from unprior.client.connection import Connection
from unprior.client.fields import refused_group, request_body
from unprior.client.requests import SampledText, SampleRequest
from unprior.client.responses import has_unopened_thinking, read_response
from unprior.errors import UsageError
from unprior.extras import require
from unprior.sampling.settings import Sampling

OUR_SERVER = "unprior serve"
EASY, EASY_TOKENS = "What is 1 + 1? Reply with the number alone.", 1024

_asking = Lock()


@dataclass(frozen=True)
class Endpoint:
    """A served model, with what a run folder records about it. `find_endpoint` makes one."""

    connection: Connection
    name: str
    parameter_count: int = 0
    dtype: str = "as served"
    architecture: str = "endpoint"
    revision: None = None
    refused: set[str] = field(default_factory=set, compare=False)
    """The groups of request fields that the server has refused, and is no longer sent."""
    _opens: dict[bool | None, bool] = field(default_factory=dict, compare=False, repr=False)

    def stream(
        self, requests: Sequence[SampleRequest], diagnose: bool = False
    ) -> Iterator[list[SampledText]]:
        """Yield each request's samples, in order.

        Each sample is an HTTP request of its own, since many servers ignore `n`. Distinct samples
        are asked for together.
        """

        def numbers(request: SampleRequest) -> range:
            return range(1 if request.distinct else request.n)

        def draw(request: SampleRequest, number: int) -> list[SampledText]:
            if request.distinct:
                return self._distinct_samples(client, request)
            return self._samples(client, diagnose, request, number)

        numbered = [(request, number) for request in requests for number in numbers(request)]
        pool = ThreadPoolExecutor(self.connection.concurrency)
        with self.connection.client() as client:
            try:
                drawn = pool.map(lambda each: draw(*each), numbered)
                for request in requests:
                    yield [*chain(*islice(drawn, len(numbers(request))))]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _distinct_samples(self, client: Any, request: SampleRequest) -> list[SampledText]:
        """Past the server's limit on `n` they come in parts, each avoiding the earlier ones."""
        samples, most = list[SampledText](), request.n
        while left := request.n - len(samples):
            earlier = [each.text for each in samples if each.text]
            fields = {"n": min(most, left), "distinct": True, "distinct_from": earlier}
            try:
                samples += self._samples(client, True, request, len(samples), **fields)
            except _refusals() as error:
                if most == 1 or "--max-n" not in error.response.text:
                    raise
                most //= 2
        return samples

    def _samples(
        self, client: Any, diagnose: bool, request: SampleRequest, number: int, **fields: Any
    ) -> list[SampledText]:
        starts_thinking = partial(self._starts_thinking, client, request)
        try:
            response = self._post(client, diagnose, request, number, **fields)
            return read_response(response, starts_thinking)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self.connection.garbled() from None

    def _post(
        self, client: Any, diagnose: bool, request: SampleRequest, number: int, **fields: Any
    ) -> Any:
        route = "/chat/completions" if request.chat else "/completions"
        while True:  # each round gives up one more group of fields
            body, optional = request_body(request, number, diagnose, self.refused)
            try:
                return client.post(route, body={"model": self.name} | body | fields, cast_to=object)
            except _refusals() as error:
                if (group := refused_group(error.response.text, optional)) is None:
                    raise
                self.refused.add(group)

    def _starts_thinking(self, client: Any, request: SampleRequest) -> bool:
        """Whether the template opens reasoning, and the server leaves it in the reply's text.

        Only a reply that reaches the closing tag shows this, so one easy question is asked.
        """
        # llama-server, which alone gives a count, divides replies by default, as ours does.
        if self.architecture == OUR_SERVER or self.parameter_count or not request.chat:
            return False
        with _asking:
            if request.thinking not in self._opens:
                tokens = max(EASY_TOKENS, request.max_tokens)
                sampling = Sampling(temperature=0.6)  # greedy thinking can go round in circles
                easy = SampleRequest(
                    EASY, sampling, tokens, thinking=request.thinking, any_temperature=True
                )
                try:
                    opens = has_unopened_thinking(self._post(client, False, easy, 0))
                except _refusals():  # its context is too short for a model that thinks
                    opens = False
                self._opens[request.thinking] = opens
            return self._opens[request.thinking]


def _refusals() -> tuple[Any, ...]:
    openai = require("openai", "diversity")
    return openai.BadRequestError, openai.UnprocessableEntityError


def find_endpoint(connection: Connection, model: str | None = None) -> Endpoint:
    """Return the server's model of this name or, with none given, its only model."""
    served = _served_models(connection, required=model is None)
    if model is None and len(served) == 1:
        [model] = served
    elif model is not None:  # as Ollama and Gemini list it
        spellings = (model, f"{model}:latest", f"models/{model}")
        model = next((each for each in spellings if each in served), model)
    if model is None or (served and model not in served):
        names = ", ".join(map(str, list(served)[:10])) or "no model"
        raise UsageError(f"{connection.url} serves {names}: name one {connection.MODEL_ADVICE}")
    entry = served.get(model, {})
    architecture = OUR_SERVER if entry.get("owned_by") == "unprior" else "endpoint"
    meta = entry.get("meta") or {}  # from llama-server; it tells quantisations apart
    if (count := meta.get("n_params")) and meta.get("size"):
        bits = f"{8 * meta['size'] / count:.2f} bits a weight"
        return Endpoint(connection, model, count, bits, architecture)
    return Endpoint(connection, model, architecture=architecture)


def _served_models(connection: Connection, required: bool) -> dict[str, Any]:
    with connection.client() as client:
        try:
            return {entry.id: entry.to_dict() for entry in client.models.list().data}
        except require("openai", "diversity").NotFoundError:
            if required:
                raise
            return {}  # not every server lists its models
        except (AttributeError, TypeError, ValueError):
            raise connection.garbled() from None

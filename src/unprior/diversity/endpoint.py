"""Served models in a diversity study: connecting to one, and which conditions it can run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from unprior.client.connection import Connection
from unprior.client.endpoint import OUR_SERVER, Endpoint, find_endpoint
from unprior.client.probe import EXTREMES, XTC, obeys
from unprior.client.requests import SampledText
from unprior.client.sampling import ChatModel, chat_model_loader
from unprior.client.settings import EndpointOptions
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.sampling.settings import Preset
from unprior.studies import model_loader

PAUSE = "xtc_pause_in_code"
# No short request shows these, and only `unprior serve` is known to have them.
UNPROBED = ("eta_cutoff", PAUSE, "protected_words")


def connect(url: str | Connection, model: str | None = None, **options: Any) -> Endpoint:
    """Return the model of this name on an OpenAI-compatible server, or else its only model.

    The options are `key_variable`, `concurrency`, `timeout` and `retries`.
    """
    if not isinstance(model, str | None):
        raise UsageError(f"model should be a served model's name, got {type(model).__name__}")
    if not isinstance(url, Connection):
        url = Connection(url, **EndpointOptions(**options).model_dump(exclude={"endpoint"}))
    return find_endpoint(url, model)


def source_loader(
    model: object, dtype: Dtype | None, device: str | None
) -> Callable[[], ChatModel]:
    """Return a loader of a local or a served model. `dtype` and `device` are for a local one."""
    is_local = isinstance(model, str | os.PathLike) and "://" not in str(model)
    return model_loader(model, dtype=dtype, device=device) if is_local else chat_model_loader(model)


@dataclass(frozen=True)
class Support:
    """What a server can be trusted with."""

    left_out: dict[str, str]
    """Each condition that it cannot run, and the field at fault."""
    likelihood: bool = True
    """Whether its log-probabilities are the unmodified model's."""


def check_support(
    endpoint: Endpoint, conditions: Mapping[str, Preset], likelihood: bool = True
) -> Support:
    """Test the fields that the conditions use and, if asked, the server's `likelihood`.

    A server that ignores their XTC is an error.
    """
    if endpoint.architecture == OUR_SERVER:  # it refuses any field that it would ignore
        return Support({})
    left_out = dict.fromkeys(_users("distinct", conditions), "distinct")
    conditions = {name: each for name, each in conditions.items() if name not in left_out}
    forced: list[SampledText] = []
    for field in (*EXTREMES, *UNPROBED):
        if not (users := _users(field, conditions)):
            continue
        obeyed, samples = (False, []) if field in UNPROBED else obeys(endpoint, field)
        forced = forced or (samples if obeyed else [])
        if not obeyed and field == XTC:
            raise UsageError(
                f"{endpoint.connection.url} ignores xtc_probability and xtc_threshold, so there "
                "is nothing to measure: use a server with XTC, such as llama-server"
            )
        if not obeyed:
            left_out |= dict.fromkeys(users, field)
    return Support(
        left_out, likelihood and _gives_likelihood(forced or obeys(endpoint, "top_k")[1])
    )


def _users(field: str, conditions: Mapping[str, Preset]) -> list[str]:
    """The conditions that depend on a field. For the pause, the later of two that differ by it."""
    if field != PAUSE:
        off = getattr(Preset(), field)
        return [name for name, each in conditions.items() if getattr(each, field) != off]
    first: dict[Preset, str] = {}
    return [
        name
        for name, each in conditions.items()
        if first.setdefault(each.model_copy(update={PAUSE: True}), name) != name
    ]


def _gives_likelihood(forced: list[SampledText]) -> bool:
    """A server that reports probabilities after its samplers gives every forced token 1."""
    logprobs = [each.logprob for each in forced if each.text or each.reasoning]
    return None not in logprobs and any((each or 0) < -1e-3 for each in logprobs)

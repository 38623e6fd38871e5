"""Served models in a diversity study: connecting to one, and which conditions it can run."""

from dataclasses import dataclass

from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint, find_endpoint
from unprior.client.probe import EXTREMES, XTC, obeys
from unprior.client.requests import SampledText
from unprior.diversity.conditions import parse_condition
from unprior.errors import UsageError
from unprior.sampling.settings import Sampling

# No short request shows these, and only `unprior serve` is known to have them.
UNPROBED = ("eta_cutoff", "xtc_pause_in_code", "protected_words")


@dataclass(frozen=True)
class Support:
    left_out: dict[str, str]
    """Each condition that the server cannot be trusted with, and the field at fault."""
    likelihood: bool = True
    """Whether log-probabilities are the unmodified model's."""


def connect(url: str | Connection, model: str | None = None) -> Endpoint:
    """The server's model of this name or, with none given, its only model."""
    return find_endpoint(Connection(url) if isinstance(url, str) else url, model)


def check_support(endpoint: Endpoint, conditions: dict[str, Sampling]) -> Support:
    """Raises if the conditions need XTC and the server ignores it."""
    off = parse_condition("baseline")
    left_out: dict[str, str] = {}
    forced: list[SampledText] = []
    for field in (*EXTREMES, *UNPROBED):
        users = [
            name for name, each in conditions.items() if getattr(each, field) != getattr(off, field)
        ]
        if not users:
            continue
        if field in UNPROBED:
            obeyed = endpoint.architecture == "unprior serve"
        else:
            obeyed, samples = obeys(endpoint, field)
            forced = forced or (samples if obeyed else [])
        if not obeyed and field == XTC:
            raise UsageError(
                f"{endpoint.connection.url} ignores xtc_probability and xtc_threshold, so there "
                "is nothing to measure: use a server with XTC, such as llama-server"
            )
        if not obeyed:
            left_out |= dict.fromkeys(users, field)
    forced = forced or obeys(endpoint, "top_k")[1]
    # A server that reports probabilities after its samplers gives every forced token 1.
    return Support(left_out, likelihood=any((each.logprob or 0) < -1e-3 for each in forced))

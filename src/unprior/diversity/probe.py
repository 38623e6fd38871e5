"""Finds out which sampler fields a server obeys, since most ignore unknown ones in silence."""

import os
from dataclasses import dataclass

from unprior.diversity.asking import Ask, Sample
from unprior.diversity.conditions import parse_condition
from unprior.diversity.endpoint import Endpoint
from unprior.errors import UsageError
from unprior.runs.statistics import sign_flip_test
from unprior.sampling.settings import Sampling

PROMPTS = [
    "Write the first line of a story.",
    "Invent a name for a small town, and describe it.",
    "Say something surprising about the sea.",
    "Write a line of verse about autumn.",
]
SAMPLES, TOKENS, LEVEL = 4, 8, 0.002
XTC = "xtc_probability"
# For each field: a setting, and a value of the field that leaves only one token at each step.
EXTREMES = {
    XTC: ("top_k=2", "1,xtc_threshold=0.00001"),
    "top_k": ("temperature=2", "1"),
    "top_p": ("temperature=2", "0.00001"),
    "min_p": ("temperature=2", "1"),
    "typical_p": ("temperature=2", "0.00001"),
    "repetition_penalty": ("temperature=0", "0.2"),
}
# No short request shows these, and only `unprior serve` is known to have them.
UNPROBED = ("eta_cutoff", "xtc_pause_in_code", "protected_words")


@dataclass(frozen=True)
class Support:
    left_out: dict[str, str]
    """Each condition that the server cannot be trusted with, and the field at fault."""
    likelihood: bool = True
    """Whether log-probabilities are the unmodified model's."""


def check_support(endpoint: Endpoint, conditions: dict[str, Sampling]) -> Support:
    """Raises if the conditions need XTC and the server ignores it."""
    off = parse_condition("baseline")
    left_out: dict[str, str] = {}
    forced: list[Sample] = []
    for field in (*EXTREMES, *UNPROBED):
        users = [
            name for name, each in conditions.items() if getattr(each, field) != getattr(off, field)
        ]
        if not users:
            continue
        if field in UNPROBED:
            obeyed = endpoint.architecture == "unprior serve"
        else:
            obeyed, samples = _obeys(endpoint, field)
            forced = forced or (samples if obeyed else [])
        if not obeyed and field == XTC:
            raise UsageError(
                f"{endpoint.connection.url} ignores xtc_probability and xtc_threshold, so there "
                "is nothing to measure: use a server with XTC, such as llama-server"
            )
        if not obeyed:
            left_out |= dict.fromkeys(users, field)
    forced = forced or _obeys(endpoint, "top_k")[1]
    # A server that reports probabilities after its samplers gives every forced token 1.
    return Support(left_out, likelihood=any((each.logprob or 0) < -1e-3 for each in forced))


def _obeys(endpoint: Endpoint, field: str) -> tuple[bool, list[Sample]]:
    """With the field obeyed, samples follow a reference sample further than they do without it.

    If it is ignored the two kinds are alike, whatever the server makes of seeds, and the test
    passes one time in a thousand at most.
    """
    base, extreme = EXTREMES[field]
    without, forced = parse_condition(base), parse_condition(f"{base},{field}={extreme}")
    leads, samples = [], []
    for prompt in PROMPTS:
        asks = [Ask(prompt, forced, TOKENS, SAMPLES + 1), Ask(prompt, without, TOKENS, SAMPLES, 1)]
        (reference, *treated), controls = endpoint.stream(asks, diagnose=True)
        pairs = zip(treated, controls, strict=True)
        leads += [_shared(reference, one) - _shared(reference, other) for one, other in pairs]
        samples += treated
    return sum(leads) > 0 and sign_flip_test(leads) <= LEVEL, samples


def _shared(*samples: Sample) -> int:
    return len(os.path.commonprefix([each.reasoning + each.text for each in samples]))  # noqa: RUF071

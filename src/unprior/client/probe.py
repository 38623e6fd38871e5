"""Finds out which sampler fields a server obeys, since most ignore unknown ones in silence."""

import os
from contextlib import suppress
from typing import Any

from unprior.client.endpoint import Endpoint
from unprior.client.requests import SampledText, SampleRequest
from unprior.errors import UsageError
from unprior.runs.statistics import sign_flip_test
from unprior.sampling.settings import Sampling

PROMPTS = [
    "Write the first line of a story.",
    "Invent a name for a small town, and describe it.",
    "Say something surprising about the sea.",
    "Write a line of verse about autumn.",
]
OPENINGS = ["The old man said that", "In the town of", "Her favourite thing was", "One day, a"]
SAMPLES, TOKENS, LEVEL = 4, 8, 0.002
XTC = "xtc_probability"
# For each field: a setting, and a value of the field that leaves only one token at each step.
EXTREMES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    XTC: ({"top_k": 2}, {XTC: 1, "xtc_threshold": 0.00001}),
    "top_k": ({"temperature": 2}, {"top_k": 1}),
    "top_p": ({"temperature": 2}, {"top_p": 0.00001}),
    "min_p": ({"temperature": 2}, {"min_p": 1}),
    "typical_p": ({"temperature": 2}, {"typical_p": 0.00001}),
    "top_n_sigma": ({"temperature": 2}, {"top_n_sigma": 0.00001}),
    "adaptive_target": ({"top_k": 4}, {"adaptive_target": 1}),  # nearly always the likeliest
    "repetition_penalty": ({"temperature": 0}, {"repetition_penalty": 0.2}),
}


def obeys(endpoint: Endpoint, field: str) -> tuple[bool, list[SampledText]]:
    """Return whether the server obeys a field of `EXTREMES`, and the samples that it forced.

    With the field obeyed, samples follow a reference sample further than they do without it.
    If it is ignored the two kinds are alike, whatever the server makes of seeds, and the test
    passes one time in a thousand at most.
    """
    obeyed, samples = _compare(endpoint, field, chat=True)
    if field == XTC and not obeyed and any(each.reasoning for each in samples):
        # Our vLLM plug-in rests in reasoning, so it is tried on plain text.
        with suppress(UsageError):  # not every server continues plain text
            return _compare(endpoint, field, chat=False)[0], []
    return obeyed, samples


def _compare(endpoint: Endpoint, field: str, chat: bool) -> tuple[bool, list[SampledText]]:
    base, extreme = EXTREMES[field]
    without, forced = (Sampling(**each) for each in (base, base | extreme))
    leads, samples = [], []
    for prompt in PROMPTS if chat else OPENINGS:
        requests = [
            SampleRequest(prompt, forced, TOKENS, SAMPLES + 1, chat=chat),
            SampleRequest(prompt, without, TOKENS, SAMPLES, 1, chat=chat),
        ]
        (reference, *treated), controls = endpoint.stream(requests, diagnose=chat)
        pairs = zip(treated, controls, strict=True)
        leads += [_shared(reference, one) - _shared(reference, other) for one, other in pairs]
        samples += treated
    return sum(leads) > 0 and sign_flip_test(leads) <= LEVEL, samples


def _shared(*samples: SampledText) -> int:
    return len(os.path.commonprefix([each.reasoning + each.text for each in samples]))  # noqa: RUF071

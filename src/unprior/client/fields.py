"""The fields of a chat request, and which of them to leave out when a server refuses one.

Local servers ignore fields that they do not know, and fill in those left out with defaults of
their own. Hosted APIs refuse what they do not know. So every field is sent until it is refused.
"""

import json
import re
from collections.abc import Set
from typing import Any

from unprior.client.requests import SampleRequest, messages_of
from unprior.runs.folder import fingerprint
from unprior.sampling.settings import PLUGIN_OPTIONS, Sampling

Fields = dict[str, Any]

TEMPLATE_TOKENS = 4096  # room for what a chat template adds to the messages
# How an error message speaks of a group of fields, where that is not by the fields' names.
_MENTIONS = {
    "max_tokens": r"max_completion_tokens|(unsupported|unknown|unrecognized)[^.]*max_tokens",
    "reasoning_effort": r"reasoning|\bthinking\b",
    "chat_template_kwargs": r"chat_template",
    "logprobs": r"logprobs",
}


def request_body(
    request: SampleRequest, number: int, diagnose: bool, refused: Set[str] = frozenset()
) -> tuple[Fields, dict[str, Fields]]:
    """Return the body for one sample, and the groups of fields in it that it can do without.

    `refused` names the groups that the server has refused. One that the request needs stays.
    """
    messages, sampling = messages_of(request.prompt), request.sampling
    window = len(json.dumps(messages)) + TEMPLATE_TOKENS + request.max_tokens
    thinking = request.thinking if request.chat else None
    switches = {"chat_template_kwargs": {"enable_thinking": thinking, "thinking": thinking}}
    # Each group, with whether the request needs it, in the order in which they are given up.
    groups: dict[str, tuple[Fields, bool]] = {
        "samplers": (_sampler_fields(sampling, window), _needs_samplers(sampling)),
        "chat_template_kwargs": ({} if thinking is None else switches, False),
        "reasoning_effort": ({"reasoning_effort": "none"} if thinking is False else {}, False),
        "logprobs": ({"logprobs": True, "top_logprobs": 1} if diagnose else {}, False),
        # The same under every setting, so that settings are compared on like draws.
        "seed": ({"seed": int(fingerprint([request.seed, messages, number])[:7], 16)}, False),
        "max_tokens": ({"max_tokens": request.max_tokens}, False),
        "top_p": ({"top_p": sampling.top_p}, sampling.top_p != 1),
        "temperature": (
            {"temperature": sampling.temperature},
            sampling.temperature != 1 and not request.any_temperature,
        ),
    }
    body: Fields = {"messages": messages} if request.chat else {"prompt": request.prompt}
    if "max_tokens" in refused:
        body["max_completion_tokens"] = request.max_tokens
    optional = {}
    for name, (fields, needed) in groups.items():
        if needed or name not in refused:
            body |= fields
            if fields and not needed:
                optional[name] = fields
    return body, optional


def refused_group(error: str, optional: dict[str, Fields]) -> str | None:
    """Return the first of the `optional` groups that a server's error message is about."""
    for name, fields in optional.items():
        mention = _MENTIONS.get(name) or rf"\b({'|'.join(fields)})\b"
        if re.search(mention, error, re.IGNORECASE):
            return name
    return None


def _needs_samplers(sampling: Sampling) -> bool:
    changed = sampling.model_dump(exclude_defaults=True)
    return bool(changed.keys() - {"temperature", "top_p", "xtc_pause_in_code"})


def _sampler_fields(sampling: Sampling, window: int) -> Fields:
    """Every sampler, also those that are off. `window` is at least the tokens in the context.

    llama-server has no value for "the whole context", and allocates the window that it is given.
    """
    ours = sampling.model_dump(exclude={"temperature", "top_p"})
    chain = ["top_n_sigma"] * bool(sampling.top_n_sigma)
    chain += ["top_k", "top_p", "min_p", "typ_p", "xtc"]
    last = sampling.temperature_last or sampling.temperature == 0
    order = [*chain, "temperature"] if last else ["temperature", *chain]
    order += ["adaptive_p"] * bool(sampling.adaptive_target)
    dry_window = sampling.dry_penalty_last_n
    return ours | {
        "samplers": ["penalties", "dry", *order],
        "logit_bias": dict(sampling.logit_bias),
        "dry_penalty_last_n": dry_window if dry_window > 0 else window,
        "repeat_penalty": sampling.repetition_penalty,
        "repeat_last_n": window,
        "top_n_sigma": sampling.top_n_sigma or -1,
        "adaptive_target": sampling.adaptive_target or -1,
        "adaptive_decay": sampling.adaptive_decay,
        "dynatemp_range": 0,
        "mirostat": 0,
        "vllm_xargs": {name: ours[name] for name in ours if name.startswith(PLUGIN_OPTIONS)},
    }

"""Samples from a local model or from an endpoint, through one function."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeAlias

from unprior.diversity.asking import Ask, Sample
from unprior.diversity.endpoint import Endpoint
from unprior.runs.folder import Record
from unprior.runs.writing import to_json

if TYPE_CHECKING:
    from unprior.engine.model import Model
    from unprior.engine.request import Completion

Source: TypeAlias = "Model | Endpoint"
"""Either can be given to `RunFolder.begin`."""


def draw(source: Source, asks: Sequence[Ask], diagnose: bool = False) -> list[list[Sample]]:
    """Each ask's samples. `diagnose` adds their likelihood, and what XTC did.

    The random draws follow from seed, prompt and sample number alone. So batching and resuming
    change nothing, and two settings give the same text until they first disagree.
    """
    if isinstance(source, Endpoint):
        return source.draw(asks, diagnose)
    from unprior.engine.generation import generate

    # One call numbers a repeated prompt's draws onwards, so each setting has a call of its own.
    groups: dict[Ask, dict[str, Any]] = defaultdict(dict)
    for ask in asks:
        groups[replace(ask, prompt="")][to_json(ask.prompt)] = ask.prompt
    extras: dict[str, Any] = {"logprobs": 0, "explain": True} if diagnose else {}
    drawn = {}
    for ask, prompts in groups.items():
        options = {"n": ask.n, "max_tokens": ask.max_tokens, "seed": ask.seed, **extras}
        completions = generate(source, list(prompts.values()), ask.sampling, **options)
        for key, several in zip(prompts, completions, strict=True):
            drawn[ask, key] = [_sample(each, diagnose) for each in several]
    return [drawn[replace(ask, prompt=""), to_json(ask.prompt)] for ask in asks]


def draw_rows(source: Source, asks: list[Ask], diagnose: bool = False) -> list[Record]:
    """`draw` as work for `RunFolder.complete`: `{"samples": [...]}` for each ask."""
    return [{"samples": list(map(asdict, samples))} for samples in draw(source, asks, diagnose)]


def example_of(source: Source, prompt: str) -> object:
    """The prompt as the model gets it, for `RunFolder.begin`."""
    return (
        None if isinstance(source, Endpoint) else source.encode_prompts([as_given(source, prompt)])
    )


def as_given(model: "Model", prompt: str) -> str:
    if not model.has_chat_template:
        return prompt
    return model.render_chat([{"role": "user", "content": prompt}], date="1 January 2025")


def check_prompts(model: "Model", prompts: Sequence[str]) -> None:
    """Refuse at once a prompt that does not fit, rather than when its turn comes."""
    encoded = model.encode_prompts([as_given(model, prompt) for prompt in prompts])
    for prompt, tokens in zip(prompts, encoded, strict=True):
        model.room_after(len(tokens), f"the prompt {prompt[:40]!r}")


def _sample(completion: "Completion", diagnose: bool) -> Sample:
    sample = Sample(completion.text, completion.finish_reason, len(completion.token_ids))
    if not diagnose:
        return sample
    logprobs = [token.logprob for token in completion.logprobs]
    xtc = asdict(completion.xtc) if completion.xtc else None
    return replace(sample, logprob=fmean(logprobs) if logprobs else None, xtc=xtc)

"""What is asked of a model and what comes back, wherever the model runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unprior.sampling.settings import Sampling


@dataclass(frozen=True)
class SampleRequest:
    """`n` samples for one prompt, which is a user's message or a whole conversation."""

    prompt: str | Sequence[Mapping[str, str]]
    sampling: Sampling
    max_tokens: int
    n: int = 1
    seed: int = 0


@dataclass(frozen=True)
class SampledText:
    text: str
    finish_reason: str
    """`length` if it was cut off at `max_tokens`."""
    tokens: int | None = None
    logprob: float | None = None
    """The mean over its tokens, under the unmodified model."""
    xtc: dict[str, float] | None = None
    """Counts of `steps`, `could_act` and `acted`, and `mass_removed`; from a local model only."""
    reasoning: str = ""
    """What a server split off as the model's thinking."""

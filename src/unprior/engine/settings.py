"""The options of `generate` besides sampling. No torch here, so that `--help` is instant."""

import secrets
from typing import Literal, Self

from pydantic import Field, model_validator

from unprior.options import Options, Strings, UseChat

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
Dtype = Literal["float32", "bfloat16", "float16", "int8"]


class Generation(Options):
    n: int = Field(default=1, ge=1)
    """Samples for each prompt."""
    max_tokens: int = Field(default=256, ge=1)
    """The most tokens in a sample."""
    min_tokens: int = Field(default=0, ge=0)
    """Neither the model nor a stop string ends a sample before this many tokens."""
    stop: Strings = ()
    """Strings that end a sample, and are left out of it."""
    seed: int | None = None
    """Makes the samples repeatable. Without it, a fresh one is drawn and reported."""
    chat: UseChat = True
    system: str | None = None
    """A system prompt."""
    explain: bool = False
    """Record each token where XTC stepped in, and what it excluded."""
    logprobs: int | None = Field(default=None, ge=0, le=20)
    """Record each token's log-probability under the unmodified model, and this many rivals'."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError(
                f"min_tokens ({self.min_tokens}) should not be above max_tokens ({self.max_tokens})"
            )
        if self.system is not None and not self.chat:
            raise ValueError("a system prompt needs the chat template: drop it, or turn chat on")
        return self

    def seeded(self) -> Self:
        """These options, with a fresh seed if they have none."""
        fresh = {"seed": secrets.randbits(32)} if self.seed is None else {}
        return self.model_copy(update=fresh)

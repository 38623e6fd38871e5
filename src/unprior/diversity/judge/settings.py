"""The options of a judging run. No torch here, so that `--help` is instant."""

from pydantic import Field

from unprior.diversity.conditions import BASELINE
from unprior.diversity.settings import Thinking
from unprior.options import Options, Strings


class JudgeOptions(Options):
    """Which texts are judged, and how."""

    conditions: Strings = ()
    """The conditions to judge, besides the baseline. By default, all."""
    baseline: str = BASELINE
    """The condition that the others are compared with."""
    per_prompt: int | None = Field(default=None, ge=1)
    """Judge only this many samples of each prompt and condition."""
    max_tokens: int = Field(default=256, ge=1)
    """The most tokens in a verdict. A judge that thinks first needs thousands."""
    thinking: Thinking = False

"""The options for generating IFEval responses. No torch here, so that `--help` is instant."""

from pydantic import Field

from unprior.diversity.settings import Thinking
from unprior.options import Options, Strings


class IfevalOptions(Options):
    """How IFEval's responses are generated."""

    conditions: Strings = ("light", "medium")
    """Settings to compare with the baseline, such as: medium temperature=1.15"""
    n: int = Field(default=1, ge=1)
    """Responses to each prompt under each condition. More narrow the intervals."""
    max_tokens: int = Field(default=1280, ge=1)
    """The most tokens in a response. The default is lm-eval's."""
    limit: int | None = Field(default=None, ge=1)
    """Use only the first prompts, for a quick look."""
    thinking: Thinking = False
    seed: int = 0
    """The same seed gives the same responses."""

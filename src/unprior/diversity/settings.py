"""The options of the diversity commands. Imports nothing heavy, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from unprior.options import Encoding, Options, Strings

EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_SAMPLES = 5000  # for one prompt; Self-BLEU compares every pair


Thinking = Annotated[
    bool, Field(description="Let a reasoning model think first. Only its answer is scored.")
]


class TextOptions(Options):
    """How texts are read, and which metrics they get."""

    encoding: Encoding = None
    embedding: bool = False
    """Count distinct meanings and measure their distance, which loads an embedding model."""
    embedder: str | None = None
    """The sentence-transformers model for both. Default: one that reads 50
    languages, paraphrase-multilingual-MiniLM-L12-v2."""


class MetricOptions(TextOptions):
    """The options of `measure`."""

    baseline: str | None = None
    """The condition that others are compared with. Default: `baseline`, or else the first."""


class ClicheOptions(Options):
    """The options of `cliches`."""

    min_share: float = Field(default=0.04, gt=0, le=1)
    """The share of the texts that a cliché must be in."""
    encoding: Encoding = None
    prompts: Path | None = None
    """Prompts for the model, one a line or in a table. Default: the bundled 24."""
    n: int = Field(default=8, ge=1)
    """Samples for each prompt."""
    max_tokens: int = Field(default=96, ge=1)
    """The most tokens in a sample."""
    preset: str = "off"
    """The sampling, as `generate` takes it."""
    seed: int = 0
    """Another seed gives other samples."""


class SweepOptions(TextOptions):
    """The options of `sweep`."""

    conditions: Strings = ("all",)
    """Settings to set against the baseline: light, medium, strong, hot; the groups presets, grid,
    comparators, composed, rivals; or your own, such as `medium,distinct`. `all` is every group, and
    `strong,no_pause`. The default of `generate` is always added."""
    probabilities: tuple[float, ...] = ()
    """The grid's XTC probabilities. Default: 0.25 0.5 1."""
    thresholds: tuple[float, ...] = ()
    """The grid's XTC thresholds. Default: 0.05 0.1 0.2."""
    match: str | None = None
    """Find the temperature with this setting's Distinct-2, or `none`. Default: medium if it is a
    condition, or else the first with XTC."""
    budget: float = Field(default=10, ge=0, le=100)
    """Points of task accuracy that the recommended setting may lose."""
    max_perplexity: float = Field(default=2, ge=1)
    """How many times the baseline's perplexity its creative text may have."""
    prompts: Path | None = None
    """Creative prompts, one a line or in a table. Default: the bundled 24."""
    tasks: Path | None = None
    """Table of checkable tasks. Default: the bundled 48."""
    n: int = Field(default=4, ge=2, le=MAX_SAMPLES)
    """Samples for each creative prompt."""
    max_tokens: int = Field(default=96, ge=2)
    """The most tokens in a creative sample."""
    task_samples: int = Field(default=2, ge=1, le=MAX_SAMPLES)
    """Samples for each task."""
    task_tokens: int = Field(default=128, ge=1)
    """The most tokens in the reply to a task."""
    confirm_samples: int = Field(default=8, ge=1, le=MAX_SAMPLES)
    """Fresh samples for each task, for the few settings that might be recommended."""
    thinking: Thinking = False
    seed: int = 0
    """Another seed gives an independent sweep."""
    embedding: bool = True
    """Judge variety by distinct meanings, which loads an embedding model, and not by Distinct-2."""

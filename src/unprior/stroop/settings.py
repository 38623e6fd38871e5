"""The options of the Stroop commands. Imports nothing heavy, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from unprior.options import Encoding, Options, Strings, UseChat

Scoring = Literal["sum", "mean"]
Distances = Annotated[
    tuple[NonNegativeInt, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int) else value),
]

# A file counts by its content, through the input hash; `tuning` is only a label.
NOT_SETTINGS = {"items", "styles", "pool", "filler", "encoding", "tuning"}
GLOSSARY_STRENGTH = 0.0  # on contracts, a contrast breaks nearly as many answers as it mends
# What an audit gives a model to read. Some servers cut a longer prompt short without a word.
LOCAL_CONTEXT, SERVED_CONTEXT = 8192, 4096


class StimulusOptions(Options):
    """Which prompts to study. The defaults are the bundled, model-written stimuli."""

    items: Path | None = None
    """Table with word, target, distractor and optionally family, relation, neutrals (a|b|c)."""
    styles: Path | None = None
    """Table with style and template; a template uses {word}, {target} and {relation}."""
    pool: Path | None = None
    """Table with a column `word`: neutral words for the items that list none."""
    encoding: Encoding = None
    neutrals: PositiveInt | None = None
    """The most neutral words to use for an item. Default: all it lists, or 6 from the pool."""
    only_family: Strings = ()
    """Keep only these families of items."""
    only_style: Strings = ()
    """Keep only these styles."""
    per_family: PositiveInt | None = None
    """Keep this many items of each family. Every model gets the same ones."""
    chat: UseChat = True


class MeasureOptions(StimulusOptions):
    """The options of `stroop measure`."""

    distance: Distances = ()
    """Words of document text between definition and query, such as 25 100; 0 is always run."""
    filler: Path | None = None
    """Text file that --distance takes its document text from."""
    tuning: Literal["base", "instruct"] | None = None
    """A label for `stroop analyze`. Default: instruct if the model has a chat template."""


class AuditOptions(Options):
    """The options of `audit`."""

    only_term: Strings = ()
    """Ask only about these terms."""
    context_tokens: PositiveInt | None = None
    """A longer document is read in excerpts. Default: 8,192, or 4,096 for a served model."""
    max_tokens: PositiveInt = 32
    """The most tokens in an answer. Raise it for a model that always thinks first."""
    remedies: bool = True
    """Try remedies for each flagged term."""
    renames: bool = True
    """Try a new name as one of the remedies."""
    encoding: Encoding = None
    chat: UseChat = True


class GlossaryOptions(Options):
    glossary_strength: float = Field(default=GLOSSARY_STRENGTH, ge=0, le=100)
    """How hard to push against the terms' usual meanings; 0 only adds the definitions."""

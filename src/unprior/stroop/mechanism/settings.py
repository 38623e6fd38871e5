"""The options of `stroop patch`. Imports nothing heavy, so that `--help` is quick."""

from pydantic import NonNegativeInt

from unprior.stroop.settings import StimulusOptions

DEFAULT_ITEMS = 32
DEFAULT_FROM_LAYER = 2  # below it, a patch does little but exchange the words


class PatchOptions(StimulusOptions):
    all: bool = False
    """Every item and style, less what other options drop. Default: 32 items, the first style."""
    example: str | None = None
    """The word whose heat maps to draw. Default: the item with the median interference."""
    from_layer: NonNegativeInt | None = None
    """Choose the site, where the controls are run, from this layer on. Default: 2."""
    seed: NonNegativeInt = 0
    """Decides the two halves of the items, and the donors of the controls."""

"""The options of `stroop patch`. Imports nothing heavy, so that `--help` is quick."""

from pydantic import NonNegativeInt

from unprior.stroop.settings import StimulusOptions

DEFAULT_ITEMS = 32
DEFAULT_FROM_LAYER = 2  # below it, a patch does little but exchange the words


class PatchOptions(StimulusOptions):
    all: bool = False
    """Patch every item in every style. Default: 32 items in the first style."""
    example: str | None = None
    """The word whose heat maps to draw. Default: the item with the median interference."""
    from_layer: NonNegativeInt | None = None
    """The earliest layer at which the controls may be run. Default: 2."""
    seed: NonNegativeInt = 0
    """Seed for splitting the items in two, and for drawing the controls' donors."""

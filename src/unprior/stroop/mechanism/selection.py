"""Which trials the study patches, and which one it shows in detail. Needs no model."""

import math
from collections.abc import Sequence

from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.stroop.mechanism.settings import DEFAULT_ITEMS, PatchOptions
from unprior.stroop.stimuli import Stimuli, sample_items
from unprior.stroop.trials import Trial

FEWEST_ITEMS = 4  # two in each half, so that a held-out item has a donor


def select(options: PatchOptions, offered: Stimuli) -> Stimuli:
    """A small sample by default, since a trial takes hundreds of patched runs."""
    families = len({item.family for item in offered.items})
    per_family = options.per_family or (
        None if options.all else math.ceil(DEFAULT_ITEMS / families)
    )
    styles = offered.styles if options.all or options.only_style else offered.styles[:1]
    return Stimuli(sample_items(offered.items, per_family), styles)


def require_enough(items: int, advice: str) -> None:
    if items < FEWEST_ITEMS:
        raise UsageError(
            f"the study needs {FEWEST_ITEMS} items that can be patched, and has {items}: {advice}"
        )


def named_example(options: PatchOptions, stimuli: Stimuli) -> Trial | None:
    """It may be an item that the study's sample passes over."""
    if options.example is None:
        return None
    for item in stimuli.items:
        if options.example in (item.word, item.id):
            return Trial(item, stimuli.styles[0], distance=0, filler="")
    raise UsageError(
        f"no item has the word {options.example!r}: give --example one from the items, "
        f"such as {stimuli.items[0].word!r}"
    )


def typical_example(rows: Sequence[Record]) -> str:
    """The id of the trial with the median interference."""
    return sorted(rows, key=lambda row: row["interference"])[len(rows) // 2]["id"]

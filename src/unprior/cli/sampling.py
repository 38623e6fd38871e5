"""The sampling options of `generate` and `serve`."""

import re
from typing import Annotated

from cyclopts import Parameter

from unprior.sampling.settings import MIN_P, Preset, Sampling

ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}

PresetName = Annotated[
    Preset,
    Parameter(
        group="Sampling",
        help="XTC probability 0, 0.25, 0.5 or 1 at threshold 0.1; hot is 0.75 at 0.05 with "
        "temperature 1.3. The options below override it.",
    ),
]
Changes = Annotated[Sampling, Parameter(name="*", group="Sampling", show_default=False)]


def sampling_of(preset: Preset, changes: Sampling, min_p: float = MIN_P) -> Sampling:
    given = changes.model_dump(exclude_unset=True)
    if "dry_sequence_breakers" in given:
        given["dry_sequence_breakers"] = unescaped(changes.dry_sequence_breakers)
    return Sampling.preset(preset, **{"min_p": min_p} | given)


def unescaped(strings: tuple[str, ...]) -> tuple[str, ...]:
    """A shell makes a line break hard to type."""
    return tuple(re.sub(r"\\([nt\\])", lambda escape: ESCAPES[escape[1]], each) for each in strings)

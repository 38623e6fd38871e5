"""The sampling options of `generate` and `serve`."""

import re
from typing import Annotated

from cyclopts import Parameter

from unprior.sampling.settings import Sampling

ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}

PresetName = Annotated[
    str,
    Parameter(
        group="Sampling",
        help="How strongly XTC acts: off, light, medium or strong (probability 0, 0.25, 0.5, 1), "
        "or hot (0.75, with threshold 0.05 and temperature 1.3). Any label from a sweep works "
        "too, such as strong,min_p=0.02. The options below override it.",
    ),
]
Changes = Annotated[Sampling, Parameter(name="*", group="Sampling", show_default=False)]


def sampling_of(preset: str, changes: Sampling) -> Sampling:
    """Return the preset with the options that the command line gave."""
    given = changes.model_dump(exclude_unset=True)
    if "dry_sequence_breakers" in given:
        given["dry_sequence_breakers"] = unescaped(changes.dry_sequence_breakers)
    return Sampling.preset(preset, **given)


def unescaped(strings: tuple[str, ...]) -> tuple[str, ...]:
    r"""Read `\n`, `\t` and `\\` as escapes, since a line break is hard to type in a shell."""
    return tuple(re.sub(r"\\([nt\\])", lambda escape: ESCAPES[escape[1]], each) for each in strings)

"""The sampling options of `generate` and `serve`."""

import os
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unprior.cli.common import note
from unprior.sampling.settings import PRESETS, SWITCHES, Preset, Sampling

ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}

PRESET = Parameter(
    group="Sampling",
    help="off for plain sampling; XTC as light, medium or strong (probability 0.25, 0.5, 1), "
    "or hot (0.75, with threshold 0.05 and temperature 1.3). Any label from a sweep works "
    "too, such as strong,min_p=0.02 or medium,distinct. A sweep's folder stands for the "
    "setting that it recommends. The options below override it.",
)


class SamplingChanges(Sampling):
    """The options that override a preset."""

    def _truncates(self) -> bool:
        return True  # the preset may, so this is checked once the two are joined


Changes = Annotated[SamplingChanges, Parameter(name="*", group="Sampling", show_default=False)]


def preset_of(preset: str, changes: Sampling) -> Preset:
    """Return the setting of a label or a sweep's folder, with the options that were given."""
    given = {name: getattr(changes, name) for name in changes.model_fields_set}
    if "dry_sequence_breakers" in given:
        given["dry_sequence_breakers"] = unescaped(changes.dry_sequence_breakers)
    return Preset.preset(_recommended_in(preset) if _is_folder(preset) else preset, **given)


def _is_folder(preset: str) -> bool:
    if os.path.isdir(preset):  # noqa: PTH112, since `Path` fails on a very long label
        return preset not in PRESETS | SWITCHES
    return os.sep in preset and "=" not in preset


def _recommended_in(folder: str) -> str:
    from unprior.diversity.conditions import recommended_preset
    from unprior.diversity.texts import SWEEP_COMMAND
    from unprior.runs.folder import read_summary

    summary = read_summary(Path(folder), SWEEP_COMMAND)
    label = recommended_preset(summary)
    note(f"Using --preset {label}, as the sweep of {summary['model']['name']} advises")
    return label


def unescaped(strings: tuple[str, ...]) -> tuple[str, ...]:
    r"""Read `\n`, `\t` and `\\` as escapes, since a line break is hard to type in a shell."""
    return tuple(re.sub(r"\\([nt\\])", lambda escape: ESCAPES[escape[1]], each) for each in strings)

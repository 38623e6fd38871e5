"""`unprior patch`: activation patching for a table of prompt pairs."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import field_validator

from unprior.cli.common import Json, OutFlag, Ray, progress
from unprior.cli.stroop import Float32ModelOptions
from unprior.distributed.settings import Scaling
from unprior.errors import UsageError
from unprior.patching.settings import PairOptions

GRID = Parameter(name="*", group="Grid", consume_multiple=True)


class GridFlags(PairOptions):
    """`PairOptions`, with the nested ones as words."""

    positions: tuple[str, ...] | None = None  # type: ignore[assignment]
    """Patch only these positions. Those joined by commas, as in 9,-1, are patched together."""
    receivers: tuple[str, ...] = ()  # type: ignore[assignment]
    """Patch only the paths to these: logits, or SITE:LAYER:HEADS as in query:9:6,9."""

    @field_validator("receivers", mode="before")
    @classmethod
    def _as_tuples(cls, given: Any) -> Any:
        return given

    def parsed(self) -> PairOptions:
        nested: dict[str, Any] = {
            "positions": self.positions and [_numbers(x, "--positions") for x in self.positions],
            "receivers": [_receiver(*word.split(":", 2)) for word in self.receivers],
        }
        return PairOptions(**self.model_dump() | nested)


def _receiver(site: str, *numbers: str) -> list[Any]:
    layer, *units = [_numbers(word, "--receivers") for word in numbers] or [[]]
    if len(layer) != (site != "logits"):
        word = ":".join([site, *numbers])
        raise UsageError(f"--receivers needs logits, or such as query:9:6,9, got {word!r}")
    return [site, *layer, *units]


def _numbers(word: str, flag: str) -> list[int]:
    try:
        return [int(part) for part in word.split(",")]
    except ValueError:
        raise UsageError(f"{flag} needs whole numbers, got {word!r}: see --help") from None


def patch(
    file: Path,
    /,
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[GridFlags, GRID] = GridFlags(),
    model: Float32ModelOptions = Float32ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Find which activations carry an answer, by copying them between pairs of prompts.

    Parameters
    ----------
    file
        A table with the columns clean, corrupted, target and distractor.
    """
    from unprior.cli.results import show
    from unprior.patching.study import run
    from unprior.runs.folder import default_folder

    chosen = options.parsed()
    choices = chosen.model_dump(exclude={"confirm"})
    out = out or default_folder("patch", model.model, model.dtype, file, choices)
    with progress("Patching") as report, model.loader(scaling) as load:
        study = run(load, file, out, chosen, progress=report)
    show(study.report, study.summary, json, out)

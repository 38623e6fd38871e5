"""`run`: a grid of patches over a table of pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from unprior import engine
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.inputs.tables.row import located
from unprior.options import merge_options
from unprior.patching.pairs import ANSWERS, PROMPTS, read_pairs
from unprior.patching.report import patching_report, summarise
from unprior.patching.settings import PairOptions
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.runs.workers import perform_one
from unprior.studies import ModelSource, model_loader, study

if TYPE_CHECKING:
    from unprior.engine import EncodedPair, GridLayout, Model, PairResult, PatchGrid

COMMAND = "patch"
BATCH_PAIRS = 16  # enough to fill the passes, and few enough that a kill loses little


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PatchingResult(StudyResult):
    """What `run` returns. Its table has a row for each cell."""

    grid: "PatchGrid"


@study(PairOptions)
def run(
    model: ModelSource,
    pairs: TableSource,
    out: Out = None,
    options: PairOptions | None = None,
    progress: Progress | None = None,
    *,
    dtype: Dtype | None = "float32",
    device: str | None = None,
    **keywords: Any,
) -> PatchingResult:
    """Patch each pair of a table, and report the mean grid: `unprior patch`.

    The table has the columns clean, corrupted, target and distractor. `keywords` are the fields
    of `PairOptions`, such as `site="head"`. `dtype` and `device` apply to a model's name.
    """
    load = model_loader(model, dtype=dtype, device=device)
    options = merge_options(PairOptions, options, keywords)
    table = read_pairs(pairs, options)
    settings = options.model_dump(exclude={"encoding", "as_written", "confirm"})

    with RunFolder(out, COMMAND, settings, inputs=table.texts) as folder:
        loaded, tasks = load(), {}
        for number, (texts, place) in enumerate(zip(table.texts, table.places, strict=True)):
            with located(place):
                tasks[str(number + 1)] = engine.encode_pair(
                    loaded, number, texts, options.metric == "margin", options.chat_formatted
                )
        encoded = list(tasks.values())
        lengths = [len(pair.clean) for pair in encoded]
        layout = perform_one(loaded, partial(engine.lay_out_grid, loaded, lengths, options))
        folder.begin(loaded, encoded[0][1:])

        def complete(name: str, cells: Sequence[tuple[int, int]]) -> list["PairResult"]:
            work = partial(_rows, loaded, layout, cells)
            # Another --confirm asks for other cells.
            keyed = {f"{key} | {len(cells)}": x for key, x in tasks.items()} if cells else tasks
            rows = folder.stream(name, keyed, work, BATCH_PAIRS, progress)  # a row can be large
            return [engine.PairResult.from_lists(*map(row.get, _FIELDS)) for row in rows]

        noise = perform_one(loaded, partial(engine.pair_noise, loaded, encoded[0]))
        grid = engine.grid_of(loaded, layout, encoded, complete("grids.jsonl", ()), noise)
        if cells := grid.top(options.confirm):
            grid = grid.with_confirmed(cells, complete("confirmed.jsonl", cells))

        summary = {"model": folder.manifest["model"], **summarise(grid), "spaced": table.spaced}
        report = patching_report(summary, grid, options, table.texts[0])
        folder.write_csv("grid.csv", grid.table.to_dict("records"))
        folder.write_csv("pairs.csv", [*map(_pair_row, table.texts, grid.results)])
        folder.finish(summary, report.html())
    return PatchingResult(
        summary=summary, report=report, records=grid.table, grid=grid, out=folder.out
    )


_FIELDS = ("clean", "corrupted", "patched")


def _rows(
    model: "Model", layout: "GridLayout", cells: Sequence[Any], pairs: list["EncodedPair"]
) -> list[Record]:
    results = engine.patch_pairs(model, layout, pairs, cells)
    if not all(math.isfinite(x.clean + x.corrupted + x.patched.sum().item()) for x in results):
        raise UsageError(
            f"{model.name} gave a score that is not finite: use --dtype float32 and a new --out"
        )
    return [dict(zip(_FIELDS, (*x[:2], x.patched.tolist()), strict=True)) for x in results]


def _pair_row(texts: Sequence[str], result: "PairResult") -> Record:
    margins = {"clean_margin": result.clean, "corrupted_margin": result.corrupted}
    return dict(zip((*PROMPTS, *ANSWERS), texts, strict=True)) | margins

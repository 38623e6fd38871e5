"""`generate --prompts` with a run folder or on Ray. It prints what it would without them."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from unprior.cli.common import Bar, note, progress
from unprior.diversity.generating import generate_rows, seeded
from unprior.engine.settings import Generation
from unprior.runs.folder import REPORT, Record
from unprior.sampling.settings import Sampling

if TYPE_CHECKING:
    from unprior.engine.generation import Guide
    from unprior.engine.model import Model
    from unprior.engine.request import Completion


def print_batches(
    load: Callable[[], "Model"],
    prompts: list[str],
    out: Path | None,
    sampling: Sampling,
    options: Generation,
    guide: "Callable[[Model], Guide] | None",
    guidance: object,
    as_json: bool,
) -> None:
    load, options = cache(load), seeded(options, out)
    with progress("Generating") as bar:
        rows = generate_rows(
            load, prompts, out, sampling, options, guide=guide, guidance=guidance, progress=bar
        )
        with closing(rows):
            first = next(rows)  # any refusal comes before anything is printed

            from unprior.cli.samples import print_json, print_text

            results = _results(chain([first], rows), bar)
            bar.display.stop()
            if as_json:
                print_json(results, load().name, sampling, options)
            else:
                print_text(results, len(prompts), options)
    if out:
        note(f"Report: {out / REPORT}")


def _results(rows: Iterator[Record], bar: Bar) -> Iterator[tuple[str, list["Completion"]]]:
    from unprior.engine.request import Completion

    read = TypeAdapter(list[Completion]).validate_python
    for row in rows:
        with bar.hidden():
            yield row["prompt"], read(row["completions"])
    bar.display.stop()

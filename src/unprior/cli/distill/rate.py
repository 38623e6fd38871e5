"""`unprior distill rate`: have people rate rationales without knowing their source."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from pydantic import PositiveInt

from unprior.cli.common import EncodingFlag, Json, OutFlag, inert, stdout

app = App(name="rate", help="Have people rate rationales without knowing their source.", sort_key=6)


@app.command
def export(
    *folders: Annotated[Path, Parameter(name="DIR")],
    out: Path,
    questions: PositiveInt = 100,
    seed: int = 0,
) -> None:
    """Write a shuffled sheet for raters, and a key to keep from them.

    Parameters
    ----------
    folders
        Folders that `distill rationalize` or `distill run` wrote, one for each source.
    out
        A new folder.
    questions
        How many questions to draw. Each gives one row for every source.
    seed
        The random seed for the questions and their order.
    """
    from unprior.distill.ratings import export_sheets

    sheets = export_sheets(folders, out, questions, seed)
    lines = f"Give raters {sheets.sheet.parent} ({sheets.rows:,} rows).\nKeep {sheets.key} back."
    stdout.print(inert(lines), soft_wrap=True)


@app.command
def analyze(
    *sheets: Annotated[Path, Parameter(name="SHEET")],
    key: Path,
    encoding: EncodingFlag = None,
    out: OutFlag = None,
    json: Json = False,
) -> None:
    """Read filled sheets: each source's ratings, and Fleiss' kappa.

    Parameters
    ----------
    key
        The folder that `export` wrote, or its key.json.
    sheets
        One filled sheet for each rater, or Mechanical Turk's batch results.
    """
    from unprior.cli.results import show
    from unprior.distill.ratings import read_sheets
    from unprior.runs.folder import default_folder

    out = out or default_folder("ratings", key, *sheets)
    result = read_sheets(key, sheets, out, encoding)
    show(result.report, result.summary, json, out)

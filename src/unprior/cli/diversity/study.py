"""`unprior diversity study`: what people make of a setting's texts."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from unprior.cli.common import EncodingFlag, Json, OutFlag, inert, note, stdout
from unprior.cli.diversity.options import TextsPath
from unprior.diversity.conditions import BASELINE

app = App(name="study", help="Have people compare two settings, blind.")

ConditionsFlag = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


@app.command
def export(
    texts: TextsPath,
    /,
    *,
    out: Path,
    conditions: ConditionsFlag = (),
    baseline: str = BASELINE,
    per_prompt: int | None = None,
    seed: int = 0,
    encoding: EncodingFlag = None,
    json: Json = False,
) -> None:
    """Write blinded pairs for a spreadsheet or Mechanical Turk, and their key.

    Parameters
    ----------
    out
        A new or empty folder.
    conditions
        What to set against the baseline. Needed if the texts have several other conditions.
    baseline
        The condition on the other side of every pair.
    per_prompt
        At most this many pairs for each prompt and condition.
    seed
        Decides the order of the pairs, and their sides.
    """
    from unprior.diversity.study import pairs
    from unprior.runs.storage import to_json

    sheets = pairs.export(
        texts,
        out,
        conditions,
        baseline=baseline,
        per_prompt=per_prompt,
        seed=seed,
        encoding=encoding,
    )
    if json:
        print(to_json(sheets))
        return
    lines = [
        f"Pairs to rate: {sheets.rows}",
        f"For each rater: {sheets.sheet} and {sheets.instructions}",
        f"For Mechanical Turk: {sheets.mturk_batch} and {sheets.mturk_template}",
        f"Keep from the raters: {sheets.key}",
    ]
    stdout.print(inert("\n".join(lines)), soft_wrap=True)
    note(f"Then: unprior diversity study analyze FILLED_SHEETS --key {sheets.key}")


@app.command
def analyze(
    *sheets: Annotated[Path, Parameter(name="SHEET")],
    key: Path,
    encoding: EncodingFlag = None,
    out: OutFlag = None,
    json: Json = False,
) -> None:
    """Read ratings back: wins, ties and losses, a test, and Fleiss' kappa.

    Parameters
    ----------
    sheets
        Each rater's filled sheet, or Mechanical Turk's batch results.
    key
        The key.json that the export wrote.
    """
    from unprior.cli.results import show
    from unprior.diversity.study import analysis
    from unprior.runs.folder import default_folder

    out = out or default_folder("study", list(map(str, sheets)), *sheets)
    result = analysis.analyze(key, sheets, out, encoding)
    show(result.report, result.summary, json, out)

"""`unprior diversity ifeval`, `judge` and `study`: what a setting does to quality."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from unprior.cli.common import Json, ModelOptions, Out, inert, note, progress, stdout
from unprior.diversity.conditions import BASELINE
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.diversity.judge.settings import JudgeOptions
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.diversity.sources import Source

study = App(name="study", help="Have people compare two settings, blind.")

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Texts = Annotated[
    Path, Parameter(help="A sweep's folder, or a table with prompt, text and maybe condition.")
]
Encoding = Annotated[
    str | None, Parameter(help="Text encoding of your files, if not UTF-8, UTF-16 or Windows-1252.")
]
GENERATING = Parameter(name="*", group="Generating", consume_multiple=True)
JUDGING = Parameter(name="*", group="Judging", consume_multiple=True)


def ifeval(
    *,
    prompts: Path | None = None,
    responses: Path | None = None,
    baseline: str = BASELINE,
    encoding: Encoding = None,
    out: Out = None,
    json: Json = False,
    options: Annotated[IfevalOptions, GENERATING] = IfevalOptions(),
    model: ModelOptions = ModelOptions(),
) -> None:
    """Score instruction following, on responses that you give or that it generates.

    Parameters
    ----------
    prompts
        IFEval's input_data.jsonl. By default, google/IFEval on the Hugging Face hub.
    responses
        A table with prompt and response, and maybe condition. Without it, they are generated.
    baseline
        The condition in --responses that the others are compared with.
    """
    from unprior.cli.results import show
    from unprior.diversity.ifeval import evaluation
    from unprior.runs.folder import default_folder

    if responses:
        if options.model_fields_set or model.model_fields_set:
            raise UsageError("--responses are scored as they are: drop the options for generating")
        out = out or default_folder("ifeval", prompts, responses, baseline, encoding)
        outcome = evaluation.score(responses, out, prompts, baseline=baseline, encoding=encoding)
    else:
        if baseline != BASELINE:
            raise UsageError("--baseline names a condition in --responses: give those, or drop it")
        choices = (prompts, model.model_dump(exclude={"device"}), options.model_dump())
        out = out or default_folder("ifeval", *choices)
        with progress("Generating") as report:
            outcome = evaluation.evaluate(
                model.load, out, prompts, options, encoding=encoding, progress=report
            )
    show(outcome.report, outcome.summary, json, out)


def judge(
    texts: Texts,
    /,
    *,
    judge: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    encoding: Encoding = None,
    out: Out = None,
    json: Json = False,
    options: Annotated[JudgeOptions, JUDGING] = JudgeOptions(),
    device: str | None = None,
    dtype: Literal["float32", "bfloat16", "float16"] | None = None,
) -> None:
    """Have a blinded panel of models grade texts on seven criteria.

    Parameters
    ----------
    judge
        Once for each judge: a Hugging Face id or a folder, or URL,model=NAME,key=VARIABLE.
    """
    from unprior.cli.results import show
    from unprior.diversity.judge import panel
    from unprior.diversity.judge.judges import parse_judges
    from unprior.diversity.texts import read_texts
    from unprior.runs.folder import default_folder

    def load(name: str) -> "Source":
        return ModelOptions(model=name, device=device, dtype=dtype).load()

    samples = read_texts(texts, encoding)
    judges = parse_judges(judge, load)
    out = out or default_folder("judge", texts, judge, dtype, options.model_dump())
    with progress("Judging") as report:
        outcome = panel.judge(samples, judges, out, options, report)
    show(outcome.report, outcome.summary, json, out)


@study.command
def export(
    texts: Texts,
    /,
    *,
    out: Path,
    conditions: Names = (),
    baseline: str = BASELINE,
    per_prompt: int | None = None,
    seed: int = 0,
    encoding: Encoding = None,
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
    from unprior.diversity.texts import read_texts
    from unprior.runs.writing import to_json

    samples = read_texts(texts, encoding)
    sheets = pairs.export(
        samples, out, conditions, baseline=baseline, per_prompt=per_prompt, seed=seed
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


@study.command
def analyze(
    *sheets: Annotated[Path, Parameter(name="SHEET")],
    key: Path,
    encoding: Encoding = None,
    out: Out = None,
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
    outcome = analysis.analyze(key, sheets, out, encoding)
    show(outcome.report, outcome.summary, json, out)

"""`unprior diversity ifeval`, `judge` and `study`: what a setting does to quality."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from unprior.cli.common import Json, ModelOptions, Out, Ray, inert, note, progress, stdout
from unprior.cli.diversity import SERVER, source_of
from unprior.diversity.conditions import BASELINE
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.diversity.judge.settings import JudgeOptions
from unprior.diversity.settings import EndpointOptions
from unprior.errors import UsageError
from unprior.runs.settings import Scaling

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
IN_JUDGE = Parameter(parse=False)  # each --judge says it for itself


class LocalJudges(ModelOptions):
    model: Annotated[str, IN_JUDGE] = ""


class ServedJudges(EndpointOptions):
    endpoint: Annotated[None, IN_JUDGE] = None
    key_variable: Annotated[str, IN_JUDGE] = ""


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
    server: Annotated[EndpointOptions, SERVER] = EndpointOptions(),
    scaling: Ray = Scaling(),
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
        if any(group.model_fields_set for group in (options, model, server, scaling)):
            raise UsageError("--responses are scored as they are: drop the options for generating")
        out = out or default_folder("ifeval", prompts, responses, baseline, encoding)
        result = evaluation.score(responses, out, prompts, baseline=baseline, encoding=encoding)
    else:
        if baseline != BASELINE:
            raise UsageError("--baseline names a condition in --responses: give those, or drop it")
        with source_of(model, server, scaling) as (source, known), progress("Generating") as report:
            out = out or default_folder("ifeval", prompts, *known, options.model_dump())
            result = evaluation.evaluate(
                source, out, prompts, options, encoding=encoding, progress=report
            )
    show(result.report, result.summary, json, out)


def judge(
    texts: Texts,
    /,
    *,
    judge: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    encoding: Encoding = None,
    out: Out = None,
    json: Json = False,
    options: Annotated[JudgeOptions, JUDGING] = JudgeOptions(),
    local: LocalJudges = LocalJudges(),
    servers: Annotated[ServedJudges, SERVER] = ServedJudges(),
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
        return local.model_copy(update={"model": name}).load()

    samples = read_texts(texts, encoding)
    judges = parse_judges(judge, load, **servers.model_dump(exclude={"endpoint", "key_variable"}))
    out = out or default_folder("judge", texts, judge, local.dtype, options.model_dump())
    with progress("Judging") as report:
        result = panel.judge(samples, judges, out, options, report)
    show(result.report, result.summary, json, out)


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
    result = analysis.analyze(key, sheets, out, encoding)
    show(result.report, result.summary, json, out)

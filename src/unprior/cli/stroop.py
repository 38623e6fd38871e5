"""`unprior stroop`: measure how a word's usual meaning interferes with a local definition."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from unprior.cli.common import Json, ModelOptions, OutFlag, Ray, progress
from unprior.distributed.settings import Scaling
from unprior.engine.settings import Dtype
from unprior.stroop.mechanism.settings import PatchOptions
from unprior.stroop.settings import MeasureOptions, Scoring

app = App(name="stroop", help="Measure how a word's usual meaning resists a local definition.")

STIMULI = Parameter(name="*", group="Stimuli", show_default=False, consume_multiple=True)


class Float32ModelOptions(ModelOptions):
    dtype: Dtype = "float32"
    """The precision of the weights. Half precision rounds away the differences measured here."""


@app.command
def measure(
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[MeasureOptions, STIMULI] = MeasureOptions(),
    model: Float32ModelOptions = Float32ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Measure how much each word's usual meaning interferes with a new definition."""
    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop import behaviour

    out = out or default_folder("stroop", model.model, model.dtype, options.model_dump())
    with progress("Scoring") as report, model.loader(scaling) as load:
        study = behaviour.measure(load, out, options, progress=report, dtype=None)
    show(study.report, study.summary, json, out)


@app.command
def analyze(
    *folders: Annotated[Path, Parameter(name="DIR")],
    scoring: Scoring = "sum",
    out: OutFlag = None,
    json: Json = False,
) -> None:
    """Test whether words with a stronger usual meaning interfere more, in one model or several.

    Parameters
    ----------
    folders
        Run folders that `stroop measure` wrote.
    scoring
        Sum an answer's log-probability over its tokens, or take the mean.
    """
    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop import analysis

    out = out or default_folder("stroop-analysis", *folders, scoring)
    study = analysis.analyze(folders, out, scoring)
    show(study.report, study.summary, json, out)


@app.command
def patch(
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[PatchOptions, STIMULI] = PatchOptions(),
    model: Float32ModelOptions = Float32ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Find the layers and tokens where a definition overrides the usual meaning.

    It uses activation patching: copying activations from one prompt into the run of another.
    """
    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop.mechanism.study import trace

    choices = options.model_dump(exclude={"example"})
    out = out or default_folder("stroop-patch", model.model, model.dtype, choices)
    with progress("Patching") as report, model.loader(scaling) as load:
        study = trace(load, out, options, progress=report, dtype=None)
    show(study.report, study.summary, json, out)

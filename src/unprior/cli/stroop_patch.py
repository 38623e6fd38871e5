"""`unprior stroop patch`: trace a definition's override through the model."""

from typing import Annotated

from unprior.cli.common import Json, Out, Ray, progress
from unprior.cli.stroop import STIMULI, Float32ModelOptions
from unprior.distributed.settings import Scaling
from unprior.stroop.mechanism.settings import PatchOptions


def patch(
    *,
    out: Out = None,
    json: Json = False,
    options: Annotated[PatchOptions, STIMULI] = PatchOptions(),
    model: Float32ModelOptions = Float32ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Find where the model resolves the conflict, by activation patching."""
    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop.mechanism.study import trace

    choices = options.model_dump(exclude={"example"})
    out = out or default_folder("stroop-patch", model.model, model.dtype, choices)
    with progress("Patching") as report, model.loader(scaling) as load:
        study = trace(load, out, options, progress=report)
    show(study.report, study.summary, json, out)

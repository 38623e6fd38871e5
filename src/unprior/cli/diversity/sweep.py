"""`unprior diversity sweep` and `compare`: choosing a sampler setting."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import Json, ModelOptions, OutFlag, Ray, progress, quiet_models
from unprior.cli.diversity.options import SERVER, source_of
from unprior.client.settings import EndpointOptions
from unprior.distributed.settings import Scaling
from unprior.diversity.settings import SweepOptions

if TYPE_CHECKING:
    pass

SWEEP = Parameter(name="*", group="Sweep", consume_multiple=True)


def sweep(
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[SweepOptions, SWEEP] = SweepOptions(),
    model: ModelOptions = ModelOptions(),
    server: Annotated[EndpointOptions, SERVER] = EndpointOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Try many sampler settings, and recommend the most varied one that stays accurate enough."""
    from unprior.cli.results import show
    from unprior.diversity import sweeping
    from unprior.runs.folder import default_folder

    if options.embedding:
        quiet_models()
    choices = options.model_dump(exclude={"budget", "max_perplexity"})
    with source_of(model, server, scaling) as (source, identity), progress("Sampling") as report:
        out = out or default_folder("sweep", *identity, choices)
        result = sweeping.sweep(source, out, options, report)
    show(result.report, result.summary, json, out)


def compare(
    *folders: Annotated[Path, Parameter(name="DIR")], out: OutFlag = None, json: Json = False
) -> None:
    """Set sweeps of several models, sizes or quantisations side by side.

    Parameters
    ----------
    folders
        Run folders that `diversity sweep` wrote.
    """
    from unprior.cli.results import show
    from unprior.diversity import comparing
    from unprior.runs.folder import default_folder

    out = out or default_folder("sweep-comparison", *folders)
    result = comparing.compare(folders, out)
    show(result.report, result.summary, json, out)

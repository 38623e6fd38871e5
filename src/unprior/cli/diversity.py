"""`unprior diversity`: which sampler setting gives the most variety for the least damage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from unprior.cli.common import Json, ModelOptions, Out, Ray, progress, quiet_models
from unprior.distributed.settings import Scaling
from unprior.diversity.settings import EndpointOptions, MeasureOptions, SweepOptions
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.diversity.sources import Source

app = App(name="diversity", help="Find the sampler setting with most variety for the least damage.")

Texts = Annotated[
    Path, Parameter(help="A sweep's folder, or a table with prompt, text and maybe condition.")
]
SWEEP = Parameter(name="*", group="Sweep", consume_multiple=True)
METRICS = Parameter(name="*", group="Metrics")
SERVER = Parameter(name="*", group="Endpoint")


@app.command
def sweep(
    *,
    out: Out = None,
    json: Json = False,
    options: Annotated[SweepOptions, SWEEP] = SweepOptions(),
    model: ModelOptions = ModelOptions(),
    server: Annotated[EndpointOptions, SERVER] = EndpointOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Try many sampler settings on a model, and recommend one for a loss budget."""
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


@app.command
def compare(
    *folders: Annotated[Path, Parameter(name="DIR")], out: Out = None, json: Json = False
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


@app.command
def measure(
    file: Path,
    /,
    *,
    out: Out = None,
    json: Json = False,
    options: Annotated[MeasureOptions, METRICS] = MeasureOptions(),
    model: Annotated[str | None, Parameter(alias="-m")] = None,
) -> None:
    """Measure the diversity of texts from anywhere.

    Parameters
    ----------
    file
        A table with the columns prompt, text and optionally condition; or a sweep's folder.
    model
        A Hugging Face id or a folder. Adds the texts' likelihood under that model.
    """
    from unprior.cli.results import show
    from unprior.diversity import measuring
    from unprior.diversity.texts import read_texts
    from unprior.runs.folder import default_folder

    texts = read_texts(file, options.encoding)
    if options.embedding:
        quiet_models()
    out = out or default_folder("measure", texts, options.model_dump(), model)
    load = ModelOptions(model=model).load if model else None
    with progress("Measuring") as report:
        result = measuring.measure(texts, out, options, load, report)
    show(result.report, result.summary, json, out)


@contextmanager
def source_of(
    model: ModelOptions, server: EndpointOptions, scaling: Scaling
) -> Iterator[tuple["Source | Callable[[], Source]", tuple[object, ...]]]:
    """The model or a way to load it, and what tells its default folder from another's."""
    from unprior.diversity.endpoint import Connection, connect

    if server.endpoint is None:
        with model.loader(scaling) as load:
            yield load, (model.model, model.dtype)
        return
    if scaling.ray:
        raise UsageError("--ray loads the model on workers: drop it, or --endpoint")
    if model.device or model.dtype:
        raise UsageError("--device and --dtype are for a local model: drop them, or --endpoint")
    connection = Connection(server.endpoint, **server.model_dump(exclude={"endpoint"}))
    served = connect(connection, model.model if "model" in model.model_fields_set else None)
    yield served, (connection.url, served.name, served.dtype)

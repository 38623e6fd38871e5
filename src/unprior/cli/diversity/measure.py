"""`unprior diversity measure`: the metrics of texts from anywhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import Json, ModelOptions, OutFlag, progress, quiet_models
from unprior.diversity.settings import MetricOptions

if TYPE_CHECKING:
    pass

METRICS = Parameter(name="*", group="Metrics")


def measure(
    file: Path,
    /,
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[MetricOptions, METRICS] = MetricOptions(),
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

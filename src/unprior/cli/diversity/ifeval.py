"""`unprior diversity ifeval`: what a setting costs in following instructions."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unprior.cli.common import EncodingFlag, Json, ModelOptions, OutFlag, Ray, progress
from unprior.cli.diversity.options import SERVER, source_of
from unprior.client.settings import EndpointOptions
from unprior.distributed.settings import Scaling
from unprior.diversity.conditions import BASELINE
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.errors import UsageError

GENERATING = Parameter(name="*", group="Generating", consume_multiple=True)


def ifeval(
    *,
    prompts: Path | None = None,
    responses: Path | None = None,
    baseline: str = BASELINE,
    encoding: EncodingFlag = None,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[IfevalOptions, GENERATING] = IfevalOptions(),
    model: ModelOptions = ModelOptions(),
    server: Annotated[EndpointOptions, SERVER] = EndpointOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Score instruction following with IFEval, on responses that you give or that it generates.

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
        with source_of(model, server, scaling) as (source, known), progress("Generating") as report:
            out = out or default_folder("ifeval", prompts, *known, options.model_dump())
            result = evaluation.ifeval(
                source,
                out,
                prompts=prompts,
                baseline=baseline,
                encoding=encoding,
                progress=report,
                **options.model_dump(),
            )
    show(result.report, result.summary, json, out)

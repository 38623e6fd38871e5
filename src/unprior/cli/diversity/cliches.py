"""`unprior diversity cliches`: what texts overuse, as a list of bans."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unprior.cli.common import Json, ModelOptions, OutFlag, Ray, progress
from unprior.cli.diversity.options import SERVER, source_of
from unprior.client.settings import EndpointOptions
from unprior.distributed.settings import Scaling
from unprior.diversity.settings import ClicheOptions
from unprior.errors import UsageError


def cliches(
    file: Path | None = None,
    /,
    *,
    out: OutFlag = None,
    json: Json = False,
    options: Annotated[ClicheOptions, Parameter(name="*", group="Clichés")] = ClicheOptions(),
    model: ModelOptions = ModelOptions(),
    server: Annotated[EndpointOptions, SERVER] = EndpointOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """List overused words, names, phrases and openings, in a file that --ban-file takes.

    Parameters
    ----------
    file
        A table with the columns text and maybe prompt, a .txt file with one text a line, or the
        folder of `generate` or of a sweep. Without it, the model writes the texts.
    """
    from unprior.cli.results import show
    from unprior.diversity import overuse
    from unprior.runs.folder import default_folder

    if file is None:
        choices = options.model_dump(exclude={"min_share"})
        with source_of(model, server, scaling) as (source, identity), progress("Sampling") as bar:
            out = out or default_folder("cliches", *identity, choices)
            result = overuse.cliches(source, out, options, bar)
    elif model.model_fields_set or server.endpoint or scaling.ray:
        raise UsageError("give either a file of texts or a model, not both")
    else:
        out = out or default_folder("cliches", overuse.read_replies(file, options.encoding))
        result = overuse.cliches(file, out, options)
    show(result.report, result.summary, json, out)

"""The arguments that several diversity commands share, and the model that they describe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import ModelOptions
from unprior.client.settings import EndpointOptions
from unprior.distributed.settings import Scaling
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.client.sampling import ChatModel

TextsPath = Annotated[
    Path, Parameter(help="A sweep's folder, or a table with prompt, text and maybe condition.")
]
SERVER = Parameter(name="*", group="Endpoint")


@contextmanager
def source_of(
    model: ModelOptions, server: EndpointOptions, scaling: Scaling
) -> Iterator[tuple["ChatModel | Callable[[], ChatModel]", tuple[object, ...]]]:
    """Give the served model or a loader for the local one, and what names its default folder."""
    from unprior.client.connection import Connection
    from unprior.diversity.endpoint import connect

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

"""A served model that a user describes in one string, as for a judge or a writer."""

from typing import Any

from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint, find_endpoint
from unprior.errors import UsageError

FORM = "URL,model=NAME,key=VARIABLE"


class _DescribedConnection(Connection):
    MAY_BE_UNSET = None
    KEY_ADVICE = "a variable, and name it as in URL,key=VARIABLE"
    MODEL_ADVICE = "as in URL,model=NAME"


def described_endpoint(description: str, **connection: Any) -> tuple[str, Endpoint]:
    """Return the model's label and the model. `connection` has the `RequestOptions`."""
    url, *parts = (part.strip() for part in description.split(","))
    options = {name: value for name, _, value in (part.partition("=") for part in parts)}
    if (
        len(options) < len(parts)
        or set(options) - {"model", "key", "name"}
        or "" in options.values()
    ):
        raise UsageError(f"write an endpoint as {FORM}")  # quotes nothing: it may hold a key
    # No default variable, so that one server's key never goes to another.
    server = _DescribedConnection(url, options.get("key"), **connection)
    endpoint = find_endpoint(server, options.get("model"))
    return options.get("name", endpoint.name), endpoint

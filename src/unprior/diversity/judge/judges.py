"""Judges as the command line names them: local models, or models behind endpoints."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint
from unprior.client.sampling import ChatModel
from unprior.diversity.endpoint import connect
from unprior.errors import UsageError

Judge: TypeAlias = "ChatModel | Callable[[], ChatModel]"
"""A model or an endpoint, or a function that loads one when its turn comes."""

_FORM = "URL,model=NAME,key=VARIABLE"


class _JudgeConnection(Connection):
    MAY_BE_UNSET = None
    KEY_ADVICE = "a variable, and name it as in URL,key=VARIABLE"
    MODEL_ADVICE = "as in URL,model=NAME"


def parse_judges(
    descriptions: Sequence[str], load: Callable[[str], ChatModel], **connection: Any
) -> dict[str, Judge]:
    """By name. Endpoints are reached at once, and `load` gets each other description later."""
    judges: dict[str, Judge] = {}
    for number, description in enumerate(descriptions, start=1):
        judge: Judge
        if "://" in description:
            with named_errors(f"judge {number}"):
                name, judge = _endpoint(description, connection)
        elif re.search(r",\s*(model|key|name)\s*=", description, re.IGNORECASE):
            # Taken for a model's name, it would be quoted in messages, with any key that it holds.
            raise UsageError(f"judge {number} has options but no URL: start it with http://")
        else:
            name, judge = description, partial(load, description)
        if name in judges:
            raise UsageError(f"two judges are called {name}: drop one, or add name=OTHER to a URL")
        judges[name] = judge
    return judges


@contextmanager
def named_errors(judge: str) -> Iterator[None]:
    """Says which judge failed."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{judge}: {error}") from None


def _endpoint(description: str, connection: dict[str, Any]) -> tuple[str, Endpoint]:
    url, *parts = (part.strip() for part in description.split(","))
    options = {name: value for name, _, value in (part.partition("=") for part in parts)}
    if (
        len(options) < len(parts)
        or set(options) - {"model", "key", "name"}
        or "" in options.values()
    ):
        raise UsageError(f"write an endpoint as {_FORM}")  # quotes nothing: it may hold a key
    # No default variable, so that one judge's key never goes to another's server.
    server = _JudgeConnection(url, options.get("key"), **connection)
    endpoint = connect(server, options.get("model"))
    return options.get("name", endpoint.name), endpoint

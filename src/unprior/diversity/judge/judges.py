"""The judges of a panel: local models, or models behind servers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint
from unprior.client.sampling import ChatModel, chat_model_loader
from unprior.diversity.endpoint import connect
from unprior.errors import UsageError
from unprior.options import one_or_more

Panel = dict[str, Callable[[], ChatModel]]

_FORM = "URL,model=NAME,key=VARIABLE"


class _JudgeConnection(Connection):
    MAY_BE_UNSET = None
    KEY_ADVICE = "a variable, and name it as in URL,key=VARIABLE"
    MODEL_ADVICE = "as in URL,model=NAME"


def panel_of(
    judges: object, load: Callable[[str], ChatModel] | None = None, **connection: Any
) -> Panel:
    """Return a loader for each judge, by name. Servers are reached at once, and models load later.

    `judges` is one judge, a list or a dict by name. Each is a model, or text that describes one.
    `load` loads a local model from its name, and `connection` has the `RequestOptions`.
    """
    named: Iterable[tuple[object, object]]
    if isinstance(judges, Mapping):
        named = judges.items()
    else:
        named = [(None, each) for each in one_or_more(judges)]
    panel: Panel = {}
    for number, (given, judge) in enumerate(named, start=1):
        with named_errors(f"judge {number}"):
            usual, loader = _judge(judge, load, connection)
        name = str(given or usual or f"judge {number}")
        if name in panel:
            raise UsageError(f"two judges are called {name}: drop one, or add name=OTHER to a URL")
        panel[name] = loader
    if not panel:
        raise UsageError("name at least one judge, with --judge")
    return panel


def _judge(
    judge: object, load: Callable[[str], ChatModel] | None, connection: dict[str, Any]
) -> tuple[str | None, Callable[[], ChatModel]]:
    if not isinstance(judge, str):
        return getattr(judge, "name", None), chat_model_loader(judge)
    if "://" in judge:
        name, endpoint = _endpoint(judge, connection)
        return name, lambda: endpoint
    if re.search(r",\s*(model|key|name)\s*=", judge, re.IGNORECASE):
        # Taken for a model's name, it would be quoted in messages, with any key that it holds.
        raise UsageError("it has options but no URL: start it with http://")
    return judge, partial(load, judge) if load else chat_model_loader(judge)


@contextmanager
def named_errors(judge: str) -> Iterator[None]:
    """Put the judge's name before any error in the block."""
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

"""The judges of a panel: local models, or models behind servers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from unprior.client.described import described_endpoint
from unprior.client.sampling import ChatModel, chat_model_loader
from unprior.errors import UsageError
from unprior.options import one_or_more

Panel = dict[str, Callable[[], ChatModel]]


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
        name, endpoint = described_endpoint(judge, **connection)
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

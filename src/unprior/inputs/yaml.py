"""YAML as plain lists, mappings and text, within limits on nesting and on what aliases unfold."""

from itertools import cycle, takewhile
from pathlib import Path
from typing import Any

import yaml

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.inputs.tables.json import with_repeats
from unprior.inputs.tables.row import check_depth, too_deep_error

MAX_ALIASED = 10_000_000  # characters
_NULLS = {"", "~", "null", "Null", "NULL"}


def yaml_documents(text: str, path: Path) -> list[Any]:
    """Parse each document. Scalars such as `no` and `007` stay text, and tags build nothing."""
    text = text.replace("\xa0", " ")  # after a colon or as indentation, in text from the web
    try:
        return _Builder(text, path).values(0, are_pairs=False)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UsageError(
            f"{place}: not valid YAML ({cause}); check the indentation, "
            "and put quotes around text that holds a colon or starts with *"
        ) from None


class _Builder:
    """Builds values from libyaml's events, since PyYAML's own loaders have no limits."""

    def __init__(self, text: str, path: Path) -> None:
        self._events, self._path = yaml.parse(text, yaml.CBaseLoader), path
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and its characters unfolded
        self._size = self._aliased = 0

    def values(self, depth: int, are_pairs: bool) -> list[Any]:
        """Return the values up to the end of the open list or mapping, or of the text."""
        events = takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), self._events)
        roles = cycle(["key", "value"] if are_pairs else ["item"])
        return [self._value(x, depth, next(roles)) for x in events if isinstance(x, yaml.NodeEvent)]

    def _value(self, event: Any, depth: int, role: str) -> Any:
        place, before = f"{self._path}, line {event.start_mark.line + 1}", self._size
        if depth > MAX_DEPTH:
            raise too_deep_error(place)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UsageError(f"{place}: *{event.anchor} refers to no finished anchor; quote it")
            value, size = self._anchors[event.anchor]
            self._size, self._aliased = self._size + size, self._aliased + size
            if self._aliased > MAX_ALIASED:
                raise UsageError(f"{place}: aliases unfold to over {MAX_ALIASED:,} characters")
            check_depth(value, place, MAX_DEPTH - depth)
        elif isinstance(event, yaml.ScalarEvent):
            is_null = role == "value" and event.value in _NULLS and not event.style
            value = "" if is_null else event.value
            self._size += len(value)
        else:
            items = self.values(depth + 1, are_pairs := isinstance(event, yaml.MappingStartEvent))
            value = _mapping([*zip(items[::2], items[1::2], strict=True)]) if are_pairs else items
        if role == "key" and not isinstance(value, str):
            raise UsageError(f"{place}: a key is a list or a mapping; quote it")
        self._size += 1
        self._anchors[event.anchor] = value, self._size - before
        return value


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Merge `<<`, and keep each value of a repeated key, where PyYAML would keep the last."""
    merged = [each if isinstance(each, list) else [each] for key, each in pairs if key == "<<"]
    sources = [each for group in merged for each in group if isinstance(each, dict)]
    own = with_repeats([pair for pair in pairs if pair[0] != "<<"])
    return {key: value for each in reversed(sources) for key, value in each.items()} | own

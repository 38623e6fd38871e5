"""YAML as plain lists, mappings and text, within limits on nesting and on what aliases unfold."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.inputs.tables.row import too_deep_error

MAX_ALIASED = 10_000_000  # characters
_NULLS = {"", "~", "null", "Null", "NULL"}


def yaml_documents(text: str, path: Path) -> list[Any]:
    """Every scalar stays text, so `no` and `007` are what they look like. Tags build nothing."""
    text = text.replace("\xa0", " ")  # after a colon or as indentation, in text from the web
    try:
        return list(_Builder(yaml.parse(text, Loader=yaml.CBaseLoader), path).documents())
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise UsageError(
            f"{place}: not valid YAML ({cause}); check the indentation, "
            "and put quotes around text that holds a colon"
        ) from None


class _Builder:
    """Works from the parser's events, since a loader sees depth and repeated keys too late."""

    def __init__(self, events: Iterator[Any], path: Path) -> None:
        self._events, self._path = events, path
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, levels within it
        self._size = self._aliased = self._deepest = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, depth=0)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._reach(depth, event)
        self._size += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(each, depth + 1) for each in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        sources: list[Any] = []
        own: dict[str, Any] = {}
        for event in self._children():
            key, start = self._value(event, depth), next(self._events)
            value = self._value(start, depth)
            if not isinstance(key, str):
                raise self._error(event, "a key is a list or a mapping; put it in quotes")
            if isinstance(start, yaml.ScalarEvent) and not start.style and value in _NULLS:
                value = ""
            if key == "<<":
                sources += value if isinstance(value, list) else [value]
            elif own.setdefault(key, value) != value:
                raise self._error(
                    event, f"{key!r} is defined twice, in different ways; keep one, or rename one"
                )
        merged = (each for each in reversed(sources) if isinstance(each, dict))
        return {key: value for source in merged for key, value in source.items()} | own

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"*{event.anchor} refers to no finished anchor; if it is text, quote it"
            )
        value, size, levels = self._anchors[event.anchor]
        self._reach(depth + levels, event)
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise self._error(
                event, f"aliases unfold to over {MAX_ALIASED:,} characters; use fewer of them"
            )
        return value

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise too_deep_error(self._place(event))

    def _error(self, event: Any, message: str) -> UsageError:
        return UsageError(f"{self._place(event)}: {message}")

    def _place(self, event: Any) -> str:
        return f"{self._path}, line {event.start_mark.line + 1}"

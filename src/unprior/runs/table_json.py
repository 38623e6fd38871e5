"""Rows from JSON and JSON Lines text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.runs.table_columns import Columns
from unprior.runs.table_row import Row, is_empty

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_VALUE_START = re.compile(r"[^\s\ufeff]")  # joined files keep their byte-order marks


def is_json(text: str, path: Path) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES or _JSON_START.match(text) is not None


def json_rows(text: str, path: Path, columns: Columns) -> list[Row]:
    records = {
        place: _as_object(value, place, columns)
        for place, value in _records(text, path, columns)
        if not is_empty(value)
    }
    if not any(columns.is_header(record) for record in records.values()):
        raise columns.no_header_error(path, {at: list(record) for at, record in records.items()})
    return [
        columns.row(place, list(record.values()), columns.locate(list(record), place))
        for place, record in records.items()
        if not all(map(is_empty, record.values()))
    ]


def _as_object(value: object, place: str, columns: Columns) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and len(columns.required) == 1:
        return {columns.required[0]: value}
    example = json.dumps(dict.fromkeys(columns.required or columns.optional, "..."))
    raise UsageError(f"{place} is not a JSON object; write each row as {example}")


def _records(text: str, path: Path, columns: Columns) -> list[tuple[str, Any]]:
    """JSON Lines are numbered by line, and the items of an array from 1."""
    values = list(json_values(text, path))
    if len(values) == 1 and (array := _row_array(values[0][1], path, columns)) is not None:
        values = list(enumerate(array, start=1))
    elif len({line for line, _ in values}) < len(values):
        raise UsageError(f"{path}: several JSON values share a line; put each on its own line")
    return [(f"{path}, row {number}", value) for number, value in values]


def _row_array(value: object, path: Path, columns: Columns) -> list[Any] | None:
    """The document's rows: a bare array, or one wrapped as in {"items": [...]}."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return None
    if columns.is_header(value):
        return _from_columns(value)
    keys = [key for key, inner in value.items() if _holds_rows(key, inner, columns)]
    if len(keys) > 1:
        raise UsageError(
            f"{path}: both {keys[0]!r} and {keys[1]!r} hold rows; save the one you mean on its own"
        )
    return value[keys[0]] if keys else None


def _from_columns(table: dict[str, Any]) -> list[Any] | None:
    """Rows from equally long columns, as pandas writes them by default."""
    if not all(isinstance(column, list | dict) for column in table.values()):
        return None
    keyed = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in table.items()}
    first = next(iter(keyed.values()))
    if any(column.keys() != first.keys() for column in keyed.values()):
        return None
    return [{name: column[key] for name, column in keyed.items()} for key in first]


def _holds_rows(key: str, value: object, columns: Columns) -> bool:
    if not isinstance(value, list) or not value:
        return False
    if isinstance(value[0], dict):
        return bool(columns.found_in(value[0]))
    # Bare strings are rows under "prompts", but not under "tags".
    return columns.is_header([key.lower().removesuffix("s")])


def json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with the line that it starts on."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}, character {error.colno}: not valid JSON "
                f"({error.msg.removesuffix(' at')}); "
                "check the quotes and brackets, and remove any comment or trailing comma"
            ) from None
        except RecursionError:
            raise UsageError(f"{path}, line {line}: JSON is nested too deep; flatten it") from None
        except UsageError as error:
            raise UsageError(f"{path}, from line {line}: {error}") from None
        except ValueError:
            raise UsageError(f"{path}, from line {line}: a number is too long; quote it") from None
        yield line, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"key {key!r} appears twice in one object; rename or remove one")
    return record

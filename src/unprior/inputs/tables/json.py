"""Rows from JSON and JSON Lines text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.files import check_rows
from unprior.inputs.tables.columns import Columns, keyed_rows
from unprior.inputs.tables.row import Row, check_depth, is_empty, is_nested, too_deep_error

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_VALUE_START = re.compile(r"\S")


def is_json(text: str, path: Path) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES or _JSON_START.match(text) is not None


def json_rows(text: str, path: Path, columns: Columns) -> list[Row]:
    records = {
        place: _as_object(value, place, columns)
        for place, value in _records(text, path, columns)
        if not is_empty(value)
    }
    rows = keyed_rows(records, path, columns)
    return [row for row in rows if not all(map(is_empty, records[row.place].values()))]


def _as_object(value: object, place: str, columns: Columns) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and len(columns.required) == 1:
        return {columns.required[0]: value}
    example = json.dumps(dict.fromkeys(columns.required or columns.optional, "..."))
    raise UsageError(f"{place} is not a JSON object; write each row as {example}")


def _records(text: str, path: Path, columns: Columns) -> list[tuple[str, Any]]:
    """Return each row with its place: its line in JSON Lines, or its position in an array."""
    values = list(json_values(text, path))
    if len(values) == 1 and (array := _row_array(values[0][1], path, columns)) is not None:
        check_rows(len(array), path)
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
        is_table = all(map(is_nested, value.values())) and not _is_conversation(value, columns)
        rows = from_columns(value) if is_table else None
        return rows if rows is not None and all(len(row) == len(value) for row in rows) else None
    keys = [key for key, inner in value.items() if _holds_rows(key, inner, columns)]
    if len(keys) > 1:
        raise UsageError(
            f"{path}: both {keys[0]!r} and {keys[1]!r} hold rows; save the one you mean on its own"
        )
    return value[keys[0]] if keys else None


def _is_conversation(record: dict[str, Any], columns: Columns) -> bool:
    """Whether a file's only object is one row with a list of turns, and not a set of columns."""
    lists = {key: cell for key, cell in record.items() if isinstance(cell, list) and cell}
    return any(
        isinstance(cell[0], dict)
        or (isinstance(cell[0], str) and bool(Columns(columns.alternatives).found_in([key])))
        for key, cell in lists.items()
        if columns.alternatives and columns.found_in([key])
    )


def from_columns(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows from a mapping of columns, as pandas writes them by default."""
    rows: dict[object, dict[str, Any]] = {}
    for name, column in table.items():
        for key, cell in column.items() if isinstance(column, dict) else enumerate(column):
            rows.setdefault(key, {})[name] = cell
    return list(rows.values())


def _holds_rows(key: str, value: object, columns: Columns) -> bool:
    if not isinstance(value, list) or not value:
        return False
    if isinstance(value[0], dict):
        return bool(columns.found_in(value[0]))
    # Bare strings are rows under "prompts", but not under "tags".
    return columns.is_header([key.lower().removesuffix("s")])


def json_values(text: str, path: Path, *, repeats: bool = False) -> Iterator[tuple[int, Any]]:
    """Each top-level value with the line that it starts on. `repeats` allows a key twice."""
    decoder = json.JSONDecoder(object_pairs_hook=with_repeats if repeats else _without_repeats)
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
            raise too_deep_error(f"{path}, line {line}") from None
        except UsageError as error:
            raise UsageError(f"{path}, from line {line}: {error}") from None
        except ValueError:
            raise UsageError(f"{path}, from line {line}: a number is too long; quote it") from None
        check_depth(value, f"{path}, line {line}")
        yield line, value


class _RepeatedKey(str):
    """Equals only itself, so that a mapping can hold it beside the first."""

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment, unused-ignore]


def with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a mapping that keeps every pair. A key looks up its first value."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        mapping[_RepeatedKey(key) if key in mapping else key] = value
    return mapping


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"key {key!r} appears twice in one object; rename or remove one")
    return record

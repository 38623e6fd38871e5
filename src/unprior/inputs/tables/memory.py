"""Rows from a table in memory: a DataFrame, a list of dicts or a dict of columns."""

import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH, check_rows
from unprior.inputs.tables.columns import Columns, keyed_rows
from unprior.inputs.tables.row import Row, is_empty, too_deep_error


def memory_rows(table: object, name: str, columns: Columns) -> list[Row]:
    """One row for each of the table's. No empty row is skipped, so results line up with it."""
    records = _records(table, name, columns)
    check_rows(len(records), name)
    places = (f"{name}, row {number}" for number in range(1, len(records) + 1))
    keyed = {at: _as_dict(each, at, columns) for at, each in zip(places, records, strict=True)}
    return [
        Row(row.place, {column: _plain(cell, row.place) for column, cell in row.cells.items()})
        for row in keyed_rows(keyed, name, columns)
    ]


def _records(table: Any, name: str, columns: Columns) -> list[Any]:
    pandas = sys.modules.get("pandas")  # slow to import, and whoever has a DataFrame has done so
    if pandas and isinstance(table, pandas.DataFrame):
        if named := [level for level in table.index.names if level and level not in table]:
            table = table.reset_index(named)
        columns.locate(list(table.columns), name)  # a dict would hide a repeated column
        rows = table.itertuples(index=False, name=None)
        return [dict(zip(table.columns, cells, strict=True)) for cells in rows]
    if isinstance(table, Mapping) and all(map(_is_list, table.values())):
        cells = [list(column) for column in table.values()]
        if len({len(column) for column in cells}) > 1:
            raise UsageError(f"{name}: the columns differ in length; fill every row of each")
        return [dict(zip(table, row, strict=True)) for row in zip(*cells, strict=True)]
    if not _is_list(table):
        raise UsageError(
            f"{name} should be a file's path, a DataFrame or a list of rows, "
            f"got {type(table).__name__}"
        )
    return list(table)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)


def _as_dict(record: object, place: str, columns: Columns) -> Mapping[Any, Any]:
    if isinstance(record, Mapping):
        return record
    is_cell = isinstance(record, str | list) or is_empty(_plain(record, place))
    if len(columns.required) == 1 and is_cell:
        return {columns.required[0]: record}
    example = dict.fromkeys(columns.required or columns.optional[:3], "...")
    raise UsageError(f"{place} should be a dict such as {example}, got {type(record).__name__}")


def _plain(cell: Any, place: str, depth: int = 0) -> Any:
    """The cell as JSON would hold it, without numpy's types or pandas' marks for no value."""
    if depth > MAX_DEPTH:
        raise too_deep_error(place)
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {str(key): _plain(value, place, depth + 1) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(item, place, depth + 1) for item in cell]
    if isinstance(cell, bytes | Set):
        raise UsageError(f"{place} holds {type(cell).__name__}; put text or a list there")
    pandas = sys.modules.get("pandas")
    return None if pandas and pandas.isna(cell) is True else cell

"""The one reader for users' tables: CSV, TSV, workbooks, JSON, Parquet and tables in memory."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.tables.columns import Columns, Records, filled
from unprior.inputs.tables.csv import csv_rows, headless_records
from unprior.inputs.tables.json import is_json, json_rows
from unprior.inputs.tables.memory import memory_rows
from unprior.inputs.tables.parquet import is_parquet, parquet_rows
from unprior.inputs.tables.row import Row, is_empty
from unprior.inputs.tables.workbook import is_workbook, read_sheets, workbook_rows

__all__ = [
    "Row",
    "TableSource",
    "parse_headless",
    "parse_table",
    "read_list",
    "read_table",
    "table_rows",
    "without_fence",
]

TableSource = str | os.PathLike[str] | Iterable[Any]
"""A file's path, a DataFrame, a list of dicts or a dict of columns."""


def read_table(
    path: TableSource,
    required: Sequence[str],
    optional: Sequence[str] = (),
    encoding: str | None = None,
    *,
    may_be_empty: Sequence[str] = (),
    name: str = "the table",
    data: bytes | None = None,
) -> list[Row]:
    """Return the table's rows, at least one, with the columns asked for and no others.

    A required column must be there and, unless `may_be_empty` names it, filled in every row.
    Messages call a table in memory `name`. `data` is a file's content, if that is already read.
    """
    rows = table_rows(path, Columns(required, optional), encoding, name=name, data=data)
    must_be_filled = [column for column in required if column not in may_be_empty]
    for row in rows:
        for column in must_be_filled:
            if is_empty(row.raw(column)):
                raise row.empty_error(column)
    return rows


def read_list(path: Path, encoding: str | None = None, *, data: bytes | None = None) -> list[str]:
    """Return the lines of a text file, or the cells of a table with one column and no header.

    Each is tidied as a cell is, and empty ones are skipped. `data` is as for `read_table`.
    """
    data = read_bytes(path) if data is None else data
    if is_workbook(data) or path.suffix.lower() in (".csv", ".tsv"):
        records = [record for sheet in parse_headless(data, path, encoding) for record in sheet]
    else:
        lines = enumerate(decode(data, path, encoding).split("\n"), start=1)
        records = [(f"{path}, line {number}", [line]) for number, line in lines]
    items = []
    for place, cells in records:
        if len(texts := filled(cells)) > 1:
            raise UsageError(f"{place} has several columns; keep one, or save a list as .txt")
        items += [Row(place, {"text": text})["text"] for text in texts]
    return items


def table_rows(
    source: TableSource, columns: Columns, encoding: str | None, *, name: str, data: bytes | None
) -> list[Row]:
    """Return at least one row, from a file or from memory. Cells may be empty."""
    if isinstance(source, str | os.PathLike):
        path, name = Path(source), os.fspath(source)
        rows = parse_table(read_bytes(path) if data is None else data, path, columns, encoding)
    else:
        rows = memory_rows(source, name, columns)
    if not rows:
        raise columns.no_rows_error(name)
    return rows


def parse_table(data: bytes, path: Path, columns: Columns, encoding: str | None) -> list[Row]:
    if is_parquet(data, path):
        return parquet_rows(data, path, columns)
    if is_workbook(data):
        return workbook_rows(data, path, columns)
    text = without_fence(decode(data, path, encoding))
    return (json_rows if is_json(text, path) else csv_rows)(text, path, columns)


def parse_headless(data: bytes, path: Path, encoding: str | None) -> list[Records]:
    """Return the rows of a table with no header: of each sheet of a workbook, or of a CSV file."""
    if is_workbook(data):
        return list(read_sheets(data, path).values())
    return [headless_records(without_fence(decode(data, path, encoding)), path)]


def without_fence(text: str) -> str:
    """Drop the Markdown fence around a table copied from a chat, and keep the line numbers."""
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        return text[text.index("\n") : text.rindex("```")]
    return text

"""Rows from CSV and TSV text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from unprior.errors import UsageError
from unprior.inputs.files import MAX_BYTES
from unprior.inputs.tables.columns import (
    HEADER_SEARCH_ROWS,
    Cells,
    Columns,
    Records,
    filled,
    rows_under_header,
)
from unprior.inputs.tables.row import Row

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # never in decoded text, so each record is one cell
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_HEADER_LENGTH = 100_000  # characters


def csv_rows(text: str, path: Path, columns: Columns) -> list[Row]:
    separators, lines = _opening(text)
    splits = [_best_split(line, separators, columns) for _, line in lines]
    index = columns.header_index([cells for _, cells in splits])
    if index is None:
        places = [f"{path}, row {number}" for number, _ in lines]
        rejected = [(place, cells) for place, (_, cells) in zip(places, splits, strict=True)]
        raise columns.no_header_error(path, rejected)
    separator, header = splits[index]
    # Under a lone column name, commas are part of the text.
    separator = separator if len(header) > 1 else _NO_SEPARATOR
    return rows_under_header([*_records(text, path, lines[index][0], separator)], columns)


def headless_records(text: str, path: Path) -> Records:
    """Split a table with no header, on the separator that parts most lines and is least prose."""
    separators, lines = _opening(text)

    def fit(separator: str) -> tuple[int, int, int]:
        parted = [line for _, line in lines if len(filled(_loosely(line, separator) or ())) > 1]
        unspaced = sum(line.count(separator) > line.count(separator + " ") for line in parted)
        return len(parted), unspaced, separators.index(separator)

    return [*_records(text, path, lines[0][0], max(separators, key=fit))] if lines else []


def _opening(text: str) -> tuple[str, list[tuple[int, str]]]:
    """The possible separators, and the first lines that are not blank, with their numbers."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    hint = _EXCEL_HINT.match(text)
    lines = (
        (number, line[:_HEADER_LENGTH].rstrip("\n"))
        for number, line in enumerate(io.StringIO(text), 1)
        if line.strip()
    )
    return hint[1] if hint else _SEPARATORS, [*islice(lines, 1 if hint else 0, HEADER_SEARCH_ROWS)]


def _best_split(line: str, separators: str, columns: Columns) -> tuple[str, Cells]:
    splits = [
        (each, next(csv.reader([line], delimiter=each, skipinitialspace=True), []))
        for each in separators
    ]
    return max(splits, key=lambda split: (len(columns.found_in(split[1])), len(split[1])))


def _records(text: str, path: Path, first_line: int, separator: str) -> Iterator[tuple[str, Cells]]:
    lines = io.StringIO(text).readlines()[first_line - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for row in count(first_line):
        if (done := reader.line_num) == len(lines):
            return
        # After a cell of several lines, a spreadsheet and an editor count differently.
        line = first_line + done
        place = f"{path}, row {row}" if row == line else f"{path}, row {row} (line {line})"
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            is_one_line = reader.line_num == done + 1
            cells = _loosely(lines[done].rstrip("\n"), separator) if is_one_line else None
        if cells is None:
            raise UsageError(
                f"{place}: a double quote opens a cell but does not close at its end; "
                'put quotes around the whole cell, and write each quote inside it as ""'
            )
        yield place, cells


def _loosely(line: str, separator: str) -> list[str] | None:
    """The cells of a line as people type it, and as Google Sheets writes TSV: a cell may start
    with a quotation, as in `"Hello" is a greeting`. None unless each cell's quotes pair up."""
    mark = re.escape(separator)
    found = re.findall(rf' *+"((?:[^"]|"")*+)" *+{mark}|([^{mark}]*+){mark}', line + separator)
    if any(bare.count('"') % 2 for _, bare in found):
        return None
    return [quoted.replace('""', '"') or bare for quoted, bare in found]

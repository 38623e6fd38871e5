"""Rows from CSV and TSV text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from unprior.errors import UsageError
from unprior.runs.files import MAX_BYTES
from unprior.runs.table_columns import HEADER_SEARCH_ROWS, Cells, Columns, rows_under_header
from unprior.runs.table_row import Row

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # never in decoded text, so each record is one cell
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)


def csv_rows(text: str, path: Path, columns: Columns) -> list[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    header_line, separator = _find_header(text, path, columns)
    return list(rows_under_header(_records(text, path, header_line, separator), columns))


def _find_header(text: str, path: Path, columns: Columns) -> tuple[int, str]:
    """The first line that names the columns, and the separator under which it does."""
    hint = _EXCEL_HINT.match(text)
    separators = hint[1] if hint else _SEPARATORS
    filled = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    rejected: dict[str, Cells] = {}
    for number, line in islice(filled, 1 if hint else 0, HEADER_SEARCH_ROWS):
        splits = {each: next(_reader([line], each, strict=False)) for each in separators}
        separator, cells = max(splits.items(), key=lambda split: _fit(split[1], columns))
        if columns.is_header(cells):
            # Under a lone column name, commas are part of the text.
            return number, separator if len(cells) > 1 else _NO_SEPARATOR
        rejected[f"{path}, row {number}"] = cells
    raise columns.no_header_error(path, rejected)


def _fit(cells: Cells, columns: Columns) -> tuple[int, int]:
    return len(columns.found_in(cells)), len(cells)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(text: str, path: Path, first_line: int, separator: str) -> Iterator[tuple[str, Cells]]:
    reader = _reader(islice(io.StringIO(text), first_line - 1, None), separator, strict=True)
    for row in count(first_line):
        # After a cell of several lines, a spreadsheet and an editor count differently.
        line = first_line + reader.line_num
        place = f"{path}, row {row}" if row == line else f"{path}, row {row} (line {line})"
        try:
            yield place, next(reader)
        except StopIteration:
            return
        except csv.Error:
            raise UsageError(
                f"{place}: a double quote opens a cell but does not close at its end; "
                'put quotes around the whole cell, and write each quote inside it as ""'
            ) from None

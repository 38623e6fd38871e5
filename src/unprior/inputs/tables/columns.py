"""The columns that a caller asks for, and where they are in a user's header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.tables.row import Row, cell_text, is_empty

HEADER_SEARCH_ROWS = 50
_NAMES_SHOWN = 12
_OPTIONS_SHOWN = 3
_RULE = re.compile(r":?-{2,}:?|:-:?|-:")
# What a spreadsheet also saves for text that it took for a formula, such as "- a list".
_ERRORS = {"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#ERROR!"}
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,15}(?:[.,]\d+)?")

Cells = Sequence[object]
Records = Sequence[tuple[str, Cells]]
"""Each row's place and cells."""


class NoHeaderError(UsageError):
    """No row of the table names the columns."""


class FormulaError(str):
    """A workbook's cell that holds an error."""


@dataclass(frozen=True)
class Columns:
    """The columns that a caller reads."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    alternatives: Sequence[str] = ()
    """Columns of which any one makes up for the required ones."""

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional, *self.alternatives]

    def found_in(self, header: Iterable[object]) -> list[str]:
        keys = {column_key(cell_text(cell)) for cell in header}
        return [name for name in self.names if column_key(name) in keys]

    def is_header(self, cells: Iterable[object]) -> bool:
        found = self.found_in(cells)
        has_required = bool(found) and all(name in found for name in self.required)
        return has_required or any(name in found for name in self.alternatives)

    def header_index(self, rows: Sequence[Cells]) -> int | None:
        """The first row that names the columns, unless it is a title over a fuller header."""
        for index, cells in enumerate(rows):
            if self.is_header(cells):
                below = rows[index + 1] if index + 1 < len(rows) else ()
                is_title = {*self.found_in(cells)} <= {*self.found_in(below)}
                if not (is_title and len(filled(cells)) < len(filled(below))):
                    return index
        return None

    def locate(self, header: Cells, place: str) -> dict[str, int]:
        """The index in the header of each column that it has."""
        wanted = {column_key(name): name for name in self.names}
        indices: dict[str, int] = {}
        for index, cell in enumerate(header):
            name = wanted.get(column_key(cell_text(cell)))
            if name in indices:
                raise UsageError(f"{place}: column {name} appears twice; rename or remove one")
            if name is not None:
                indices[name] = index
        return indices

    def no_header_error(self, path: Path | str, rejected: Records) -> UsageError:
        """Return an error that says what the row nearest to a header lacks."""
        if not rejected:
            return self.no_rows_error(path)
        place, header = max(rejected, key=lambda row: len(self.found_in(row[1])))
        found = self.found_in(header)
        missing = ", ".join(name for name in self.required if name not in found)
        seen = [repr(text[:30]) for text in filled(header)]
        shown = ", ".join(seen[:_NAMES_SHOWN]) + (", ..." if len(seen) > _NAMES_SHOWN else "")
        missing = missing or " or ".join(self.optional[:_OPTIONS_SHOWN])
        return NoHeaderError(
            f"{place}: no column {missing} among {shown}; "
            "add it, or rename the column that holds it"
        )

    def no_rows_error(self, path: Path | str) -> UsageError:
        names = ", ".join(self.required or self.optional[:_OPTIONS_SHOWN])
        return UsageError(f"{path} has no rows; add at least one, with the columns {names}")


def row_of(place: str, cells: Cells, indices: dict[str, int]) -> Row:
    return Row(place, {name: cells[index] for name, index in indices.items() if index < len(cells)})


def keyed_rows(
    records: Mapping[str, Mapping[Any, Any]], source: Path | str, columns: Columns
) -> list[Row]:
    """Rows from records that each name their own columns. `records` is keyed by place."""
    # Most rows have the same keys, so each set of them is looked at once.
    headers = {tuple(record): place for place, record in reversed([*records.items()])}
    if not any(map(columns.is_header, headers)):
        raise columns.no_header_error(source, [(at, [*record]) for at, record in records.items()])
    indices = {header: columns.locate(header, place) for header, place in headers.items()}
    return [
        row_of(place, list(record.values()), indices[tuple(record)])
        for place, record in records.items()
    ]


def filled(cells: Iterable[object]) -> list[str]:
    return [text for cell in cells if (text := cell_text(cell))]


def without_empty(records: Records) -> list[tuple[str, Cells]]:
    return [record for record in records if not all(map(is_empty, record[1]))]


def rows_under_header(records: Records, columns: Columns) -> list[Row]:
    """Return the rows of a table whose first record is its header."""
    (header_place, header), *body = without_empty(records)
    indices = columns.locate(header, header_place)
    width = 1 + max(index for index, cell in enumerate(header) if not is_empty(cell))
    if width > 1:  # with one column, a header, a rule or a total could as well be a value
        body = _without_total([each for each in body if not _is_layout(each[1], header)])
    return rows_within(body, indices, width)


def rows_within(records: Records, indices: dict[str, int], width: int) -> list[Row]:
    for place, cells in records:
        for number, cell in enumerate(cells[width:], start=width + 1):
            if not is_empty(cell):
                raise UsageError(
                    f"{place}, column {number}: {cell_text(cell)[:30]!r} is under no column name; "
                    "put double quotes around text that holds the separator, or name the column"
                )
    rows = [row_of(place, cells, indices) for place, cells in records]
    for row in rows:
        for column, cell in row.cells.items():
            if cell in _ERRORS or isinstance(cell, FormulaError):
                raise UsageError(
                    f"{row.where(column)} holds the error {cell}; mend the formula, or format "
                    "the cell as text and type it again. If it is meant, save the table as JSON"
                )
    return rows


def _without_total(records: list[tuple[str, Cells]]) -> list[tuple[str, Cells]]:
    """Drop a last row that says Total, if it does sum or count the rows above."""
    if len(records) < 2:
        return records
    *body, (place, last) = records
    label, *figures = filled(last)
    if not (_TOTAL.fullmatch(label) and all(map(_NUMBER.fullmatch, figures))):
        return records
    for index, figure in enumerate(map(_number, last)):
        above = [cells[index] for _, cells in body if index < len(cells)] if figure else []
        if figure and figure in (len(filled(above)), round(sum(map(_number, above)), 6)):
            return body
    raise UsageError(f"{place} looks like a row of totals; remove it, or move it up if it is data")


def _number(cell: object) -> float:
    text = cell_text(cell)
    return round(float(text.replace(",", ".")), 6) if _NUMBER.fullmatch(text) else 0


def _is_layout(cells: Cells, header: Cells) -> bool:
    """Whether a row is no data: a repeated header, as in joined files, or a Markdown rule."""
    pairs = zip(cells, header, strict=False)
    repeats = all(
        column_key(cell_text(cell)) == column_key(cell_text(name)) for cell, name in pairs
    )
    is_rule = all(is_empty(cell) or _RULE.fullmatch(cell_text(cell)) for cell in cells)
    return len(cells) > 1 and (repeats or is_rule)


@lru_cache(maxsize=1024)  # JSON repeats its keys in every row
def column_key(name: str) -> str:
    return re.sub(r"[\s_\-*`:\ufeff\u200b]+", "", name).casefold()

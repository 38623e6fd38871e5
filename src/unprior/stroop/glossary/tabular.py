"""Entries from tables: those that name their columns, and any other with just two."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from unprior.errors import UsageError
from unprior.runs.files import decode
from unprior.runs.table_columns import HEADER_SEARCH_ROWS, Cells, Columns
from unprior.runs.table_row import Row, cell_text, is_empty
from unprior.runs.table_workbook import is_workbook
from unprior.runs.tables import parse_table
from unprior.stroop.glossary.clauses import without_verb
from unprior.stroop.glossary.entries import Found, Skipped
from unprior.stroop.glossary.fields import FIELDS, NAMED, NamedColumns, entry_in

HEADING_WORDS = 2


class _NoHeaderError(UsageError):
    pass


class _NamedOrNone(NamedColumns):
    def no_header_error(self, path: Path, rejected: dict[str, Cells]) -> UsageError:
        return _NoHeaderError(str(super().no_header_error(path, rejected)))


@dataclass(frozen=True)
class _TwoColumns(Columns):
    """Starts at the first row with several cells, and keeps that row: it may be an entry."""

    rightly_split: list[list[str]] | None = None
    """The opening rows of a text file, since the table reader offers each under every separator."""
    first: list[Row] = field(default_factory=list)

    def found_in(self, header: Iterable[object]) -> list[str]:
        cells = _filled(header)
        is_row = self.rightly_split is None or cells in self.rightly_split
        return self.names if len(cells) > 1 and is_row else []

    def locate(self, header: Cells, place: str) -> dict[str, int]:
        filled = [index for index, cell in enumerate(header) if not is_empty(cell)]
        if len(filled) > len(self.names):
            raise _NoHeaderError
        indices = dict(zip(self.names, filled, strict=True))
        self.first.append(self.row(place, header, indices))
        return indices

    def no_header_error(self, path: Path, rejected: dict[str, Cells]) -> UsageError:
        return _NoHeaderError()


def table_entries(data: bytes, path: Path, encoding: str | None) -> Iterable[Found | Skipped]:
    try:
        named = _NamedOrNone(NAMED.required, NAMED.optional)
        return map(_entry, parse_table(data, path, named, encoding))
    except _NoHeaderError as unnamed:
        opening = None if is_workbook(data) else _opening_rows(decode(data, path, encoding))
        columns = _TwoColumns(FIELDS[:2], rightly_split=opening)
        try:
            rows = parse_table(data, path, columns, encoding)
        except _NoHeaderError:
            raise UsageError(f"found no definitions in {unnamed}") from None
        return unnamed_entries([*columns.first, *rows])


def unnamed_entries(rows: Sequence[Row]) -> Iterator[Found | Skipped]:
    """The first row is a heading if it has a usual name, or is far shorter than the others."""
    first, *others = rows
    lengths = [len(row["definition"].split()) for row in rows]
    if NAMED.found_in(first.cells.values()) or (
        others and lengths[0] <= HEADING_WORDS < median(lengths[1:]) - 1
    ):
        reason = "it was read as the heading; if it is an entry, add a row term, definition above"
        yield Skipped(first.place, first["term"], reason)
    else:
        yield _entry(first)
    yield from map(_entry, others)


def _entry(row: Row) -> Found:
    return without_verb(entry_in(row))


def _opening_rows(text: str) -> list[list[str]]:
    """Under the separator that most often gives two cells; of equals, the rarest in prose."""
    lines = [line for line in text.split("\n") if line.strip()][:HEADER_SEARCH_ROWS]
    splits = (
        [_filled(next(csv.reader([line], delimiter=each, skipinitialspace=True))) for line in lines]
        for each in "\t|;,"
    )
    return max(splits, key=lambda rows: sum(len(row) == len(NAMED.required) for row in rows))


def _filled(cells: Iterable[object]) -> list[str]:
    return [text for cell in cells if (text := cell_text(cell))]

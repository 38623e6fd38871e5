"""Entries from tables: those that name their columns, and any other with just two."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, takewhile
from pathlib import Path
from statistics import median

from unprior.errors import UsageError
from unprior.inputs.tables.columns import NoHeaderError, Records, filled, rows_within
from unprior.inputs.tables.row import Row, is_empty
from unprior.runs.tables import parse_headless, parse_table
from unprior.stroop.glossary.clauses import without_verb
from unprior.stroop.glossary.entries import LONGEST_NAME, Found, Skipped
from unprior.stroop.glossary.fields import NAMED, entry_in

HEADING_WORDS = 2
TITLE_ROWS = 3
_ABOUT = re.compile(
    r"\b(?:glossary|definitions|terminology|vocabulary|updated|exported|v(?:ersion )?\d)",
    re.IGNORECASE,
)
_BYLINE = re.compile(r"(?:(?i:compiled|prepared|written) by|[Bb]y) [A-Z]")


def table_entries(data: bytes, path: Path, encoding: str | None) -> Iterable[Found | Skipped]:
    try:
        return map(_entry, parse_table(data, path, NAMED, encoding))
    except NoHeaderError as error:
        tables = [rows for each in parse_headless(data, path, encoding) if (rows := _pairs(each))]
        if len(tables) != 1:
            raise UsageError(f"found no definitions in {error}") from None
    # Rows above the table's only empty row are its title.
    top, *others = [[*rows] for is_filled, rows in groupby(tables[0], _is_filled) if is_filled]
    rows = [*chain(top, *others)]
    titles = len(top) if len(others) == 1 and len(top) <= min(TITLE_ROWS, len(rows) // 3) else 0
    terms, definitions = (median(_words(row, name) for row in rows) for name in NAMED.required)
    if terms > max(LONGEST_NAME, definitions):
        raise UsageError(
            f"{path} has no header, and its first column reads like the definitions; "
            "add a row above that names the columns term and definition"
        )
    return unnamed_entries(rows, titles)


def unnamed_entries(rows: Sequence[Row], titles: int = 0) -> Iterator[Found | Skipped]:
    """The first row is a heading if it has a usual name, or is far shorter than the others."""
    titles = titles or len([*takewhile(_is_about_the_file, rows[:-1][:TITLE_ROWS])])
    first, *others = rows[titles:]
    is_short = len(others) > 0 and _words(first) <= HEADING_WORDS < median(map(_words, others)) - 1
    is_acronym = first["term"] == "".join(word[0] for word in first["definition"].upper().split())
    is_heading = bool(NAMED.found_in(first.cells.values())) or (is_short and not is_acronym)
    reason = "it was read as the heading; if it is an entry, add a row term, definition above"
    yield from (Skipped(row.place, row["term"], reason) for row in rows[: titles + is_heading])
    yield from map(_entry, rows[titles + is_heading :])


def _pairs(records: Records) -> list[Row]:
    """From the first row with several cells, if it has two."""
    for start, (_, cells) in enumerate(records):
        if len(filled(cells)) > 1:
            used = [index for index, cell in enumerate(cells) if not is_empty(cell)]
            indices = dict(zip(NAMED.required, used, strict=False))
            return rows_within(records[start:], indices, used[1] + 1) if len(used) == 2 else []
    return []


def _is_filled(row: Row) -> bool:
    return bool(filled(row.cells.values()))


def _is_about_the_file(row: Row) -> bool:
    about = _ABOUT.search(f"{row['term']} {row['definition']}") or _BYLINE.match(row["definition"])
    return _words(row) <= LONGEST_NAME and bool(about)


def _words(row: Row, column: str = "definition") -> int:
    return len(row[column].split())


def _entry(row: Row) -> Found:
    return without_verb(entry_in(row))

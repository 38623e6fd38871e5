"""Entries from tables: those that name their columns, and any other with just two."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, takewhile
from pathlib import Path
from statistics import median

from unprior.errors import UsageError
from unprior.inputs.tables.columns import (
    Cells,
    Columns,
    NoHeaderError,
    Records,
    filled,
    rows_within,
)
from unprior.inputs.tables.row import Row, cell_text, is_empty
from unprior.runs.tables import parse_headless, parse_table
from unprior.stroop.glossary.entries import LONGEST_NAME, Entry, Found, Skipped
from unprior.stroop.glossary.formats.blocks import MARKER
from unprior.stroop.glossary.formats.markup import plain_text, tidy
from unprior.stroop.glossary.prose.clauses import opens_with_definition, without_verb

# In order of preference, where a table has several.
TERM_NAMES = (
    *("term", "defined term", "terms", "word", "name", "phrase", "expression", "concept"),
    *("acronym", "abbreviation", "keyword", "title"),
)
DEFINITION_NAMES = (
    *("definition", "def", "definitions", "meaning", "means", "description", "explanation"),
    "gloss",
)
OVERRIDES = ("target", "distractor")
FIELDS = ("term", "definition", *OVERRIDES)
_ANY_NAME = Columns((), (*TERM_NAMES, *DEFINITION_NAMES, *OVERRIDES))
HEADING_WORDS = 2
TITLE_ROWS = 3
_ABOUT = re.compile(
    r"\b(?:glossary|definitions|terminology|vocabulary|updated|exported|v(?:ersion )?\d)",
    re.IGNORECASE,
)
_BYLINE = re.compile(r"(?:(?i:compiled|prepared|written) by|[Bb]y) [A-Z]")
# As a spreadsheet saves its cells as text: a quotation mark only ever encloses a whole cell.
_CELL = r'(?:"(?:[^"]|"")*+"|[^\t\n"]*+)'
_CELLS = re.compile(rf"(?:{_CELL}(?:\t{_CELL})++(?:\n++|\Z))++")
# A title or a section's name, and not a label, a sentence or the rest of a wrapped line.
_HEADING = re.compile(r'(?![\sa-z])(?:(?! [-\u2013=] )[^\t:"\u201c\u2014]){1,80}(?<!\.)')
_NO_TERM = re.compile(rf"{MARKER}|[^\t]*: *\t")
_GAP = re.compile(r"\t++(?=.)")


@dataclass(frozen=True)
class NamedColumns(Columns):
    """A term and a definition, under any of their usual names."""

    def found_in(self, header: Iterable[object]) -> list[str]:
        return list(_usual_names(_ANY_NAME.found_in(header)))

    def locate(self, header: Cells, place: str) -> dict[str, int]:
        names = _usual_names(_ANY_NAME.found_in(header))
        indices = Columns((), list(names.values())).locate(header, place)
        return {field: indices[name] for field, name in names.items()}


NAMED = NamedColumns(FIELDS[:2], OVERRIDES)


def _usual_names(present: list[str]) -> dict[str, str]:
    """For each field that is there, the name that it goes by."""
    # A file of Stroop items has a target in place of a definition.
    instead = ["target"] if set(present) & set(TERM_NAMES) else []
    choices = [TERM_NAMES, (*DEFINITION_NAMES, *instead), *([name] for name in OVERRIDES)]
    return {
        field: found[0]
        for field, names in zip(FIELDS, choices, strict=True)
        if (found := [name for name in names if name in present])
    }


def entry_in(row: Row, clean: Callable[[str], str] = plain_text) -> Found:
    """`clean` takes the markup off a cell."""
    term, definition = row["term"], row["definition"]
    targets, distractors = (_listed_words(row, column) for column in OVERRIDES)
    if same := {*map(str.casefold, targets)}.intersection(map(str.casefold, distractors)):
        raise UsageError(f"{row.place}: {same.pop()!r} is both target and distractor; change one")
    # Underscores round a single word are more likely its own, as in __init__.
    term = term if re.fullmatch(r"\w+", term) else clean(term)
    return Found(row.place, Entry(term, clean(definition), targets, distractors))


def _listed_words(row: Row, column: str) -> tuple[str, ...]:
    if is_empty(row.cells.get(column)):
        return ()
    parts = (tidy(part) for cell in row.list(column) for part in re.split("[,;]", cell_text(cell)))
    return tuple(dict.fromkeys(filter(None, parts)))


def table_entries(data: bytes, path: Path, encoding: str | None) -> Iterable[Found | Skipped]:
    try:
        return [without_verb(entry_in(row)) for row in parse_table(data, path, NAMED, encoding)]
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


def unnamed_entries(
    rows: Sequence[Row], titles: int = 0, clean: Callable[[str], str] = plain_text
) -> Iterator[Found | Skipped]:
    """Yield the entries of a table whose columns have no known names.

    The first row is a heading if it has a usual name, or is far shorter than the others.
    """
    titles = titles or len([*takewhile(_is_about_the_file, rows[:-1][:TITLE_ROWS])])
    first, *others = rows[titles:]
    is_short = len(others) > 0 and _words(first) <= HEADING_WORDS < median(map(_words, others)) - 1
    is_acronym = first["term"] == "".join(word[0] for word in first["definition"].upper().split())
    is_heading = bool(NAMED.found_in(first.cells.values())) or (is_short and not is_acronym)
    reason = "it was read as the heading; if it is an entry, add a row term, definition above"
    yield from (Skipped(row.place, row["term"], reason) for row in rows[: titles + is_heading])
    yield from (without_verb(entry_in(row, clean)) for row in rows[titles + is_heading :])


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


def is_tabbed(text: str) -> bool:
    if '"' in text and _CELLS.fullmatch(text):
        return True
    lines = [line for line in text.split("\n") if line.strip()]
    rows = [line.lstrip() for line in lines if not _HEADING.fullmatch(line)]
    if 2 * len(rows) < len(lines) or not all("\t" in row for row in rows) or _is_aligned(rows):
        return False
    is_list = 2 * sum(bool(_NO_TERM.match(row)) for row in rows) >= len(rows)
    cells = (cell.strip() for line in lines for cell in line.split("\t"))
    return not (is_list or any(map(opens_with_definition, cells)))


def _is_aligned(rows: list[str]) -> bool:
    """Two columns, with as many tabs between them as it takes to line them up."""
    gaps = [_GAP.findall(row.rstrip()) for row in rows]
    return all(len(each) < 2 for each in gaps) and len({each[0] for each in gaps if each}) > 1

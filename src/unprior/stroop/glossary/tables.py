"""Entries from tables: those that name their columns, and any other with just two."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from statistics import median

from unprior.errors import UsageError
from unprior.inputs.tables.columns import Cells, Columns, NoHeaderError, Records, rows_within
from unprior.inputs.tables.row import Row, is_empty
from unprior.runs.tables import parse_headless, parse_table
from unprior.stroop.glossary.entries import LONGEST_NAME, Entry, Findings, Found, Skipped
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
_FIELD_OF = dict.fromkeys(TERM_NAMES, "term") | dict.fromkeys(DEFINITION_NAMES, "definition")
_ANY_NAME = Columns((), (*_FIELD_OF, *OVERRIDES))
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


class NamedColumns(Columns):
    """A term and a definition, under any of their usual names."""

    def found_in(self, header: Iterable[object]) -> list[str]:
        return list(_usual_names(header))

    def locate(self, header: Cells, place: str) -> dict[str, int]:
        names = _usual_names(header)
        indices = Columns((), list(names.values())).locate(header, place)
        return {field: indices[name] for field, name in names.items()}


NAMED = NamedColumns(("term", "definition"), OVERRIDES)


def _usual_names(header: Iterable[object]) -> dict[str, str]:
    """For each field that is there, the name that it goes by."""
    names = {_FIELD_OF.get(name, name): name for name in reversed(_ANY_NAME.found_in(header))}
    # A file of Stroop items has a target in place of a definition.
    return {"definition": "target"} | names if {"term", "target"} <= names.keys() else names


def pair_row(place: str, term: object, definition: object) -> Row:
    return Row(place, {"term": term, "definition": definition})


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
    parts = (tidy(part) for cell in row.list(column) for part in re.split("[,;]", cell))
    return tuple(dict.fromkeys(filter(None, parts)))


def table_entries(data: bytes, path: Path, encoding: str | None) -> Findings:
    try:
        return [without_verb(entry_in(row)) for row in parse_table(data, path, NAMED, encoding)]
    except NoHeaderError as error:
        tables = [rows for each in parse_headless(data, path, encoding) if (rows := _pairs(each))]
        if len(tables) != 1:
            raise UsageError(f"found no definitions in {error}") from None
    filled = {n: row for n, row in enumerate(tables[0]) if row["term"] or row["definition"]}
    rows = [*filled.values()]
    terms, definitions = (median(_words(row, name) for row in rows) for name in NAMED.required)
    if terms > max(LONGEST_NAME, definitions):
        raise UsageError(
            f"{path} has no header, and its first column reads like the definitions; "
            "add a row above that names the columns term and definition"
        )
    # Rows above the table's only empty row are its title.
    gaps = [n + 1 for n in [*filled][:-1] if n + 1 not in filled]
    has_title = len(gaps) == 1 and gaps[0] <= min(TITLE_ROWS, len(rows) // 3)
    return unnamed_entries(rows, plain_text, gaps[0] if has_title else 0)


def unnamed_entries(rows: list[Row], clean: Callable[[str], str], titles: int = 0) -> Findings:
    """Return the entries of a table whose columns have no known names.

    The first row is a heading if it has a usual name, or is far shorter than the others.
    """
    titles = titles or len([*takewhile(_is_about_the_file, rows[:-1][:TITLE_ROWS])])
    first, *others = rows[titles:]
    is_short = len(others) > 0 and _words(first) <= HEADING_WORDS < median(map(_words, others)) - 1
    is_acronym = first["term"] == "".join(word[0] for word in first["definition"].upper().split())
    titles += bool(NAMED.found_in(first.cells.values())) or (is_short and not is_acronym)
    reason = "it was read as the heading; if it is an entry, add a row term, definition above"
    skipped = [Skipped(row.place, row["term"], reason) for row in rows[:titles]]
    return [*skipped, *(without_verb(entry_in(row, clean)) for row in rows[titles:])]


def _pairs(records: Records) -> list[Row]:
    """From the first row with several cells, if it has two."""
    for start, (_, cells) in enumerate(records):
        if len(used := [index for index, cell in enumerate(cells) if not is_empty(cell)]) > 1:
            indices = pair_row("", *used[:2]).cells
            return rows_within(records[start:], indices, used[1] + 1) if len(used) == 2 else []
    return []


def _is_about_the_file(row: Row) -> bool:
    about = _ABOUT.search(f"{row['term']} {row['definition']}") or _BYLINE.match(row["definition"])
    return _words(row) <= LONGEST_NAME and bool(about)


def _words(row: Row, column: str = "definition") -> int:
    return len(row[column].split())


def is_table(text: str) -> bool:
    """Whether a text file opens with a header, or is all in columns parted by tabs."""
    header = re.split(r'[,;\t"]', text.lstrip()[:1000].partition("\n")[0])
    if NAMED.is_header(header) or ('"' in text and _CELLS.fullmatch(text)):
        return True
    lines = [line for line in text.split("\n") if line.strip()]
    rows = [line.lstrip() for line in lines if not _HEADING.fullmatch(line)]
    if 2 * len(rows) < len(lines) or not all("\t" in row for row in rows):
        return False
    # Two columns of text have as many tabs between them as it takes to line them up.
    gaps = {tuple(re.findall(r"\t+", row.rstrip())) for row in rows} - {()}
    is_aligned = len(gaps) > 1 and max(map(len, gaps)) == 1
    is_list = 2 * sum(bool(_NO_TERM.match(row)) for row in rows) >= len(rows)
    cells = (cell.strip() for line in lines for cell in line.split("\t"))
    return not (is_aligned or is_list or any(map(opens_with_definition, cells)))

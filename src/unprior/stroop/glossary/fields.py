"""The names that people give to a glossary's columns, and the entry in a row that has them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from unprior.errors import UsageError
from unprior.inputs.tables.columns import Cells, Columns
from unprior.inputs.tables.row import Row, cell_text, is_empty
from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.markup import plain_text, tidy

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


def entry_in(row: Row) -> Found:
    term, definition = row["term"], row["definition"]
    targets, distractors = (_words(row, column) for column in OVERRIDES)
    if same := {*map(str.casefold, targets)}.intersection(map(str.casefold, distractors)):
        raise UsageError(f"{row.place}: {same.pop()!r} is both target and distractor; change one")
    # Underscores round a single word are more likely its own, as in __init__.
    term = term if re.fullmatch(r"\w+", term) else plain_text(term)
    return Found(row.place, Entry(term, plain_text(definition), targets, distractors))


def _words(row: Row, column: str) -> tuple[str, ...]:
    if is_empty(row.cells.get(column)):
        return ()
    parts = (tidy(part) for cell in row.list(column) for part in re.split("[,;]", cell_text(cell)))
    return tuple(dict.fromkeys(filter(None, parts)))

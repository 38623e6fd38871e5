"""A row's choices, in the many forms that people and data sets write them."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from string import ascii_lowercase

from unprior.distill.questions import LETTERS, one_line
from unprior.errors import UsageError
from unprior.runs.tables import Row

# "A) red", "(a)red" and "a ) red"; but "A.D." and "a:b" have no label.
LABELLED = re.compile(r"\(?([A-Za-z])(?: ?\) ?|[.:] |\.(?!\w\b(?:\.|$)))\s*(\S.*)")
_BEFORE_LETTER = re.compile(r" (?=\(?[A-Za-z](?:[.):] | ?\)))")
USUAL_LETTERS = 10
LETTER_COLUMNS = (
    {
        lead + letter.upper(): letter
        for lead in ("", "option ", "choice ")
        for letter in ascii_lowercase
        if not (lead and letter == "s")  # that is the column `options` or `choices`
    }
    | {
        f"{lead} {number}": letter
        for lead in ("option", "choice")
        for number, letter in enumerate(LETTERS[:USUAL_LETTERS], start=1)
    }
)


def lettered_columns(filled: Sequence[str]) -> dict[str, str]:
    """Return the choices in lettered columns, by letter.

    A column with a late letter, such as N, is a choice only after all before it.
    """
    found = {LETTER_COLUMNS[column]: column for column in filled}
    letters = {*LETTERS[:USUAL_LETTERS], *takewhile(found.__contains__, LETTERS)}
    return {letter: found[letter] for letter in LETTERS if letter in found and letter in letters}


def choices_in_columns(row: Row, columns: Mapping[str, str]) -> dict[str, str]:
    return _without_letters({letter: row[column] for letter, column in columns.items()})


def choices_in_cell(row: Row, column: str) -> dict[str, str]:
    """Return the choices in one cell, by label.

    An empty place in a list keeps its letter, so that the later ones keep theirs.
    """
    cell = row.raw(column)
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "(")):
        cell = row.nested(column) or cell
    match cell:
        case {"label": list(labels), "text": list(texts)}:
            pass
        case dict(by_label):
            labels, texts = list(by_label), list(by_label.values())
        case [dict(), *_] as items if all(isinstance(item, dict) for item in items):
            labels, texts = ([item.get(key) for item in items] for key in ("label", "text"))
        case _:
            texts = Row(row.place, {column: cell}).list(column, keep_empty=True)
            texts = _parts(*texts) if len(texts) == 1 else texts
            labels = _letters(len(texts))
    lists = Row(row.place, {column: texts, "label": labels})
    labels, texts = lists.list("label"), lists.list(column, keep_empty=True)
    if len(set(labels)) != len(texts) or len(labels) != len(texts):
        raise UsageError(f"{row.where(column)}: each choice needs a label of its own")
    return _without_letters(dict(zip(labels, texts, strict=True)))


def _parts(cell: str) -> list[str]:
    """Choices typed without a |. Commas part none, since they are as often within a choice."""
    lines = [line for line in cell.split("\n") if line.strip()]
    lettered = [part.rstrip(",; ") for part in _BEFORE_LETTER.split(one_line(cell))]
    by_letter = dict(zip(_letters(len(lettered)), lettered, strict=True))
    if len(lettered) > 1 and _without_letters(by_letter) != by_letter:
        return lettered
    return lines if len(lines) > 1 else cell.split(";")


def _letters(count: int) -> list[str]:
    return [*LETTERS, *map(str, range(len(LETTERS), count))][:count]


def _without_letters(choices: Mapping[str, str]) -> dict[str, str]:
    """Drop the empty choices. Those written "B) green", "A) red" go under their own letters."""
    filled = {label: one_line(text) for label, text in choices.items() if text}
    found = {m[1].lower(): m[2] for text in filled.values() if (m := LABELLED.fullmatch(text))}
    if found.keys() == {label.lower() for label in filled}:
        return {label: found[label.lower()] for label in filled}
    return filled

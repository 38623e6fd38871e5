"""A row's choices, in the many forms that people and data sets write them."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from unprior.distill.questions import LETTERS, one_line
from unprior.errors import UsageError
from unprior.runs.tables import Row

LABELLED = re.compile(r"\(?([A-Za-z])[.):]\s+(\S.*)")
_BEFORE_LETTER = re.compile(r" (?=\(?[A-Za-z][.):] )")
LETTER_COLUMNS = {
    lead + letter.upper(): letter
    for lead in ("", "option ", "choice ")
    for letter in LETTERS
    if not (lead and letter == "s")  # that is the column `options` or `choices`
}
USUAL_LETTERS = 10


def lettered_columns(filled: Sequence[str]) -> dict[str, str]:
    """Return the choices in lettered columns, by letter.

    A column with a late letter, such as N, is a choice only after all before it.
    """
    found = {LETTER_COLUMNS[column]: column for column in filled}
    letters = {*LETTERS[:USUAL_LETTERS], *takewhile(found.__contains__, LETTERS)}
    return {letter: found[letter] for letter in LETTERS if letter in found and letter in letters}


def choices_in_columns(row: Row, columns: Mapping[str, str]) -> dict[str, str]:
    return {letter: one_line(row[column]) for letter, column in columns.items() if row[column]}


def choices_in_cell(row: Row, column: str) -> dict[str, str]:
    """Return the choices in one cell, by label.

    An empty place in a list keeps its letter, so that the later ones keep theirs.
    """
    match row.raw(column):
        case {"label": list(labels), "text": list(texts)}:
            pass
        case dict(by_label):
            labels, texts = list(by_label), list(by_label.values())
        case [dict(), *_] as items if all(isinstance(item, dict) for item in items):
            labels, texts = ([item.get(key) for item in items] for key in ("label", "text"))
        case _:
            listed = row.list(column, keep_empty=True)
            listed = _parts(*listed) if len(listed) == 1 else listed
            labels, texts = _labelled([*map(one_line, listed)])
    lists = Row(row.place, {column: texts, "label": labels})
    labels, texts = lists.list("label"), lists.list(column, keep_empty=True)
    if len(set(labels)) != len(texts) or len(labels) != len(texts):
        raise UsageError(f"{row.where(column)}: each choice needs a label of its own")
    return {label: one_line(text) for label, text in zip(labels, texts, strict=True) if text}


def _parts(cell: str) -> list[str]:
    """Choices typed without a |. Commas part none, since they are as often within a choice."""
    lines = [line for line in cell.split("\n") if line.strip()]
    lettered = [part.rstrip(",; ") for part in _BEFORE_LETTER.split(one_line(cell))]
    if len(lettered) > 1 and _labelled(lettered)[1] != lettered:
        return lettered
    return lines if len(lines) > 1 else cell.split(";")


def _labelled(texts: list[str]) -> tuple[list[str], list[str]]:
    """Choices written as "A) red", "B) green" lose their letters."""
    labels = [*LETTERS, *map(str, range(len(LETTERS), len(texts)))][: len(texts)]
    found = [match for text in texts if (match := LABELLED.fullmatch(text))]
    if [match[1].lower() for match in found] == labels:
        return labels, [match[2] for match in found]
    return labels, texts

"""Tells a table within a glossary's definition from one within a table that lays out the page."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from unprior.stroop.glossary.fields import NAMED


@dataclass
class _Table:
    start: int
    follows_words: bool = False
    rows: list[list[str]] = field(default_factory=list)
    inner: list["_Table"] = field(default_factory=list)
    """Those past a row's first cell."""
    is_frame: bool = False
    """Whether it holds a table or a definition list."""
    is_mid_sentence: bool = False

    @cached_property
    def pairs(self) -> int:
        return sum(len(row) > 1 for row in self.rows)

    def is_text_in(self, outer: "_Table") -> bool:
        """A layout has few rows, beside the glossary that it holds."""
        named = any(NAMED.is_header(map(str.strip, row)) for row in self.rows[:2])
        if outer.pairs < 2 or self.is_frame or named:
            return False
        return self.is_mid_sentence or (self.follows_words and 0 < self.pairs <= outer.pairs)


def tables_in_definitions(tokens: Iterable[tuple[int, str, str]]) -> set[int]:
    """Where they start. A token is its place, and a tag such as `td` or `/table`, or else words."""
    tables: list[_Table] = []
    around: list[_Table] = []
    just_closed = None
    for start, tag, words in tokens:
        if just_closed:
            just_closed.is_mid_sentence, just_closed = words.lstrip()[:1].islower(), None
        if not around:
            if tag == "table":
                tables.append(_Table(start))
                around.append(tables[-1])
            continue
        table = around[-1]
        row = table.rows[-1] if table.rows else []
        table.is_frame |= tag in ("table", "dl")
        if tag == "table":
            tables.append(_Table(start, follows_words=bool(row and row[-1].strip())))
            around.append(tables[-1])
            if len(row) > 1:
                table.inner.append(tables[-1])
        elif tag == "/table":
            just_closed = around.pop()
        elif tag == "tr":
            table.rows.append([])
        elif tag in ("td", "th"):
            row.append("")
        elif row and not row[-1].strip():  # a cell's first words are enough to know a header
            row[-1] = words
    return {inner.start for table in tables for inner in table.inner if inner.is_text_in(table)}

"""Tells a table within a glossary's definition from one within a table that lays out the page."""

from collections.abc import Iterable
from dataclasses import dataclass, field

MOST_LAYOUT_ROWS = 3  # a banner, the menu beside the content, and a footer


@dataclass
class _Table:
    start: int
    pairs: int = 0
    """Its rows of two cells or more."""
    cells: int = 0
    """In its latest row."""
    headed: bool = False
    inner: list["_Table"] = field(default_factory=list)
    """Those past a row's first cell."""

    def holds_as_text(self, inner: "_Table") -> bool:
        longer = self.pairs >= max(2, inner.pairs)
        return longer or (self.pairs > MOST_LAYOUT_ROWS and not inner.headed)


def tables_in_definitions(tags: Iterable[tuple[int, str]]) -> set[int]:
    """Where they start. Each tag is its place and its name, such as `td` or `/table`."""
    tables: list[_Table] = []
    around: list[_Table] = []
    for start, tag in tags:
        if tag == "table":
            tables.append(_Table(start))
            if around and around[-1].cells > 1:
                around[-1].inner.append(tables[-1])
            around.append(tables[-1])
        elif around and tag == "/table":
            around.pop()
        elif around and tag in ("tr", "td", "th"):
            table = around[-1]
            table.cells = 0 if tag == "tr" else table.cells + 1
            table.pairs += table.cells == 2
            table.headed |= tag == "th"
    return {inner.start for table in tables for inner in table.inner if table.holds_as_text(inner)}

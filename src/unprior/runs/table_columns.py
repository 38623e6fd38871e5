"""The columns that a caller asks for, and where they are in a user's header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from unprior.errors import UsageError
from unprior.runs.table_row import Row, cell_text, is_empty

HEADER_SEARCH_ROWS = 50
_NAMES_SHOWN = 12
_OPTIONS_SHOWN = 3
_RULE = re.compile(r":?-{2,}:?|:-:?|-:")

Cells = Sequence[object]


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    optional: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def found_in(self, header: Iterable[object]) -> list[str]:
        keys = {column_key(cell_text(cell)) for cell in header}
        return [name for name in self.names if column_key(name) in keys]

    def is_header(self, cells: Iterable[object]) -> bool:
        found = self.found_in(cells)
        return bool(found) and all(name in found for name in self.required)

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

    def row(self, place: str, cells: Cells, indices: dict[str, int]) -> Row:
        present = {name: cells[index] for name, index in indices.items() if index < len(cells)}
        return Row(place, {name: present.get(name) for name in self.names})

    def no_header_error(self, path: Path, rejected: dict[str, Cells]) -> UsageError:
        """Says what the row nearest to a header lacks; `rejected` holds rows by their place."""
        if not rejected:
            return self.no_rows_error(path)
        place, header = max(rejected.items(), key=lambda row: len(self.found_in(row[1])))
        found = self.found_in(header)
        missing = ", ".join(name for name in self.required if name not in found)
        seen = [repr(text[:30]) for cell in header if (text := cell_text(cell))]
        shown = ", ".join(seen[:_NAMES_SHOWN]) + (", ..." if len(seen) > _NAMES_SHOWN else "")
        missing = missing or " or ".join(self.optional[:_OPTIONS_SHOWN])
        return UsageError(
            f"{place}: no column {missing} among {shown}; "
            "add it, or rename the column that holds it"
        )

    def no_rows_error(self, path: Path) -> UsageError:
        names = ", ".join(self.required or self.optional[:_OPTIONS_SHOWN])
        return UsageError(f"{path} has no rows; add at least one, with the columns {names}")


def rows_under_header(records: Iterator[tuple[str, Cells]], columns: Columns) -> Iterator[Row]:
    """Rows from (place, cells) records, the first of which is the header."""
    header_place, header = next(records)
    indices = columns.locate(header, header_place)
    width = 1 + max(index for index, cell in enumerate(header) if not is_empty(cell))
    for place, cells in records:
        # With one column, what looks like a header or a rule could as well be a value.
        if all(map(is_empty, cells)) or (width > 1 and _is_furniture(cells, header)):
            continue
        for number, cell in enumerate(cells[width:], start=width + 1):
            if not is_empty(cell):
                raise UsageError(
                    f"{place}, column {number}: {cell_text(cell)[:30]!r} is under no column name; "
                    "put double quotes around text that holds the separator, or name the column"
                )
        yield columns.row(place, cells, indices)


def _is_furniture(cells: Cells, header: Cells) -> bool:
    """The header again, as in joined files, or the rule under a Markdown table's header."""
    pairs = zip(cells, header, strict=False)
    repeats = all(
        column_key(cell_text(cell)) == column_key(cell_text(name)) for cell, name in pairs
    )
    is_rule = all(is_empty(cell) or _RULE.fullmatch(cell_text(cell)) for cell in cells)
    return len(cells) > 1 and (repeats or is_rule)


@lru_cache(maxsize=1024)  # JSON repeats its keys in every row
def column_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name).casefold()

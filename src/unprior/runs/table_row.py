"""One row of a user's table, and the place that it came from."""

import ast
import builtins
import datetime
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from unprior.errors import UsageError

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"[^"\\]*")"""
_PANDAS_LIST = re.compile(rf"\[{_QUOTED}(?:, {_QUOTED})*\]")
_LIST_START = re.compile(r"""\[\s*["'\]]""")


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # "items.csv, row 7"
    cells: dict[str, Any]  # every column that was asked for; None where the file has none

    def __getitem__(self, column: str) -> str:
        """The cell as text, trimmed and with plain spaces; "" where it is empty or absent."""
        return self._text(self.cells[column], column)

    def exact(self, column: str) -> str:
        """The cell as text with its spaces untouched, for text that a model wrote or continues."""
        text, value = self[column], self.cells[column]
        return value if isinstance(value, str) else text

    def list(self, column: str, *, keep_empty: bool = False) -> builtins.list[str]:
        """The cell as a list: a JSON list, the text of one, or text split on "|"."""
        value = self.cells[column]
        if not isinstance(value, builtins.list):
            value = self._split(self[column], column)
        return [text for item in value if (text := self._text(item, column)) or keep_empty]

    def raw(self, column: str) -> Any:
        """The cell as the file holds it: text, a number, nested JSON or None."""
        return self.cells[column]

    def where(self, column: str) -> str:
        return f"{self.place}, column {column}"

    def _text(self, value: object, column: str) -> str:
        if isinstance(value, builtins.list | dict):
            kind = "an object" if isinstance(value, dict) else "a list"
            raise UsageError(f"{self.where(column)} holds {kind}; put text there")
        text = cell_text(value)
        if _HALF_CHARACTER.search(text):
            raise UsageError(
                f"{self.where(column)} holds half of a character (\\ud800 to \\udfff); remove it"
            )
        return text

    def _split(self, text: str, column: str) -> builtins.list[Any]:
        if not _LIST_START.match(text):
            return text.split("|")
        try:
            return ast.literal_eval(text) if _PANDAS_LIST.fullmatch(text) else json.loads(text)
        except (ValueError, SyntaxError, RecursionError):
            raise UsageError(
                f'{self.where(column)} is not a readable list; write it as a|b or ["a", "b"]'
            ) from None


def cell_text(value: object) -> str:
    """A single value as a spreadsheet would show it."""
    match value:
        case str():
            # Text pasted from the web holds no-break spaces, which tokenize differently.
            return value.replace("\xa0", " ").strip()
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if math.isnan(value):  # how pandas writes an empty cell to JSON
            return ""
        case float():
            return repr(value).removesuffix(".0")
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case _:
            return str(value)


def is_empty(value: object) -> bool:
    return not value if isinstance(value, list | dict) else not cell_text(value)

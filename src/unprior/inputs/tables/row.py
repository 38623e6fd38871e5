"""One row of a user's table, and the place that it came from."""

import ast
import builtins
import datetime
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH, MAX_FIELD

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# pandas and `datasets` write an array to CSV as ['a' 'b'], or as array(['a', 'b'], dtype=object).
_NUMPY = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\d[\d.]*+)(?P<gap>\s++(?=[-'"\d]))?"""
    r"|\barray(?=\()|,\s*+dtype=[\w<']++"
)
_WHOLE_NUMBER = re.compile(r"\d{1,15}[.,]0{1,2}|\d(?:\.\d{1,14})?E\+0\d")
_LIST_START = re.compile(r"""\[\s*["'\]]""")


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. Its methods read a cell, and name its place in any error."""

    place: str  # "items.csv, row 7"
    cells: dict[str, Any]  # the columns that were asked for, of those that the file has

    def __getitem__(self, column: str) -> str:
        """The cell as text, trimmed and with plain spaces; "" where it is empty or absent."""
        return self._text(self.raw(column), column)

    def exact(self, column: str) -> str:
        """The cell as text with its spaces untouched, for text that a model wrote or continues."""
        text, value = self[column], self.raw(column)
        return value if isinstance(value, str) else text

    def list(self, column: str, *, keep_empty: bool = False) -> builtins.list[str]:
        """The cell as a list: a JSON list, the text of one, or text split on "|"."""
        value = self.raw(column)
        if not isinstance(value, builtins.list):
            text = self[column]
            value = self.nested(column) if _LIST_START.match(text) else text.split("|")
        if not isinstance(value, builtins.list):
            raise UsageError(
                f'{self.where(column)} is not a readable list; write it as a|b or ["a", "b"]'
            )
        return [text for item in value if (text := self._text(item, column)) or keep_empty]

    def nested(self, column: str) -> Any:
        """The list or object in the cell, or in its text as JSON or pandas writes it; or None."""
        value = self.raw(column)
        if isinstance(value, str):
            value = _parsed(self.exact(column).strip())
            check_depth(value, self.where(column))
        return value if is_nested(value) else None

    def raw(self, column: str) -> Any:
        """The cell as the file holds it: text, a number, nested JSON or None."""
        return self.cells.get(column)

    def where(self, column: str) -> str:
        return f"{self.place}, column {column}"

    def empty_error(self, column: str) -> UsageError:
        return UsageError(f"{self.where(column)} is empty; fill it in or remove the row")

    def _text(self, value: object, column: str) -> str:
        if is_nested(value):
            kind = "an object" if isinstance(value, dict) else "a list"
            raise UsageError(f"{self.where(column)} holds {kind}; put text there")
        text = cell_text(value)
        if len(text) > MAX_FIELD:
            raise UsageError(
                f"{self.where(column)} is over the limit of {MAX_FIELD:,} characters; shorten it"
            )
        if not text.isascii() and _HALF_CHARACTER.search(text):
            raise UsageError(
                f"{self.where(column)} holds half of a character (\\ud800 to \\udfff); remove it"
            )
        return text


def _parsed(text: str) -> Any:
    try:
        try:
            return json.loads(text)
        except ValueError:
            return json.loads(json.dumps(ast.literal_eval(_NUMPY.sub(_as_python, text))))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _as_python(found: re.Match[str]) -> str:
    """Keep a string or a number, with the comma that numpy omits after it; drop numpy's words."""
    return (found["item"] or "") + ("," if found["gap"] else "")


def check_depth(value: Any, place: str, most: int = MAX_DEPTH) -> None:
    level = [value]
    for _ in range(most + 1):
        level = [
            inner
            for each in filter(is_nested, level)
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return
    raise too_deep_error(place)


def too_deep_error(place: str) -> UsageError:
    return UsageError(f"{place}: nested over {MAX_DEPTH} levels deep; flatten it")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place before the message of a `UsageError`."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def cell_text(value: object) -> str:
    """A single value as a spreadsheet would show it."""
    match value:
        case str():
            # Pasted text holds no-break spaces and detached accents, which tokenize differently.
            return normalize("NFC", value).replace("\xa0", " ").strip()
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


def plain_number(text: str) -> str:
    """12 for the 12.0, 12,00 and 1.2E+01 of pandas and spreadsheets. Other text stays."""
    return cell_text(float(text.replace(",", "."))) if _WHOLE_NUMBER.fullmatch(text) else text


def folded(label: str) -> str:
    """Normalise a label, such as a condition, so that all ways to type it are equal."""
    return " ".join(normalize("NFKC", label).casefold().split()).removesuffix(".")


def as_first_spelled(labels: Sequence[str]) -> list[str]:
    """Each label in its first spelling, and without a full stop if it ever has none."""
    keys = {label: folded(label) for label in dict.fromkeys(labels)}
    spellings: dict[str, str] = {}
    for label in sorted(keys, key=lambda label: label.endswith(".")):
        spellings.setdefault(keys[label], label)
    return [spellings[keys[label]] for label in labels]


def is_nested(value: object) -> bool:
    return isinstance(value, (list, dict))


def is_empty(value: object) -> bool:
    return not value if is_nested(value) else not cell_text(value)

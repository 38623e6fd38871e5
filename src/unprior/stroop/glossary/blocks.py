"""Cuts Markdown or plain text into paragraphs, tables and the items of definition lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.markup import plain_text

MOST_SYNONYMS = 5
MARKER = r"(?:[-*+\u2022]|\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\([a-zA-Z0-9]{1,4}\)|[a-z][.)])\s+"
_STARTS_BLOCK = re.compile(rf"\s*(?:{MARKER}|\*\*|__)")
# A wrapped sentence can put "(12) months" or a bold word at the start of a line.
_WRAPPED = re.compile(
    rf"\s*(?:(?![-*+\u2022] ){MARKER}[a-z]"
    r"|(\*\*|__)[\w ]+\1(?! ?[:\u2013\u2014(]| -| means| shall mean| has the|$))"
)
_BREAK = re.compile(r"(?:[.;:]|; (?:and|or))$")
_SYNONYM = re.compile(r"[^\s#]+(?: \S+){0,3}(?<![.;:!?])")
_HEADING = re.compile(r"\s{0,3}#{1,6} ")
_DEFINES = re.compile(r"\s{0,3}:\s+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_NOT_TEXT = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*(?:```|~~~)[^\n]*|^[ \t]*[-=*]{3,}$", re.S | re.M)
_PAGE_NUMBER = re.compile(r"^[ \t\f]*(?:- ?\d+ ?-|Page \d+(?: of \d+)?)[ \t]*$", re.MULTILINE)
_QUOTED_BLOCK = re.compile(r"^[ \t]*>[ >]*", re.MULTILINE)


@dataclass(frozen=True)
class Paragraph:
    place: str
    lines: list[str]
    """With their markup."""
    list_kind: str = ""
    """Shared by the items of one list in Word, whose numbers are not in the text."""


@dataclass(frozen=True)
class Grid:
    rows: list[tuple[str, list[str]]]
    """Each row's place and cells."""


Block = Paragraph | Grid | Found


def text_blocks(text: str, source: str) -> Iterator[Block]:
    for hidden in (_FRONT_MATTER, _NOT_TEXT, _PAGE_NUMBER, _QUOTED_BLOCK):
        text = hidden.sub(lambda match: "\n" * match[0].count("\n"), text)
    return _Cutter(text, source).blocks()


class _Cutter:
    def __init__(self, text: str, source: str) -> None:
        self._lines = [line.rstrip() for line in text.split("\n")]
        self._source = source
        # Without blank lines, as word processors export text, each paragraph is one line.
        self._unwrapped = re.search(r"\n[ \t]*\n", text.strip()) is None

    def blocks(self) -> Iterator[Block]:
        start = 0
        while start < len(self._lines):
            if not self._lines[start]:
                start += 1
                continue
            if self._is_term(start):
                block, end = self._item(start, start)
            else:
                block, end = (self._grid if self._is_grid(start) else self._paragraph)(start)
            if isinstance(block, Paragraph) and self._are_synonyms(start, end):
                yield from (self._item(each, end)[0] for each in range(start, end))
            else:
                yield block
            start = end

    def _are_synonyms(self, start: int, end: int) -> bool:
        """Terms stacked on another one share its definition."""
        stacked = end - start <= MOST_SYNONYMS and self._line(end) and self._is_term(end)
        return bool(stacked) and all(map(_SYNONYM.fullmatch, self._lines[start:end]))

    def _grid(self, start: int) -> tuple[Block, int]:
        end = start + 2
        while "|" in self._line(end):
            end += 1
        numbers = [start, *range(start + 2, end)]
        return Grid([(self._place(each), _cells(self._lines[each])) for each in numbers]), end

    def _item(self, start: int, last_term: int) -> tuple[Block, int]:
        """A term, then what follows its colon, with any indented paragraphs."""
        end, parts = self._next_filled(last_term), []
        while self._line(end):
            parts.append(
                _DEFINES.sub("", self._lines[end], 1)
                if self._defines(end)
                else self._lines[end].strip()
            )
            following = self._next_filled(end)
            continues = self._defines(following) or self._line(following).startswith(("  ", "\t"))
            is_lazy = following == end + 1 and not self._ends_paragraph(following)
            end = following
            if not (continues or is_lazy):
                break
        entry = Entry(plain_text(self._lines[start]), plain_text("\n".join(parts)))
        return Found(self._place(start), entry), end

    def _paragraph(self, start: int) -> tuple[Block, int]:
        end = start + 1
        is_heading = _HEADING.match(self._lines[start])
        while not (is_heading or self._ends_paragraph(end) or self._starts_afresh(end)):
            end += 1
        return Paragraph(self._place(start), self._lines[start:end]), end

    def _starts_afresh(self, number: int) -> bool:
        above, line = self._lines[number - 1 : number + 1]
        if _STARTS_BLOCK.match(line):
            return bool(_BREAK.search(above[-5:])) or not _WRAPPED.match(line)
        return self._unwrapped and above.endswith(".") and not line.lstrip()[0].islower()

    def _ends_paragraph(self, number: int) -> bool:
        line = self._line(number)
        return bool(
            not line or _HEADING.match(line) or self._is_term(number) or self._is_grid(number)
        )

    def _is_term(self, number: int) -> bool:
        return not self._defines(number) and self._defines(self._next_filled(number))

    def _is_grid(self, number: int) -> bool:
        return "|" in self._line(number) and bool(_TABLE_RULE.fullmatch(self._line(number + 1)))

    def _defines(self, number: int) -> bool:
        return _DEFINES.match(self._line(number)) is not None

    def _next_filled(self, number: int) -> int:
        """The next line, or the one after if that is blank."""
        return number + 1 if self._line(number + 1) else number + 2

    def _line(self, number: int) -> str:
        return self._lines[number] if number < len(self._lines) else ""

    def _place(self, number: int) -> str:
        return f"{self._source}, line {number + 1}"


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    cells = re.findall(r"((?:`[^`\s]*`|\\\||[^|])*)\|", inner + " |")
    return [cell.strip().replace("\\|", "|") for cell in cells]

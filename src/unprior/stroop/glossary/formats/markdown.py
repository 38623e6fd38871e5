"""Cuts Markdown or plain text into paragraphs, tables and the items of definition lists."""

import re
from collections.abc import Iterator

from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import (
    MARKER,
    MOST_SYNONYMS,
    DocumentPart,
    Grid,
    Paragraph,
)
from unprior.stroop.glossary.formats.html import html_blocks
from unprior.stroop.glossary.formats.markup import plain_text, visible

_STARTS_BLOCK = re.compile(rf"\s*(?:{MARKER}|\*\*|__)")
# A wrapped sentence can put "(12) months" or a bold word at the start of a line.
_WRAPPED = re.compile(
    rf"\s*(?:(?![-*+\u2022] ){MARKER}[a-z]"
    r"|(\*\*|__)[\w ]+\1(?! ?[:\u2013\u2014(]| -| means| shall mean| has the|$))"
)
BREAK = re.compile(r"(?:[.;:]|; (?:and|or))$")
_SYNONYM = re.compile(r"[^\s#]+(?: \S+){0,3}(?<![.;:!?])")
_HEADING = re.compile(r"^\s{0,3}(#{1,6}) ")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_DEFINES = re.compile(r"\s{0,3}:\s+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_NOT_TEXT = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*(?:```|~~~)[^\n]*|^[ \t]*[-=*]{3,}$", re.S | re.M)
_PAGE_NUMBER = re.compile(r"^[ \t\f]*(?:- ?\d+ ?-|Page \d+(?: of \d+)?)[ \t]*$", re.MULTILINE)
_QUOTED_BLOCK = re.compile(r"^[ \t]*>[ >]*", re.MULTILINE)
_HTML = re.compile(r"\s*<(dl|table)[\s>]", re.IGNORECASE)
_CODE = re.compile(r"^[ \t>]*+(`{3,6}+|~~~(?!~))[^`\n]*+\n.*?^[ \t>]*+\1", re.S | re.M)


def code_places(text: str, source: str) -> set[str]:
    """Of the lines within fenced code."""
    places: set[str] = set()
    number = done = 0
    for code in _CODE.finditer(text):
        number, done = number + text.count("\n", done, code.start()), code.start()
        places.update(_place(source, number + each) for each in range(code[0].count("\n")))
    return places


def text_blocks(text: str, source: str) -> Iterator[DocumentPart]:
    text = visible(text)
    underlined = {
        number: 1 + line.startswith("-")
        for number, line in enumerate(text.split("\n")[1:])
        if _UNDERLINE.fullmatch(line)
    }
    for hidden in (_FRONT_MATTER, _NOT_TEXT, _PAGE_NUMBER, _QUOTED_BLOCK):
        text = hidden.sub(lambda match: "\n" * match[0].count("\n"), text)
    return _Cutter(text, source, underlined).blocks()


class _Cutter:
    def __init__(self, text: str, source: str, underlined: dict[int, int]) -> None:
        self._underlined = underlined  # the level of the heading on each such line
        self._lines = [line.rstrip() for line in text.split("\n")]
        self._source = source
        # Without blank lines, as word processors export text, each paragraph is one line.
        self._unwrapped = re.search(r"\n[ \t]*\n", text.strip()) is None

    def blocks(self) -> Iterator[DocumentPart]:
        start = 0
        while start < len(self._lines):
            if not self._lines[start]:
                start += 1
                continue
            if opening := _HTML.match(self._lines[start]):
                end = self._after_element(opening[1].lower(), start)
                yield from html_blocks("\n".join(self._lines[start:end]), self._source, start + 1)
                start = end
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

    def _after_element(self, tag: str, start: int) -> int:
        """It may hold others of its kind."""
        depth = 0
        for number in range(start, len(self._lines)):
            line = self._lines[number].lower()
            depth += line.count(f"<{tag}") - line.count(f"</{tag}")
            if depth <= 0:
                return number + 1
        return len(self._lines)

    def _are_synonyms(self, start: int, end: int) -> bool:
        """Terms stacked on another one share its definition."""
        stacked = end - start <= MOST_SYNONYMS and self._line(end) and self._is_term(end)
        return bool(stacked) and all(map(_SYNONYM.fullmatch, self._lines[start:end]))

    def _grid(self, start: int) -> tuple[DocumentPart, int]:
        end = start + 2
        while "|" in self._line(end):
            end += 1
        numbers = [start, *range(start + 2, end)]
        return Grid([(self._place(each), _cells(self._lines[each])) for each in numbers]), end

    def _item(self, start: int, last_term: int) -> tuple[DocumentPart, int]:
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
        term = _HEADING.sub("", self._lines[start], 1)
        entry = Entry(plain_text(term), plain_text("\n".join(parts)))
        return Found(self._place(start), entry), end

    def _paragraph(self, start: int) -> tuple[DocumentPart, int]:
        end = start + 1
        level = len(heading[1]) if (heading := _HEADING.match(self._lines[start])) else 0
        while not (level or self._ends_paragraph(end) or self._starts_afresh(end)):
            end += 1
        level = level or self._underlined.get(start, 0)
        return Paragraph(self._place(start), self._lines[start:end], "", level, True), end

    def _starts_afresh(self, number: int) -> bool:
        above, line = self._lines[number - 1 : number + 1]
        if _STARTS_BLOCK.match(line):
            return bool(BREAK.search(above[-5:])) or not _WRAPPED.match(line)
        return self._unwrapped and above.endswith(".") and not line.lstrip()[0].islower()

    def _ends_paragraph(self, number: int) -> bool:
        line = self._line(number)
        starts_block = _HEADING.match(line) or _HTML.match(line)
        return bool(not line or starts_block or self._is_term(number) or self._is_grid(number))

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
        return _place(self._source, number)


def _place(source: str, number: int) -> str:
    return f"{source}, line {number + 1}"


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    cells = re.findall(r"((?:`[^`\s]*`|\\\||[^|])*)\|", inner + " |")
    return [cell.strip().replace("\\|", "|") for cell in cells]

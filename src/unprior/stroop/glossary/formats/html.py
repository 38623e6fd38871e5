"""Cuts HTML into headings, paragraphs, tables and the items of definition lists."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from unprior.inputs.docx import BOLD_LEVEL
from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import MOST_SYNONYMS, DocumentPart, Grid, Paragraph
from unprior.stroop.glossary.formats.markup import plain_text
from unprior.stroop.glossary.tables import NAMED, TITLE_ROWS

# html.parser takes quadratic time over tags that do not close, and rejects some of Word's marks.
_ATTRIBUTES = r'(?:="[^"<]*+"|[^<>])*+'
_PERMALINK = rf"<a\s{_ATTRIBUTES}>(?:[#\xb6\xa7\uf0c1\U0001f517]|&para;|&#182;)</a>"
_TOKEN = re.compile(
    rf"<!--.*?(?:-->|\Z)|<[!?][^<>]*+>|{_PERMALINK}"
    rf"|<(/?)([a-zA-Z][^\s<>/]*+){_ATTRIBUTES}>|(.[^<]*+)",
    re.DOTALL,
)
_ENTITY = re.compile(r"&#?\w{1,32};?")  # html.unescape fails on a very long number
_MARKS, _MARKS_IN_CODE = re.compile("[<&]"), re.compile(r"[<&*_`\[\]\\~]")
_HIDDEN = {"script", "style", "title", "del", "s", "nav", "footer"}
_BOLD = {"b", "strong"}
_CELLS = {"dt", "dd", "td", "th"}
_FRAMES = {"dl", "table", "tr"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BREAKS = {"p", "div", "li", "ul", "ol", "blockquote", "pre", "section", "caption", *_HEADINGS}


def html_blocks(text: str, source: str, first_line: int = 1) -> list[DocumentPart]:
    reader, line = _Reader(), first_line
    in_definitions = tables_in_definitions(
        (token.start(), token[1] + token[2].lower() if token[2] else "", token[3] or "")
        for token in _TOKEN.finditer(text)
    )
    for token in _TOKEN.finditer(text):
        closes, tag, words = token.groups()
        if words:
            reader.add_words(words, f"{source}, line {line}")
        elif closes:
            reader.close(tag.lower())
        elif tag:
            reader.open(tag.lower(), f"{source}, line {line}", token.start() in in_definitions)
        line += token[0].count("\n")
    return [*reader.blocks()]


@dataclass
class _Item:
    """Of a definition list: terms, each with its place, and the senses that they share."""

    depth: int
    terms: list[tuple[str, str]] = field(default_factory=list)
    senses: list[str] = field(default_factory=list)

    def entries(self) -> Iterator[Found]:
        definition = " ".join(self.senses)
        for number, (place, term) in enumerate(self.terms):
            yield Found(place, Entry(term, definition * (number <= MOST_SYNONYMS)))


class _Reader:
    """Follows the nesting of lists and tables alone, so other end tags may be missing.

    A list within a <dd> has entries of its own. Any other list or table within a definition is
    part of its text.
    """

    def __init__(self) -> None:
        self._parts: list[DocumentPart | _Item] = []
        self._tag = self._hidden = self._place = ""
        self._pieces: list[str] = []
        self._inline: set[str] = set()
        self._all_bold = True
        self._lists: list[str] = []  # for each that is open, the tag that goes on after it
        self._items: list[_Item] = []  # those that are open
        self._flattened: list[str] = []  # the open lists and tables that are text
        self._grid, self._has_header = Grid([]), False

    def blocks(self) -> Iterator[DocumentPart]:
        self._flattened.clear()
        self.close("table")
        for part in self._parts:
            yield from part.entries() if isinstance(part, _Item) else [part]

    def open(self, tag: str, place: str, in_definition: bool) -> None:
        if in_definition or (tag in ("dl", "table") and self._is_text(tag)):
            self._flattened.append(tag)
        tag = self._as_read(tag)
        if tag == "dl":
            self._lists.append("dd" if self._tag == "dd" else "")
        self._turn(tag, then=tag)
        if tag in _HIDDEN:
            self._hidden = self._hidden or tag
        elif tag in (*_BOLD, "code"):
            self._inline.add(tag)
        elif tag == "br":
            self._pieces.append("\n")
        elif tag == "tr":
            self._start_row(place)
        elif tag == "dt":
            self._start_term()

    def close(self, tag: str) -> None:
        ends_text = self._flattened[-1:] == [tag]
        tag = self._as_read(tag)
        if ends_text:
            self._flattened.pop()
        self._turn(tag, then=self._lists.pop() if tag == "dl" and self._lists else "")
        self._inline.discard(tag)
        if tag == self._hidden:
            self._hidden = ""
        if self._items and self._items[-1].depth > len(self._lists):
            self._items.pop()
        if tag == "table" and self._grid.rows:
            self._parts.append(self._grid)
            self._grid, self._has_header = Grid([]), False

    def add_words(self, words: str, place: str) -> None:
        """What `plain_text` would take for markup is escaped."""
        if self._hidden:
            return
        marks = _MARKS_IN_CODE if "code" in self._inline else _MARKS
        words = _ENTITY.sub(lambda entity: html.unescape(entity[0]), words)
        words = marks.sub(r"\\\g<0>", re.sub("[\n\xa0]", " ", words))
        if words.strip():
            self._place = self._place or place
            self._all_bold &= bool(self._inline & _BOLD)
        self._pieces.append(words)

    def _is_text(self, frame: str) -> bool:
        """Without a header, a table may only lay out the page."""
        in_cell = self._tag == "td" and self._has_header
        return bool(self._flattened) or in_cell or (self._tag, frame) == ("dd", "table")

    def _as_read(self, tag: str) -> str:
        return "p" if self._flattened and (tag in _CELLS or tag in _FRAMES) else tag

    def _start_row(self, place: str) -> None:
        if 0 < len(rows := self._grid.rows) <= TITLE_ROWS:
            self._has_header |= NAMED.is_header(rows[-1][1])
        rows.append((place, []))

    def _start_term(self) -> None:
        """Terms with no sense between them share an item."""
        if self._items and self._items[-1].depth == len(self._lists):
            if not self._items[-1].senses:
                return
            self._items.pop()
        self._items.append(item := _Item(len(self._lists)))
        self._parts.append(item)

    def _turn(self, tag: str, then: str) -> None:
        if tag in _BREAKS and (self._tag in _CELLS or (self._tag == "li" and not self._place)):
            self._pieces.append(" ")
        elif tag in _BREAKS or tag in _CELLS or tag in _FRAMES:
            self._add("".join(self._pieces).strip())
            self._tag, self._place, self._pieces, self._all_bold = then, "", [], True

    def _add(self, text: str) -> None:
        if self._tag == "dt":
            self._items[-1].terms.append((self._place, plain_text(text).removesuffix(":")))
        elif self._tag == "dd" and self._items:
            self._items[-1].senses.append(plain_text(text))
        elif self._tag in ("td", "th") and self._grid.rows:
            self._grid.rows[-1][1].append(text)
        elif text and self._tag != "dd":
            lines = [line.strip() for line in text.split("\n")]
            list_kind = "li" if self._tag == "li" else ""
            level = _HEADINGS.get(self._tag, BOLD_LEVEL * self._all_bold)
            self._parts.append(Paragraph(self._place, lines, list_kind, level))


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

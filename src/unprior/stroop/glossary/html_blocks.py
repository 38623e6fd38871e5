"""Cuts HTML into headings, paragraphs, tables and the items of definition lists."""

import html
import re

from unprior.runs.word_file import BOLD_LEVEL
from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.markup import plain_text
from unprior.stroop.glossary.parts import MOST_SYNONYMS, Block, Grid, Paragraph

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


def html_blocks(text: str, source: str, first_line: int = 1) -> list[Block]:
    reader, line = _Reader(), first_line
    for token in _TOKEN.finditer(text):
        closes, tag, words = token.groups()
        if words:
            reader.add_words(words, f"{source}, line {line}")
        elif closes:
            reader.close(tag.lower())
        elif tag:
            reader.open(tag.lower(), f"{source}, line {line}")
        line += token[0].count("\n")
    reader.close("table")
    return reader.blocks


class _Reader:
    """Keeps no stack of elements, so that neither depth nor a missing end tag matters."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._tag = self._hidden = self._place = ""
        self._pieces: list[str] = []
        self._inline: set[str] = set()
        self._all_bold = True
        self._terms: list[tuple[str, str]] = []
        self._senses: list[str] = []
        self._grid = Grid([])

    def open(self, tag: str, place: str) -> None:
        self._turn(tag, then=tag)
        if tag in _HIDDEN:
            self._hidden = self._hidden or tag
        elif tag in (*_BOLD, "code"):
            self._inline.add(tag)
        elif tag == "br":
            self._pieces.append("\n")
        elif tag == "tr":
            self._grid.rows.append((place, []))
        elif tag == "dt" and self._senses:
            self._end_item()

    def close(self, tag: str) -> None:
        self._turn(tag, then="")
        self._inline.discard(tag)
        if tag == self._hidden:
            self._hidden = ""
        if tag in ("dl", "table"):
            self._end_item()
        if tag == "table" and self._grid.rows:
            self.blocks.append(self._grid)
            self._grid = Grid([])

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

    def _turn(self, tag: str, then: str) -> None:
        if tag in _BREAKS and (self._tag in _CELLS or (self._tag == "li" and not self._place)):
            self._pieces.append(" ")
        elif tag in _BREAKS or tag in _CELLS or tag in _FRAMES:
            self._add("".join(self._pieces).strip())
            self._tag, self._place, self._pieces, self._all_bold = then, "", [], True

    def _add(self, text: str) -> None:
        if self._tag == "dt":
            self._terms.append((self._place, plain_text(text).removesuffix(":")))
        elif self._tag == "dd":
            self._senses.append(plain_text(text))
        elif self._tag in _CELLS and self._grid.rows:
            self._grid.rows[-1][1].append(text)
        elif text:
            lines = [line.strip() for line in text.split("\n")]
            list_kind = "li" if self._tag == "li" else ""
            level = _HEADINGS.get(self._tag, BOLD_LEVEL * self._all_bold)
            self.blocks.append(Paragraph(self._place, lines, list_kind, level))

    def _end_item(self) -> None:
        definition = " ".join(self._senses)
        for number, (place, term) in enumerate(self._terms):
            self.blocks.append(Found(place, Entry(term, definition * (number <= MOST_SYNONYMS))))
        self._terms, self._senses = [], []

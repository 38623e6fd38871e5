"""Cuts HTML into headings, paragraphs, tables and the entries of definition lists, with lxml."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lxml import etree

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import (
    MOST_SYNONYMS,
    DocumentPart,
    Grid,
    styled_paragraph,
)
from unprior.stroop.glossary.formats.markup import StyledText, tidy
from unprior.stroop.glossary.tables import NAMED, TITLE_ROWS

LAST_COUNTED_LINE = 65535  # libxml2 counts no further
_HIDDEN = ("script", "style", "title", "del", "s", "strike", "nav", "footer", "template")
_HIDING_STYLE = re.compile(
    r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden"
    r"|text-decoration(?:-line)?\s*:[^;]*line-through)",
    re.IGNORECASE,
)
_PERMALINKS = {"#", "\xb6", "\xa7", "\uf0c1", "\U0001f517"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BREAKS = {
    *("p", "div", "li", "ul", "ol", "blockquote", "pre", "section", "article", "caption", "hr"),
    *("dl", "dt", "dd", "table", "tr", "td", "th", *_HEADINGS),
}

Element = Any


def html_parts(text: str, source: str, first_line: int = 1) -> list[DocumentPart]:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    root = etree.fromstring(text.encode(errors="replace"), parser)
    too_deep = UsageError(f"{source} is nested too deeply; close its tags, or save it as text")
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
        raise too_deep
    reader = _HtmlReader(source, first_line)
    for tree in () if root is None else (root, *root.itersiblings()):  # some follow </html>
        for element in filter(_is_hidden, tree.xpath(".//*[@hidden or @style]")):
            element.tag = "del"
        etree.strip_elements(tree, *_HIDDEN, with_tail=False)
        for event, element in etree.iterwalk(tree, events=("start", "end")):
            (reader.start if event == "start" else reader.end)(element)
            if reader.open["table"] + reader.open["dl"] > MAX_DEPTH:
                raise too_deep
    return list(reader.finish())


@dataclass
class _HtmlEntry:
    """Terms, each with its place, and the text that they share."""

    terms: list[tuple[str, list[str]]] = field(default_factory=list)
    text: list[str] = field(default_factory=list)


@dataclass
class _HtmlTable:
    rows: list[tuple[str, list[list[str]]]] = field(default_factory=list)


@dataclass
class _Scope:
    """An open list, table, term, definition or cell."""

    element: Element
    text: list[str] | None
    """Where its words go. None is the page, where they make paragraphs."""
    grid: _HtmlTable | None = None
    definition: _HtmlEntry | None = None


class _HtmlReader:
    """A list within a definition has entries of its own. A table within one is part of its text."""

    def __init__(self, source: str, first_line: int) -> None:
        self.open: Counter[str] = Counter()
        self._source, self._offset = source, first_line - 1
        self._parts: list[DocumentPart | _HtmlEntry | _HtmlTable] = []
        self._scopes = [_Scope(None, None)]
        self._lines: list[tuple[str, list[StyledText]]] = []
        self._tag = self._place = ""

    def start(self, element: Element) -> None:
        tag, line = element.tag, element.sourceline or 1
        self._place = f"{self._source}, line {line + self._offset}"
        self._place += " or later" * (line == LAST_COUNTED_LINE)
        self._break(tag, then=tag)
        self.open[tag] += 1
        if scope := self._scope_of(element):
            self._scopes.append(scope)
        if tag == "br" and self._lines:
            self._lines.append((self._place, []))
        is_permalink = tag == "a" and element.text in _PERMALINKS
        self._add(" " if tag == "br" else "" if is_permalink else element.text)

    def end(self, element: Element) -> None:
        self._break(element.tag, then="")
        self.open[element.tag] -= 1
        if self._scopes[-1].element is element:
            self._scopes.pop()
        self._add(element.tail)

    def finish(self) -> Iterator[DocumentPart]:
        self._break("p", then="")
        for part in self._parts:
            if isinstance(part, _HtmlEntry):
                text = tidy("".join(part.text))
                for number, (place, term) in enumerate(part.terms):
                    name = tidy("".join(term)).removesuffix(":")
                    yield Found(place, Entry(name, text * (number <= MOST_SYNONYMS)))
            elif not isinstance(part, _HtmlTable):
                yield part
            elif part.rows:
                yield Grid([(at, [tidy("".join(cell)) for cell in row]) for at, row in part.rows])

    def _scope_of(self, element: Element) -> _Scope | None:
        tag, around = element.tag, self._scopes[-1]
        if tag not in ("dl", "dt", "dd", "table", "tr", "td", "th"):
            return None
        frame = next(each for each in reversed(self._scopes) if _is_frame(each.element))
        if tag == "table":
            if around.text is not None or _is_layout(element):
                return _Scope(element, around.text)
            self._parts.append(grid := _HtmlTable())
            return _Scope(element, None, grid)
        if frame.grid and tag in ("tr", "td", "th"):
            if tag == "tr" or not frame.grid.rows:
                frame.grid.rows.append((self._place, []))
            if tag != "tr":
                cell: list[str] = []
                frame.grid.rows[-1][1].append(cell)
                return _Scope(element, cell)
        elif tag == "dl":
            return _Scope(element, around.text)
        elif tag == "dt" and not any(each.grid for each in self._scopes):
            if not frame.definition or frame.definition.text:
                frame.definition = _HtmlEntry()
                self._parts.append(frame.definition)
            frame.definition.terms.append((self._place, []))
            return _Scope(element, frame.definition.terms[-1][1])
        elif tag == "dd" and frame.definition:
            frame.definition.text.append(" ")
            return _Scope(element, frame.definition.text)
        return None

    def _add(self, text: str | None) -> None:
        if (words := self._scopes[-1].text) is not None:
            words.append(text or "")
        elif text and (self._lines or text.strip()):
            self._lines = self._lines or [(self._place, [])]
            is_bold = self.open["b"] or self.open["strong"]
            is_other = any(self.open[tag] for tag in ("i", "em", "dfn", "code"))
            text = text.replace("\n", " ").replace("\xa0", " ")
            self._lines[-1][1].append(
                StyledText(text, "bold" if is_bold else "italic or code" if is_other else "")
            )

    def _break(self, tag: str, then: str) -> None:
        if tag not in _BREAKS or (self._tag == "li" and then and not self._lines):
            return
        if (words := self._scopes[-1].text) is not None:
            words.append(" ")
        if lines := [each for each in self._lines if any(run.text.strip() for run in each[1])]:
            kind, level = "li" * (self._tag == "li"), _HEADINGS.get(self._tag, 0)
            self._parts.append(styled_paragraph(lines, kind, level, wrapped=False))
        self._tag, self._lines = then, []


def _is_hidden(element: Element) -> bool:
    """A hidden body is only waiting for a script, and `until-found` marks a folded section."""
    is_marked = element.get("hidden") not in (None, "until-found")
    return element.tag != "body" and bool(
        is_marked or _HIDING_STYLE.search(element.get("style", ""))
    )


def _is_frame(element: Element) -> bool:
    return element is None or element.tag in ("dl", "table")


def _is_layout(table: Element) -> bool:
    """Whether a table only lays out the page: it holds a list or a table that is no definition."""
    rows = _rows(table)
    if _has_header(rows):
        return False
    pairs = sum(len(row) > 1 for row in rows)
    if pairs < 2 and table.xpath("count(.//p) > 2"):
        return True
    return not all(
        pairs > 1 and _is_in_definition(inner, pairs)
        for inner in table.iterdescendants("dl", "table")
    )


def _is_in_definition(inner: Element, outer_pairs: int) -> bool:
    """Whether an inner table is part of a definition's text.

    It is if it interrupts a sentence, or follows words and is no longer than the outer one.
    """
    rows = _rows(inner)
    in_first_cell = not inner.xpath("ancestor::*[self::td or self::th][1]/preceding-sibling::*[1]")
    if inner.tag == "dl" or in_first_cell or _has_header(rows) or inner.xpath(".//table | .//dl"):
        return False
    follows_words = inner.xpath("preceding-sibling::node()[normalize-space()][1]")
    is_short = 0 < sum(len(row) > 1 for row in rows) <= outer_pairs
    return (inner.tail or "").lstrip()[:1].islower() or bool(follows_words and is_short)


def _rows(table: Element) -> list[Element]:
    return table.xpath("tr | */tr")


def _has_header(rows: list[Element]) -> bool:
    return any(
        NAMED.is_header([tidy("".join(islice(cell.itertext(), 9))) for cell in row])
        for row in rows[:TITLE_ROWS]
    )

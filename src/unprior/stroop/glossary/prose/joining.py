"""Joins a definition to the paragraphs in which it goes on, such as the items of its list."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from unprior.stroop.glossary.formats.blocks import MARKER, DocumentPart, Line, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.clauses import (
    MEANS,
    has_clause,
    starts_with_clause,
    surely_opens,
)
from unprior.stroop.glossary.prose.labels import is_emphasised

_LISTED = re.compile(MARKER)
_OPENS_LIST = re.compile(rf"(?::|\b{MEANS})$")
_PROMISES_LIST = re.compile(r"\b(?:following|follows|below)\b[^.]*\.$")
_BREAK = re.compile(r"(?:[.;:]|; (?:and|or))$")
_AFTER_TERM = re.compile(r" ?[:\u2013\u2014(]| -| means| shall mean| has the|$")
_FULL_LINE = 55  # characters
_MID_SENTENCE = re.compile(r"(?:,|(?<!; )\b(?:and|or|the|of|to|by|in|for|with|any|such|Section))$")


def joined(blocks: Iterable[DocumentPart]) -> list[DocumentPart]:
    result: list[DocumentPart] = []
    definition: _OpenDefinition | None = None
    for block in chain.from_iterable(map(_parted, blocks)):
        if not isinstance(block, Paragraph):
            result.append(block)
            definition = None
            continue
        text = block.text
        defines = has_clause(text)
        if not (definition and text and not defines and definition.takes(block, text)):
            result.append(paragraph := replace(block, lines=list(block.lines)))
            definition = (
                _OpenDefinition(paragraph, text) if defines or is_emphasised(block) else None
            )
    return result


def _parted(block: DocumentPart) -> Iterator[DocumentPart]:
    """Split a paragraph at each line that starts a list's item or a definition."""
    if not isinstance(block, Paragraph):
        yield block
        return
    pairs = enumerate(pairwise(block.lines), start=1)
    wrapped = block.may_be_wrapped
    yield from block.split(n for n, (above, line) in pairs if _starts(line, above.text, wrapped))


def _starts(line: Line, above: str, may_be_wrapped: bool) -> bool:
    text, after_break = tidy(line.text), bool(_BREAK.search(above[-5:]))
    if may_be_wrapped and (marker := _LISTED.match(text)):
        # A wrapped sentence can put "(12) months" at the start of a line.
        is_wrapped = text[marker.end()].islower() or _is_cut_off(above)
        return after_break or marker[0][0] in "-*+\u2022" or not is_wrapped
    if line.emphasis and (after_break or _AFTER_TERM.match(text.partition(line.emphasis)[2])):
        return True
    is_own_line = after_break or (len(above) < _FULL_LINE and above.rpartition(" ")[2].istitle())
    if line.emphasis.endswith(":") or (is_own_line and starts_with_clause(text)):
        return True
    return (not may_be_wrapped or len(above) < _FULL_LINE or after_break) and surely_opens(text)


def _is_cut_off(line: str) -> bool:
    return len(line) >= _FULL_LINE and line[-1].islower()


class _OpenDefinition:
    def __init__(self, paragraph: Paragraph, text: str) -> None:
        self._paragraph, self._last = paragraph, text
        self._labelled = not has_clause(text)
        self._own_kind, self._item_kind = _kind(paragraph, text), ""
        self._items_are_sentences = False

    def takes(self, paragraph: Paragraph, text: str) -> bool:
        """Adds the paragraph's lines to the definition's, if it goes on there."""
        marker = _LISTED.match(text)
        kind = _kind(paragraph, text)
        is_lower = text[marker.end() if marker else 0 :][:1].islower()
        if paragraph.is_title or (self._labelled and (is_emphasised(paragraph) or not kind)):
            return False
        ending = self._last[-40:]
        starts_list = not self._item_kind and kind not in ("", self._own_kind)
        is_promised = _PROMISES_LIST.search(self._last[-100:]) or (is_lower and not self._labelled)
        if _OPENS_LIST.search(ending) or (starts_list and is_promised and ending.endswith(".")):
            goes_on = True
            if not self._item_kind:
                self._item_kind, self._items_are_sentences = kind, text.endswith(".")
        elif kind and kind == self._item_kind:
            goes_on = self._items_are_sentences or not ending.endswith(".")
        elif self._labelled or ending.endswith("."):
            goes_on = False
        else:
            in_list = bool(self._item_kind) and text.startswith("(")
            is_last_item = ending.endswith((" and", " or")) and not marker
            lines = self._paragraph.lines  # wrapped text may go on after a page's end
            is_cut = min(len(lines), len(paragraph.lines)) > 1 and _is_cut_off(lines[-1].text)
            is_cut = is_cut and paragraph.may_be_wrapped and not marker
            goes_on = bool(
                is_lower or in_list or is_last_item or is_cut or _MID_SENTENCE.search(ending)
            )
        if goes_on:
            self._paragraph.lines.extend(paragraph.lines)
            self._last = text
        return goes_on


def _kind(paragraph: Paragraph, text: str) -> str:
    """The same for (a) and (iv), or for 1.2 and 3.14, and empty outside lists."""
    if not (marker := _LISTED.match(text)):
        return paragraph.list_kind
    return re.sub(r"\d+", "1", re.sub(r"[a-zA-Z]+", "a", marker[0].strip()))

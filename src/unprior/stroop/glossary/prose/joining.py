"""Joins a definition to the paragraphs in which it goes on, such as the items of its list."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from unprior.stroop.glossary.formats.blocks import MARKER, DocumentPart, Paragraph
from unprior.stroop.glossary.formats.markdown import BREAK
from unprior.stroop.glossary.formats.markup import plain_text
from unprior.stroop.glossary.prose.clauses import MEANS, has_clause, surely_opens
from unprior.stroop.glossary.prose.labels import is_emphasised

_LISTED = re.compile(MARKER)
_OPENS_LIST = re.compile(rf"(?::|\b{MEANS})$")
_PROMISES_LIST = re.compile(r"\b(?:following|follows|below)\b[^.]*\.$")
_FULL_LINE = 55  # characters
_MID_SENTENCE = re.compile(r"(?:,|(?<!; )\b(?:and|or))$")


def joined(blocks: Iterable[DocumentPart]) -> list[DocumentPart]:
    result: list[DocumentPart] = []
    definition: _Definition | None = None
    for block in chain.from_iterable(map(_parted, blocks)):
        if not isinstance(block, Paragraph):
            result.append(block)
            definition = None
            continue
        text = block.text
        defines = has_clause(text)
        if not (definition and text and not defines and definition.takes(block, text)):
            result.append(paragraph := replace(block, lines=list(block.lines)))
            definition = _Definition(paragraph, text) if defines or is_emphasised(block) else None
    return result


def _parted(block: DocumentPart) -> Iterator[DocumentPart]:
    """A line such as `Fee means ...` starts a paragraph, though only a line break precedes it."""
    if not isinstance(block, Paragraph):
        yield block
        return
    starts = [
        number
        for number, (above, line) in enumerate(pairwise(block.lines), start=1)
        if (not block.may_be_wrapped or len(above) < _FULL_LINE or BREAK.search(above[-5:]))
        and surely_opens(plain_text(line))
    ]
    for start, end in pairwise([0, *starts, len(block.lines)]):
        yield replace(block, lines=block.lines[start:end])


class _Definition:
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
        if text.startswith("#") or (self._labelled and (is_emphasised(paragraph) or not kind)):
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
            goes_on = bool(is_lower or in_list or is_last_item or _MID_SENTENCE.search(ending))
        if goes_on:
            self._paragraph.lines.extend(paragraph.lines)
            self._last = text
        return goes_on


def _kind(paragraph: Paragraph, text: str) -> str:
    """The same for (a) and (iv), or for 1.2 and 3.14, and empty outside lists."""
    if not (marker := _LISTED.match(text)):
        return paragraph.list_kind
    return re.sub(r"\d+", "1", re.sub(r"[a-zA-Z]+", "a", marker[0].strip()))

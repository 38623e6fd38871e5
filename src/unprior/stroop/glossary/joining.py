"""Joins a definition to the paragraphs in which it goes on, such as the items of its list."""

import re
from collections.abc import Iterable
from dataclasses import replace

from unprior.stroop.glossary.blocks import MARKER, Block, Paragraph
from unprior.stroop.glossary.clauses import MEANS, has_clause
from unprior.stroop.glossary.labels import is_emphasised
from unprior.stroop.glossary.markup import plain_text

_LISTED = re.compile(MARKER)
_OPENS_LIST = re.compile(rf"(?::|\b{MEANS})$")
_MID_SENTENCE = re.compile(r"(?:,|(?<!; )\b(?:and|or))$")


def joined(blocks: Iterable[Block]) -> list[Block]:
    result: list[Block] = []
    definition: _Definition | None = None
    for block in blocks:
        if not isinstance(block, Paragraph):
            result.append(block)
            definition = None
            continue
        text = plain_text("\n".join(block.lines))
        defines = has_clause(text)
        if not (definition and text and not defines and definition.takes(block, text)):
            result.append(paragraph := replace(block, lines=list(block.lines)))
            definition = _Definition(paragraph, text) if defines or is_emphasised(block) else None
    return result


class _Definition:
    def __init__(self, paragraph: Paragraph, text: str) -> None:
        self._paragraph, self._last = paragraph, text
        self._labelled = not has_clause(text)
        self._item_kind = ""
        self._items_are_sentences = False

    def takes(self, paragraph: Paragraph, text: str) -> bool:
        """Adds the paragraph's lines to the definition's, if it goes on there."""
        marker = _LISTED.match(text)
        kind = _kind(marker[0]) if marker else paragraph.list_kind
        if text.startswith("#") or (self._labelled and (is_emphasised(paragraph) or not kind)):
            return False
        ending = self._last[-40:]
        if _OPENS_LIST.search(ending):
            goes_on = True
            if not self._item_kind:
                self._item_kind, self._items_are_sentences = kind, text.endswith(".")
        elif kind and kind == self._item_kind:
            goes_on = self._items_are_sentences or not ending.endswith(".")
        elif self._labelled or ending.endswith("."):
            goes_on = False
        else:
            first_letter = text[marker.end() if marker else 0 :][:1]
            in_list = bool(self._item_kind) and text.startswith("(")
            is_last_item = ending.endswith((" and", " or")) and not marker
            goes_on = bool(
                first_letter.islower() or in_list or is_last_item or _MID_SENTENCE.search(ending)
            )
        if goes_on:
            self._paragraph.lines.extend(paragraph.lines)
            self._last = text
        return goes_on


def _kind(marker: str) -> str:
    """The same for (a) and (iv), or for 1.2 and 3.14."""
    return re.sub(r"\d+", "1", re.sub(r"[a-zA-Z]+", "a", marker.strip()))

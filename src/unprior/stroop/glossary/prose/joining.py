"""Joins a definition to the paragraphs in which it goes on, such as the items of its list."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise

from unprior.stroop.glossary.formats.blocks import MARKER, DocumentPart, Line, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.clauses import FIRST_CLAUSE, MEANS, OPENING, has_clause

_LISTED = re.compile(MARKER)
_OPENS_LIST = re.compile(rf"(?::|\b{MEANS})$")
_PROMISES_LIST = re.compile(r"\b(?:following|follows|below)\b[^.]*\.$")
_BREAK = re.compile(r"(?:[.;:]|; (?:and|or))$")
_AFTER_TERM = re.compile(r" ?[:\u2013\u2014(]| -| means| shall mean| has the|$")
_FIRST_ITEM_WITHIN = 10  # paragraphs
_FULL_LINE = 55  # characters
_MID_SENTENCE = re.compile(r"(?:,|(?<!; )\b(?:and|or|the|of|to|by|in|for|with|any|such|Section))$")


def joined(blocks: Iterable[DocumentPart]) -> list[DocumentPart]:
    result: list[DocumentPart] = []
    pieces: list[Paragraph] = []  # of the definition that may go on
    lines: list[Line] = []
    for block in chain.from_iterable(map(_parted, blocks)):
        if not isinstance(block, Paragraph):
            result.append(block)
            pieces = []
        elif pieces and block.text and not has_clause(block.text) and _goes_on(pieces, block):
            pieces.append(block)
            lines += block.lines
        else:
            lines = list(block.lines)
            result.append(replace(block, lines=lines))
            pieces = [block] if has_clause(block.text) or block.is_emphasised else []
    return result


def _parted(block: DocumentPart) -> Iterable[DocumentPart]:
    """Split a paragraph at each line that starts a list's item or a definition."""
    if not isinstance(block, Paragraph):
        return [block]
    pairs, wrapped = enumerate(pairwise(block.lines), start=1), block.may_be_wrapped
    return block.split(n for n, (above, line) in pairs if _starts(line, above.text, wrapped))


def _starts(line: Line, above: str, may_be_wrapped: bool) -> bool:
    text, after_break = tidy(line.text), bool(_BREAK.search(above[-5:]))
    if may_be_wrapped and (marker := _LISTED.match(text)):
        # A wrapped sentence can put "(12) months" at the start of a line.
        is_wrapped = text[marker.end()].islower() or _is_cut_off(above)
        return after_break or marker[0][0] in "-*+\u2022" or not is_wrapped
    if line.emphasis and (after_break or _AFTER_TERM.match(text.partition(line.emphasis)[2])):
        return True
    is_own_line = after_break or (len(above) < _FULL_LINE and above.rpartition(" ")[2].istitle())
    if line.emphasis.endswith(":") or (is_own_line and FIRST_CLAUSE.match(text)):
        return True
    may_start = not may_be_wrapped or len(above) < _FULL_LINE or after_break
    return bool(may_start and (opening := OPENING.match(text)) and not opening["doubtful"])


def _is_cut_off(line: str) -> bool:
    return len(line) >= _FULL_LINE and line[-1].islower()


def _goes_on(pieces: list[Paragraph], paragraph: Paragraph) -> bool:
    """Whether a paragraph continues the clause or the labelled line that these pieces hold."""
    head, last, ending = pieces[0], pieces[-1], pieces[-1].text[-100:]
    marker, is_clause = _LISTED.match(paragraph.text), has_clause(head.text)
    if paragraph.is_title or not (is_clause or (paragraph.kind and not paragraph.is_emphasised)):
        return False
    is_lower = is_clause and paragraph.text[marker.end() if marker else 0 :][:1].islower()
    first_item = next((each for each in pieces[1:_FIRST_ITEM_WITHIN] if each.kind), None)
    if _OPENS_LIST.search(ending):
        return True
    if first_item and paragraph.kind == first_item.kind:
        return first_item.text.endswith(".") or not ending.endswith(".")
    if ending.endswith("."):
        starts_list = not first_item and paragraph.kind not in ("", head.kind)
        return starts_list and bool(is_lower or _PROMISES_LIST.search(ending))
    in_list = first_item and paragraph.text.startswith("(")
    is_last_item = ending.endswith((" and", " or"))
    # Wrapped text may go on after a page's end.
    is_cut = paragraph.may_be_wrapped and paragraph.lines[1:] and _is_cut_off(last.lines[-1].text)
    is_unfinished = _MID_SENTENCE.search(ending) or (not marker and (is_last_item or is_cut))
    return is_clause and bool(is_lower or in_list or is_unfinished)

"""Entries written as a heading, such as `## Term`, with the definition below it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from unprior.inputs.docx import BOLD_LEVEL
from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import MARKER, DocumentPart, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.clauses import opens_with_definition
from unprior.stroop.glossary.prose.labels import has_label

_FIRST_LINE_LEVEL = BOLD_LEVEL + 1
_TERM = re.compile(rf"(?!{MARKER})[^\s:]+(?: [^\s:]+){{0,5}}(?<![.,;!?])")
_ANNOUNCES = re.compile(r"\b(?:glossary|definitions|defined terms|terminology)\b", re.IGNORECASE)


class DocumentSection(NamedTuple):
    found: Found
    paragraphs: list[int]
    """Where they are among the blocks, the heading first."""
    level: int
    is_announced: bool
    """Whether it lies under a heading such as "Glossary"."""
    is_likely: bool
    """Whether it has a short heading with no number, and then prose."""


def headed_entries(blocks: list[DocumentPart]) -> list[DocumentSection]:
    """The sections that may be entries: those of the level with the most likely ones."""
    sections = list(_sections(blocks))
    sections = [each for each in sections if each.is_announced] or sections
    counts = Counter(each.level for each in sections if each.is_likely)
    level = max(counts, key=lambda level: (counts[level], level), default=0)
    return [each for each in sections if each.level == level]


def _sections(blocks: list[DocumentPart]) -> Iterator[DocumentSection]:
    levels = [_level(block) if isinstance(block, Paragraph) else 0 for block in blocks]
    starts = [index for index, level in enumerate(levels) if level]
    if 2 * levels.count(_FIRST_LINE_LEVEL) < len(starts):
        starts = [index for index in starts if levels[index] != _FIRST_LINE_LEVEL]
    announced_at = 0
    for start, end in pairwise([*starts, len(blocks)]):
        paragraphs = {
            n: b for n, b in enumerate(blocks[start:end], start) if isinstance(b, Paragraph)
        }
        head, *body = paragraphs.values()
        level, title = levels[start], tidy(head.lines[0].text).removesuffix(":")
        body = [Paragraph(head.lines[1:]), *body] if head.lines[1:] else body
        announced_at = announced_at if level > announced_at else 0
        if _ANNOUNCES.search(title) and not announced_at:
            announced_at = level
        elif not (body and opens_with_definition(body[0].text)):
            found = Found(head.place, Entry(title, " ".join(each.text for each in body)))
            is_prose = len(paragraphs) == end - start and bool(body) and not has_label(body[0])
            is_likely = is_prose and not head.list_kind and _TERM.fullmatch(title) is not None
            yield DocumentSection(found, list(paragraphs), level, bool(announced_at), is_likely)


def _level(paragraph: Paragraph) -> int:
    first, *others = paragraph.lines
    if paragraph.level:
        return paragraph.level
    is_term = others and _TERM.fullmatch(first.text.strip().removesuffix(":"))
    return _FIRST_LINE_LEVEL if is_term and not opens_with_definition(paragraph.text) else 0

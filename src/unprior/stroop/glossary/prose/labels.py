"""Entries that only their layout marks: `**Term**: text`, `Term - text`, or `## Term` above."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from unprior.stroop.glossary.entries import LONGEST_NAME, Entry, Findings, Found, Skipped
from unprior.stroop.glossary.formats.blocks import BOLD_LEVEL, MARKER, DocumentPart, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.clauses import opens_with_definition

# A tab before nothing but a number belongs to a table of contents.
_SEPARATOR = r"(?: ?:\s| [-\u2013\u2014] |\u2014| = |\t(?![\s.]{0,200}\d+ *(?:\n|$)))"
_AFTER_EMPHASIS = re.compile(rf"(?P<qualifier> \([^()]{{1,80}}\))?(?:{_SEPARATOR}|\s*\n)")
_PLAIN = re.compile(
    rf"\s*+(?:{MARKER})*+(?P<term>(?![\d.]+\s)[^:\t#\n]{{1,60}}?){_SEPARATOR}(?P<definition>.+)",
    re.DOTALL,
)
_FIRST_LINE_LEVEL = BOLD_LEVEL + 1
_TERM = re.compile(rf"(?!{MARKER})[^\s:]+(?: [^\s:]+){{0,5}}(?<![.,;!?])")
_ANNOUNCES = re.compile(r"\b(?:glossary|definitions|defined terms|terminology)\b", re.IGNORECASE)


class DocumentSection(NamedTuple):
    found: Found
    paragraphs: list[int]
    """Where they are among the blocks, the heading first."""
    is_likely: bool
    """Whether it has a short heading with no number, and then prose."""


def labelled(paragraph: Paragraph) -> Findings:
    """An entry for each label, or the reason why there is none."""
    if term := paragraph.lines[0].emphasis:
        rest = "\n".join(line.text for line in paragraph.lines).partition(term)[2]
        if term.endswith(":") and rest:
            return [Found(paragraph.place, Entry(term[:-1], rest))]
        if label := _AFTER_EMPHASIS.match(rest):
            term += label["qualifier"] or ""
            return [Found(paragraph.place, Entry(term, rest[label.end() :]))]
    # A line goes on from the one above, unless it has a label and starts as the first does.
    texts = [line.text for line in paragraph.lines]
    indents = [len(text) - len(text.lstrip()) for text in texts]
    wrapped = (n for n, text in enumerate(texts) if text[:1].islower() and texts[0][:1].isupper())
    within = {*wrapped, *(n for n, indent in enumerate(indents) if indent > indents[0])}
    starts = {n for n, text in enumerate(texts) if _PLAIN.match(text)}
    return [*map(_plain, paragraph.split(starts - within if 0 in starts else starts))]


def _plain(piece: Paragraph) -> Found | Skipped:
    if label := _PLAIN.match(text := "\n".join(line.text for line in piece.lines)):
        return Found(piece.place, Entry(label["term"], label["definition"]))
    return Skipped(piece.place, text.strip()[:40], "the line is not of the form term: definition")


def headed_entries(blocks: list[DocumentPart]) -> tuple[bool, list[DocumentSection]]:
    """Return whether a heading such as "Glossary" announces entries, and the sections that may be
    entries: those of the level with the most likely ones."""
    levels = [_level(block) if isinstance(block, Paragraph) else 0 for block in blocks]
    starts = [index for index, level in enumerate(levels) if level]
    if 2 * levels.count(_FIRST_LINE_LEVEL) < len(starts):
        starts = [index for index in starts if levels[index] != _FIRST_LINE_LEVEL]
    groups: defaultdict[tuple[bool, int], list[DocumentSection]] = defaultdict(list)
    announced_at = 0
    for start, end in pairwise([*starts, len(blocks)]):
        own = {n: b for n, b in enumerate(blocks[start:end], start) if isinstance(b, Paragraph)}
        head, *body = own.values()
        level, title = levels[start], tidy(head.lines[0].text).removesuffix(":")
        body = [Paragraph(head.lines[1:]), *body] if head.lines[1:] else body
        announced_at = announced_at if level > announced_at else 0
        if _ANNOUNCES.search(title) and not announced_at:
            announced_at = level
        elif not (body and opens_with_definition(body[0].text)):
            found = Found(head.place, Entry(title, " ".join(each.text for each in body)))
            is_prose = len(own) == end - start and bool(body) and not _has_label(body[0])
            is_likely = is_prose and not head.list_kind and _TERM.fullmatch(title) is not None
            groups[announced_at > 0, level].append(DocumentSection(found, [*own], is_likely))
    likely = {key: sum(each.is_likely for each in group) for key, group in groups.items()}
    best = max(groups, key=lambda key: (key[0], likely[key], key[1]), default=(False, 0))
    return best[0], groups[best]


def _level(paragraph: Paragraph) -> int:
    first, *others = paragraph.lines
    is_term = others and _TERM.fullmatch(first.text.strip().removesuffix(":"))
    is_heading = bool(is_term) and not opens_with_definition(paragraph.text)
    return paragraph.level or _FIRST_LINE_LEVEL * is_heading


def _has_label(paragraph: Paragraph) -> bool:
    """Whether a paragraph starts with a label. It must be short: a sentence may hold a colon."""
    first = labelled(paragraph)[0]
    return isinstance(first, Found) and len(first.entry.term.split()) < LONGEST_NAME

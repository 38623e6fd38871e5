"""Entries written as `**Term**: definition` or `Term - definition`."""

import re

from unprior.stroop.glossary.entries import LONGEST_NAME, Entry, Found, Skipped
from unprior.stroop.glossary.formats.blocks import MARKER, Paragraph
from unprior.stroop.glossary.formats.markup import plain_text

_SEPARATOR = r"(?: ?:\s| [-\u2013\u2014] |\u2014| = |\t)"
_EMPHASIS = re.compile(rf"\s*(?:{MARKER})?(\*\*?|__?|`)(?=\S)")
_EMPHASISED = re.compile(
    rf"{_EMPHASIS.pattern}(?P<term>[^\n]{{1,120}}?)"
    rf"(?::\1|\1(?P<qualifier> \([^()]{{1,80}}\))?(?:{_SEPARATOR}|\n))(?P<definition>.+)",
    re.DOTALL,
)
_PLAIN = re.compile(
    rf"\s*(?:{MARKER})?(?P<term>[^:\t#\n]{{1,60}}?){_SEPARATOR}(?P<definition>.+)", re.DOTALL
)


def is_emphasised(paragraph: Paragraph) -> bool:
    return _EMPHASIS.match(paragraph.lines[0]) is not None


def has_label(paragraph: Paragraph) -> bool:
    """A short one: a sentence may hold a colon too."""
    first = labelled(paragraph)[0]
    return isinstance(first, Found) and len(first.entry.term.split()) < LONGEST_NAME


def labelled(paragraph: Paragraph) -> list[Found | Skipped]:
    """An entry for each label, or the reason why there is none."""
    if label := _EMPHASISED.match("\n".join(paragraph.lines)):
        term = label["term"] + (label["qualifier"] or "")
        return [_entry(paragraph.place, term, label["definition"])]
    reason = "the line is not of the form term: definition"
    return [
        _entry(paragraph.place, label["term"], label["definition"])
        if (label := _PLAIN.match(text))
        else Skipped(paragraph.place, text.strip()[:40], reason)
        for text in _unwrapped(paragraph.lines)
    ]


def _unwrapped(lines: list[str]) -> list[str]:
    """A line goes on from the one above, unless it has a label and starts as the first does."""
    first, groups = lines[0], [lines[:1]]
    has_label = _PLAIN.match(first)
    for line in lines[1:]:
        wrapped = _indent(line) > _indent(first) or (line[:1].islower() and first[:1].isupper())
        if _PLAIN.match(line) and not (wrapped and has_label):
            groups.append([])
        groups[-1].append(line)
    return ["\n".join(group) for group in groups]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _entry(place: str, term: str, definition: str) -> Found:
    return Found(place, Entry(plain_text(term), plain_text(definition)))

"""Entries written as `**Term**: definition` or `Term - definition`."""

import re

from unprior.stroop.glossary.entries import LONGEST_NAME, Entry, Found, Skipped
from unprior.stroop.glossary.formats.blocks import MARKER, Line, Paragraph

# A tab before nothing but a number belongs to a table of contents.
_SEPARATOR = r"(?: ?:\s| [-\u2013\u2014] |\u2014| = |\t(?![\s.]{0,200}\d+ *(?:\n|$)))"
_AFTER_EMPHASIS = re.compile(rf"(?P<qualifier> \([^()]{{1,80}}\))?(?:{_SEPARATOR}|\s*\n)")
_PLAIN = re.compile(
    rf"\s*+(?:{MARKER})*+(?P<term>(?![\d.]+\s)[^:\t#\n]{{1,60}}?){_SEPARATOR}(?P<definition>.+)",
    re.DOTALL,
)


def is_emphasised(paragraph: Paragraph) -> bool:
    return bool(paragraph.lines[0].emphasis)


def has_label(paragraph: Paragraph) -> bool:
    """Whether a paragraph starts with a label. It must be short: a sentence may hold a colon."""
    first = labelled(paragraph)[0]
    return isinstance(first, Found) and len(first.entry.term.split()) < LONGEST_NAME


def labelled(paragraph: Paragraph) -> list[Found | Skipped]:
    """An entry for each label, or the reason why there is none."""
    if term := paragraph.lines[0].emphasis:
        rest = "\n".join(line.text for line in paragraph.lines).partition(term)[2]
        if term.endswith(":") and rest:
            return [Found(paragraph.place, Entry(term[:-1], rest))]
        if label := _AFTER_EMPHASIS.match(rest):
            term += label["qualifier"] or ""
            return [Found(paragraph.place, Entry(term, rest[label.end() :]))]
    reason = "the line is not of the form term: definition"
    return [
        Found(place, Entry(label["term"], label["definition"]))
        if (label := _PLAIN.match(text))
        else Skipped(place, text.strip()[:40], reason)
        for place, text in _unwrapped(paragraph.lines)
    ]


def _unwrapped(lines: list[Line]) -> list[tuple[str, str]]:
    """A line goes on from the one above, unless it has a label and starts as the first does."""
    first, groups = lines[0].text, [(lines[0].place, [lines[0].text])]
    has_label = _PLAIN.match(first)
    for place, line, _ in lines[1:]:
        wrapped = _indent(line) > _indent(first) or (line[:1].islower() and first[:1].isupper())
        if _PLAIN.match(line) and not (wrapped and has_label):
            groups.append((place, []))
        groups[-1][1].append(line)
    return [(place, "\n".join(group)) for place, group in groups]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

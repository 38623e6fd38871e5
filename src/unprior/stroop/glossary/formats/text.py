"""Cuts plain text into paragraphs, without its page numbers and running heads."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import MOST_SYNONYMS, DocumentPart, Line, Paragraph
from unprior.stroop.glossary.formats.markup import visible

PAGE_LABEL = r"[ \t\f]*(?:- ?\d+ ?-|Page \d+(?: of \d+)?|<PAGE>[ \d]*)[ \t]*"
FEWEST_PAGES = 3  # before a lone number, or a line that recurs, counts as part of the page
_NUMBER = re.compile(r"(?:[A-Z]?\d{0,2}-)?\d{1,3}")
_RUNNING_HEAD = re.compile(r"(?!.*(?:[\"\u201c]| mean)).*[A-Z]\w.*[\w)]")  # and no definition
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_RULE = re.compile(r"[-=*_][-=*_ ]{2,}|(?:</?(?:TABLE|CAPTION|S|C|FN)>\s*)+")  # tags of SEC filings
_DEFINES = re.compile(r"\s{0,3}:\s+")
_SYNONYM = re.compile(r"\S+(?: \S+){0,3}(?<![.;:!?])")


def text_parts(lines: Iterable[tuple[str, str]]) -> list[DocumentPart]:
    """`lines` holds each line's place and text."""
    kept = _without_pages([Line(place, visible(text)) for place, text in lines])
    groups = [[*group] for filled, group in groupby(kept, lambda line: line.text != "") if filled]
    # Without blank lines, as word processors export text, each paragraph is one line.
    parts = (part for group in groups for part in _paragraphs(group, unwrapped=not groups[1:]))
    return with_definition_lists(parts)


def _without_pages(lines: Sequence[Line]) -> list[Line]:
    """Drop what stands between pages, and close the gap where a sentence goes on."""
    marks = _page_marks(lines)
    kept: list[Line] = []
    for is_gap, run in groupby(
        range(len(lines)), lambda n: n in marks or not lines[n].text.strip()
    ):
        group = [*run]
        if not is_gap:
            kept += [lines[n]._replace(text=lines[n].text.rstrip()) for n in group]
        elif not (kept and marks.intersection(group) and re.search(r"[a-z,]$", kept[-1].text)):
            kept.append(Line("", ""))
    return kept


def _page_marks(lines: Sequence[Line]) -> set[int]:
    """Find the lines that belong to the page: its number, and short lines that recur beside it."""
    texts = ["", *(line.text.strip() for line in lines), ""]
    marks = {n for n, line in enumerate(lines) if re.fullmatch(rf"{PAGE_LABEL}|\s*\f", line.text)}
    numbers = {n for n in range(len(lines)) if _NUMBER.fullmatch(texts[n + 1])}
    alone = {n for n in numbers if not (texts[n] or texts[n + 2])}
    marks |= alone if len(alone) >= FEWEST_PAGES else set()
    filled = [n for n in range(len(lines)) if texts[n + 1] or n in marks]

    def near_marks(reach: int) -> set[int]:
        around = (filled[max(0, at - reach) : at + reach + 1] for at in range(len(filled)))
        return {n for n, others in zip(filled, around, strict=True) if marks.intersection(others)}

    edges = {n for n in near_marks(2).union(filled[:1]) - marks if len(texts[n + 1]) < 80}
    shapes = {n: re.sub(r"\d+", "1", texts[n + 1]) for n in edges}
    counts = Counter(shapes.values())
    return (
        marks
        | (near_marks(1) & numbers)
        | {
            n
            for n, shape in shapes.items()
            if counts[shape] >= max(FEWEST_PAGES, len(marks) // 5)
            and _RUNNING_HEAD.fullmatch(shape)
        }
    )


def _paragraphs(group: list[Line], unwrapped: bool) -> Iterator[Paragraph]:
    """A rule under a title makes it a heading. Elsewhere it only underlines words."""
    if (
        group[1:]
        and _UNDERLINE.fullmatch(group[1].text)
        and not re.search('["\u201c]', group[0].text)
    ):
        yield Paragraph(group[:1], level=1 + group[1].text.startswith("-"))
        group = group[2:]
    lines = [line for line in group if not _RULE.fullmatch(line.text.strip())]
    starts = [
        n
        for n in range(1, len(lines) if unwrapped else 0)
        if lines[n - 1].text.endswith(".") and not lines[n].text.lstrip()[0].islower()
    ]
    yield from Paragraph(lines, may_be_wrapped=True).split(starts)


@dataclass
class _ListItem:
    terms: list[Line]
    lines: list[Line]

    def entries(self) -> list[Found]:
        texts = (line.text for line in self.lines)
        text = " ".join(
            each[mark.end() :] if (mark := _DEFINES.match(each)) else each for each in texts
        )
        return [Found(term.place, Entry(term.text, text)) for term in self.terms]


def with_definition_lists(parts: Iterable[DocumentPart]) -> list[DocumentPart]:
    """Turn a term, a line that starts with a colon, and any indented paragraphs into an entry."""
    result: list[DocumentPart | _ListItem] = []
    for part in parts:
        if not isinstance(part, Paragraph):
            result.append(part)
            continue
        for piece in part.split(
            n for n, line in enumerate(part.lines) if _DEFINES.match(line.text)
        ):
            last, start = result[-1] if result else None, piece.lines[0].text
            if _DEFINES.match(start) and isinstance(last, Paragraph):
                stacked = len(last.lines) <= MOST_SYNONYMS + 1 and all(
                    _SYNONYM.fullmatch(line.text) for line in last.lines[:-1]
                )
                result[-1:] = [] if stacked else [replace(last, lines=last.lines[:-1])]
                result.append(_ListItem(last.lines if stacked else last.lines[-1:], piece.lines))
            elif not isinstance(last, _ListItem) or not re.match(r"  |\t| ?:\s", start):
                result.append(piece)
            elif _DEFINES.match(start) and re.match(r"[^\s:]", last.lines[-1].text):
                result.append(_ListItem([last.lines.pop()], piece.lines))
            else:
                last.lines += piece.lines
    return [
        each
        for part in result
        for each in (part.entries() if isinstance(part, _ListItem) else [part])
    ]

"""Cuts plain text into paragraphs, without its page numbers and running heads."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats.blocks import MOST_TERMS, DocumentPart, Line, Paragraph
from unprior.stroop.glossary.formats.markup import visible

PAGE_LABEL = r"[ \t\f]*(?:- ?\d+ ?-|Page \d+(?: of \d+)?|<PAGE>[ \d]*)[ \t]*"
FEWEST_PAGES = 3  # before a lone number, or a line that recurs, counts as part of the page
_NUMBER = re.compile(r"(?:[A-Z]?\d{0,2}-)?\d{1,3}")
_HEAD = re.compile(r"(?!.{80}|.*(?:[\"\u201c]| mean)).*[A-Z]\w.*[\w)]")  # and no definition
_TITLE = re.compile(r"[^\"\u201c\n]*\n(?:={3,}|-{3,})")
_RULE = re.compile(r"[-=*_][-=*_ ]{2,}|(?:</?(?:TABLE|CAPTION|S|C|FN)>\s*)+")  # tags of SEC filings
_DEFINES = re.compile(r"^\s{0,3}:\s+")
_TERM = re.compile(r"[^\s:]")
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
    for gap, run in groupby(range(len(lines)), lambda n: n in marks or not lines[n].text.strip()):
        if not gap:
            kept += [lines[n]._replace(text=lines[n].text.rstrip()) for n in run]
        elif not (kept and marks.intersection(run) and re.search(r"[a-z,]$", kept[-1].text)):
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
    places = [at for at, n in enumerate(filled) if n in marks]
    beside = {n for at in places for n in filled[max(0, at - 1) : at + 2]}
    edges = {n for at in places for n in filled[max(0, at - 2) : at + 3]}.union(filled[:1])
    shapes = {n: re.sub(r"\d+", "1", texts[n + 1]) for n in edges - marks}
    counts, often = Counter(shapes.values()), max(FEWEST_PAGES, len(marks) // 5)
    heads = {n for n, text in shapes.items() if counts[text] >= often and _HEAD.fullmatch(text)}
    return marks | heads | (beside & numbers)


def _paragraphs(group: list[Line], unwrapped: bool) -> Iterator[Paragraph]:
    """A rule under a title makes it a heading. Elsewhere it only underlines words."""
    if _TITLE.fullmatch("\n".join(line.text for line in group[:2])):
        yield Paragraph(group[:1], level=1 + group[1].text.startswith("-"))
        group = group[2:]
    lines = [line for line in group if not _RULE.fullmatch(line.text.strip())]
    pairs = enumerate(pairwise(line.text.lstrip() for line in lines if unwrapped), start=1)
    starts = (n for n, (above, text) in pairs if above.endswith(".") and not text[0].islower())
    yield from Paragraph(lines, may_be_wrapped=True).split(starts)


def with_definition_lists(parts: Iterable[DocumentPart]) -> list[DocumentPart]:
    """Turn a term, a line that starts with a colon, and any indented paragraphs into an entry."""
    result: list[DocumentPart] = []
    terms: dict[int, list[Line]] = {}  # by their definition's place in the result
    for part in parts:
        if not isinstance(part, Paragraph):
            result.append(part)
            continue
        starts = (n for n, line in enumerate(part.lines) if _DEFINES.match(line.text))
        for piece in part.split(starts):
            above = result[-1].lines if result and isinstance(result[-1], Paragraph) else []
            in_list, start = len(result) - 1 in terms, piece.lines[0].text
            if _DEFINES.match(start) and above and (not in_list or _TERM.match(above[-1].text)):
                is_stack = not in_list and all(_SYNONYM.fullmatch(each.text) for each in above[:-1])
                count = len(above) if is_stack and len(above) <= MOST_TERMS else 1
                terms[len(result)], above[-count:] = above[-count:], []
            elif in_list and re.match(r"  |\t| ?:\s", start):
                above += piece.lines
                continue
            result.append(piece)
    return [each for n, part in enumerate(result) for each in _listed(part, terms.get(n))]


def _listed(part: DocumentPart, terms: list[Line] | None) -> list[DocumentPart]:
    if not isinstance(part, Paragraph) or not terms:
        return [] if isinstance(part, Paragraph) and not part.lines else [part]
    text = " ".join(_DEFINES.sub("", line.text) for line in part.lines)
    return [Found(term.place, Entry(term.text, text)) for term in terms]

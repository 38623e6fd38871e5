"""Cuts HTML into headings, paragraphs, tables and the entries of definition lists."""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice, takewhile

from lxml import etree

from unprior.stroop.glossary.entries import Entry, Found
from unprior.stroop.glossary.formats import blocks
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid, Line, Paragraph
from unprior.stroop.glossary.formats.markup import BLOCK_TAGS, Element, shown_tree, words_in
from unprior.stroop.glossary.tables import NAMED, TITLE_ROWS

LAST_COUNTED_LINE = 65535  # libxml2 counts no further
_ONLY_MARKER = re.compile(rf"\s*(?:{blocks.MARKER})?")
_EMPHASES = ("b", "strong", "i", "em", "dfn", "code")
_ROWS = "tr | (. | *)[td or th]"  # cells may lack their <tr>
_OUTSIDE_CELLS = "//table/*[not(self::tr or self::td or self::th or td or th)]"
_COUNT_PAIRS = "count(tr[*[2]])"
_OWNERS = {"dt": "dl", "dd": "dl", "caption": "table", "tr": "table", "td": "tr", "th": "tr"}

_Runs = list[tuple[str, str]]
"""A line's pieces of text, each with the tag that emphasises it, if any."""


def html_parts(text: str, source: str, may_be_wrapped: bool = False) -> Iterator[DocumentPart]:
    lines: list[tuple[str, _Runs]] = []
    depths: Counter[str] = Counter()
    block, place, lists = "", "", set[Element]()
    walk = etree.iterwalk(_mended(shown_tree(text, source)), events=("start", "end"))
    for event, element in walk:
        tag, starts = element.tag, event == "start"
        place = _place(element, source) if starts else place
        depths[tag] += 1 if starts else -1
        if tag in BLOCK_TAGS and not (block == "li" and starts and not lines):
            yield from _paragraph(lines, block, may_be_wrapped)
            lines, block = [], tag if starts else ""
        words = (element.text if starts else element.tail) or ""
        if starts and (tag == "dt" or (tag == "dd" and element.getparent() in lists)):
            lists.add(element.getparent())
            yield from (_entry(term, source) for term in element.iter("dt"))
            walk.skip_subtree()
        elif starts and tag == "table" and not _is_layout(element):
            yield Grid([(_place(row, source), _cells(row)) for row in element.xpath(_ROWS)])
            walk.skip_subtree()
        elif lines or words.strip():
            if not lines or (starts and tag == "br"):
                lines.append((place, []))
            emphasis = next(filter(depths.get, _EMPHASES), "")
            lines[-1][1].append((re.sub("[\n\xa0]", " ", words), emphasis))
    yield from _paragraph(lines, block, may_be_wrapped)


def _mended(root: Element) -> Element:
    """Put the parts of lists and tables directly in them, where an unclosed tag nested them.

    What a table holds outside its cells goes before it, as in a browser.
    """
    for part in [*root.iter(*_OWNERS)]:
        owner = next(part.iterancestors(_OWNERS[part.tag], "table"), root)
        if owner.tag == _OWNERS[part.tag]:
            owner.append(part)
    for stray in root.xpath(_OUTSIDE_CELLS):
        stray.getparent().addprevious(stray)
    return root


def _place(element: Element, source: str) -> str:
    line = element.sourceline or 1
    return f"{source}, line {line}" + " or later" * (line == LAST_COUNTED_LINE)


def _paragraph(lines: list[tuple[str, _Runs]], tag: str, wrapped: bool) -> Iterator[Paragraph]:
    """One line all in bold counts as a heading."""
    if filled := [line for place, runs in lines if (line := _line(place, runs)).text]:
        styles = {style for _, runs in lines for text, style in runs if text.strip(" :")}
        is_bold = len(filled) == 1 and styles <= {"b", "strong"}
        level = int(tag[1]) if re.fullmatch(r"h\d", tag) else blocks.BOLD_LEVEL * is_bold
        yield Paragraph(filled, "li" * (tag == "li"), level, wrapped)


def _line(place: str, runs: _Runs) -> Line:
    lead = [text for text, _ in takewhile(lambda run: not run[1], runs)]
    styled = takewhile(lambda run: run[1] or not run[0], runs[len(lead) :])
    emphasis = "".join(text for text, _ in styled) if _ONLY_MARKER.fullmatch("".join(lead)) else ""
    return Line(place, "".join(text for text, _ in runs).rstrip(), emphasis.strip())


def _entry(term: Element, source: str) -> Found:
    """Terms in a row share a definition. A list within it has entries of its own."""
    following = term.itersiblings("dt", "dd")
    definition = etree.Element("div")
    if first := next(([e] for e in islice(following, blocks.MOST_TERMS) if e.tag == "dd"), []):
        definition.extend(map(deepcopy, [*first, *takewhile(lambda e: e.tag == "dd", following)]))
    for each in definition:
        each.tail = None
    for inner in definition.xpath(".//dl[.//dt]"):
        inner.clear(keep_tail=True)
    name = words_in(term).removesuffix(":")
    return Found(_place(term, source), Entry(name, words_in(definition)))


def _cells(row: Element) -> list[str]:
    return [words_in(cell) for cell in row.iterchildren("td", "th")]


def _is_layout(table: Element) -> bool:
    """Whether a table only lays out the page: it holds a list or a table that is no definition."""
    if _has_header(table):
        return False
    pairs = table.xpath(_COUNT_PAIRS)
    if pairs < 2:
        return table.xpath("count(.//p) > 2 or .//dl or .//table or not(.//td | .//th)")
    return not all(_is_in_definition(each, pairs) for each in table.iterdescendants("dl", "table"))


def _is_in_definition(inner: Element, outer_pairs: int) -> bool:
    """A table is if it interrupts a sentence, or follows words and is no longer than the outer."""
    in_first_cell = not inner.xpath("ancestor::*[self::td or self::th][1]/preceding-sibling::*[1]")
    if inner.tag == "dl" or in_first_cell or _has_header(inner) or inner.xpath(".//table | .//dl"):
        return False
    follows_words = inner.xpath("boolean(preceding-sibling::node()[normalize-space()][1])")
    is_short = 0 < inner.xpath(_COUNT_PAIRS) <= outer_pairs
    return (inner.tail or "").lstrip()[:1].islower() or (follows_words and is_short)


def _has_header(table: Element) -> bool:
    return any(NAMED.is_header(_cells(row)) for row in table.xpath(_ROWS)[:TITLE_ROWS])

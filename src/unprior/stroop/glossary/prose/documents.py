"""Entries from a document: its definition lists, tables, clauses and labelled lines."""

import re
from collections.abc import Iterable

from unprior.inputs.tables.columns import row_of
from unprior.inputs.tables.row import Row
from unprior.stroop.glossary.entries import QUOTES, Found, Skipped
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.brackets import bracket_entries
from unprior.stroop.glossary.prose.clauses import (
    clause_entries,
    opens_with_definition,
    without_verb,
)
from unprior.stroop.glossary.prose.headings import headed_entries
from unprior.stroop.glossary.prose.joining import joined
from unprior.stroop.glossary.prose.labels import is_emphasised, labelled
from unprior.stroop.glossary.tables import NAMED, TITLE_ROWS, entry_in, unnamed_entries

_ANNOUNCES = re.compile(
    r"^[\d.\s]*(?:definitions|glossary|defined terms)(?: (?:and|of) \w+)?[.:]?$"
    r"|\bfollowing (?:definitions|meanings)\b[^.]{0,100}[.:]?$",
    re.IGNORECASE,
)
_NOUN_PHRASE = re.compile(r"(?:an?|any|the|one|all) ")
_NUMBERED = re.compile(r"\d")
_SOMETHING_ELSE = "it looks like a heading or a table of something else, beside the definitions"
_IN_CODE = "it is in a block of code"
_HEADING = "if this and like headings are terms, put them under a higher one named Glossary"

Findings = list[Found | Skipped]


def document_entries(parts: Iterable[DocumentPart], code: Iterable[DocumentPart] = ()) -> Findings:
    """Find the definitions. Those in `code` are examples, unless nothing else defines a term."""
    findings, fenced = _with_headings(joined(parts)), joined(code)
    if fenced and not _found(findings):
        return _with_headings(fenced) or findings
    examples = (each for block in fenced for each in _found(_sure(block)))
    return findings + [Skipped(each.place, each.entry.term[:40], _IN_CODE) for each in examples]


def _with_headings(blocks: list[DocumentPart]) -> Findings:
    """Headings are terms where they outnumber the other terms, and are announced or alone."""
    findings, sections = _entries(blocks), headed_entries(blocks)
    others = len({each.entry.term for each in _found(findings)})
    likely = [each.found for each in sections if each.is_likely]
    if len(likely) <= others:
        return findings
    if sections[0].is_announced or (not others and len(likely) > 1):
        heads = {each.paragraphs[0]: each.found for each in sections}
        bodies = {index for each in sections for index in each.paragraphs[1:]}
        return _entries([heads.get(n, block) for n, block in enumerate(blocks) if n not in bodies])
    return [*findings, Skipped(likely[0].place, likely[0].entry.term, _HEADING)]


def _entries(blocks: list[DocumentPart]) -> Findings:
    """In a contract, labelled lines and unnamed tables are mostly headings and price lists. They
    count only straight after a heading such as "Definitions", or where they are the document."""
    sure, unsure = [*map(_sure, blocks)], [*map(_unsure, blocks)]
    if any(_is_emphasised(block) and _found(_unsure(block)) for block in blocks):
        # Where terms stand out, a paragraph that starts otherwise is prose.
        unsure = [
            each if _stands_out(block) else [] for block, each in zip(blocks, unsure, strict=True)
        ]
    everywhere = _is_plain_glossary(blocks, sure, unsure)
    findings: Findings = []
    announced = False
    for block, surely, perhaps in zip(blocks, sure, unsure, strict=True):
        defines = _defines(block)
        labels = _found(perhaps)
        # A numbered "Payment: due in May" is the next clause; "Fee: the price" may be a definition.
        likely = [each for each in labels if _NOUN_PHRASE.match(each.entry.definition)]
        announced = announced and bool(defines or (likely if _is_numbered(block) else labels))
        if not defines and perhaps and (everywhere or announced):
            findings += perhaps if labels else _found(surely) or perhaps
        else:
            findings += surely
            if not _found(surely):
                findings += [
                    Skipped(each.place, each.entry.term[:40], _SOMETHING_ELSE)
                    for each in (labels if _stands_out(block) else likely)
                ]
        announced = announced or bool(_ANNOUNCES.search(_text(block)))
    return findings


def _is_plain_glossary(
    blocks: list[DocumentPart], sure: list[Findings], unsure: list[Findings]
) -> bool:
    """Most lines have labels; or some stand out, and nothing else defines anything."""
    labels = [
        (block, found) for block, each in zip(blocks, unsure, strict=True) for found in _found(each)
    ]
    if any(map(_found, sure)):
        unnumbered = sum(not _is_numbered(block) for block, _ in labels)
        is_most = 2 * unnumbered > sum(len(each) or 1 for each in unsure)
        return is_most and unnumbered > sum(len(_found(each)) for each in sure)
    stand_out = any(_stands_out(block) for block, _ in labels)
    return stand_out or 2 * len(labels) > sum(map(len, unsure))


def _sure(block: DocumentPart) -> Findings:
    if isinstance(block, Found):
        return [block]
    if isinstance(block, Paragraph):
        return _in_prose(block.text, block.place)
    if (start := _header_index(block)) is not None:
        (place, header), *rows = block.rows[start:]
        indices = NAMED.locate(header, place)
        return [
            without_verb(entry_in(row_of(place, cells, indices), tidy))
            for place, cells in rows
            if any(cells)
        ]
    if _defines(block):
        return _unnamed(block)
    clauses: Findings = [
        found for place, cells in block.rows for found in _in_prose(tidy(" ".join(cells)), place)
    ]
    place, header = block.rows[0]
    if clauses or len(header) == len(NAMED.required):
        return clauses
    return [
        Skipped(place, tidy(" ".join(header))[:40], "the table has no columns term and definition")
    ]


def _in_prose(text: str, place: str) -> Findings:
    return [*clause_entries(text, place), *bracket_entries(text, place)]


def _unsure(block: DocumentPart) -> Findings:
    if isinstance(block, Grid):
        return _unnamed(block)
    if isinstance(block, Paragraph) and not block.is_title:
        return labelled(block)
    return []


def _defines(block: DocumentPart) -> bool:
    """Whether its form alone shows that it is a definition, or a table of them."""
    if not isinstance(block, Grid):
        return isinstance(block, Found) or opens_with_definition(_text(block))
    rows = [tidy(" ".join(row.cells.values())) for row in _pairs(block)]
    like = sum(row.startswith(tuple(QUOTES)) or opens_with_definition(row) for row in rows)
    return _header_index(block) is not None or 2 * like >= len(rows) > 0


def _header_index(grid: Grid) -> int | None:
    return NAMED.header_index([cells for _, cells in grid.rows[:TITLE_ROWS]])


def _unnamed(grid: Grid) -> Findings:
    return list(unnamed_entries(rows, clean=tidy)) if (rows := _pairs(grid)) else []


def _pairs(grid: Grid) -> list[Row]:
    return [
        Row(place, dict(zip(NAMED.required, cells, strict=True)))
        for place, cells in grid.rows
        if len(cells) == len(NAMED.required) and any(cells)
    ]


def _text(block: DocumentPart) -> str:
    return block.text if isinstance(block, Paragraph) else ""


def _found(findings: Findings) -> list[Found]:
    return [each for each in findings if isinstance(each, Found)]


def _is_emphasised(block: DocumentPart) -> bool:
    return isinstance(block, Paragraph) and is_emphasised(block)


def _stands_out(block: DocumentPart) -> bool:
    return isinstance(block, Grid) or _is_emphasised(block)


def _is_numbered(block: DocumentPart) -> bool:
    return isinstance(block, Paragraph) and bool(block.list_kind or _NUMBERED.match(block.text))

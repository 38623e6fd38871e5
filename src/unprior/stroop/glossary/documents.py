"""Entries from a document: its definition lists, tables and clauses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from unprior.runs.table_row import Row
from unprior.runs.word_file import word_blocks
from unprior.stroop.glossary.blocks import MARKER, Block, Grid, Paragraph
from unprior.stroop.glossary.clauses import MEANS, clause_entries, opens_with_definition
from unprior.stroop.glossary.entries import Entry, Found, Skipped
from unprior.stroop.glossary.fields import NAMED, entry_in
from unprior.stroop.glossary.markup import plain_text
from unprior.stroop.glossary.tabular import unnamed_entries

_UNFINISHED = re.compile(rf"(?:[:;,]|\b(?:and|or|{MEANS}))$")
_LISTED = re.compile(MARKER)
_VERB = re.compile(rf"{MEANS}:? ?")
_SEPARATOR = r"(?: ?: | [-\u2013\u2014] |\u2014| = |\t)"
_BOLD_LABEL = re.compile(
    rf"\s*(?:{MARKER})?(\*\*|__)(?P<term>.{{1,120}}?)(?::\1|\1{_SEPARATOR})(?P<definition>.+)", re.S
)
_LABEL = re.compile(rf"\s*(?:{MARKER})?(?P<term>[^:\t#]{{1,60}}?){_SEPARATOR}(?P<definition>.+)")

Findings = list[Found | Skipped]


def document_entries(blocks: Iterable[Block]) -> Findings:
    """Labelled lines and unnamed tables count only where nothing surer is there: in a contract
    they are headings and price lists."""
    blocks = list(blocks)
    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    sure = [finding for block in _with_lists_joined(blocks) for finding in _sure(block)]
    grids = [block for block in blocks if isinstance(block, Grid)]
    unsure = [*(found for grid in grids for found in _unnamed(grid)), *_labelled(paragraphs)]
    places = {finding.place for finding in sure if isinstance(finding, Found)}
    if not places:
        return unsure or sure
    reason = "it looks like a heading or a table of something else, beside the definitions proper"
    return sure + [
        Skipped(finding.place, finding.entry.term[:40], reason)
        for finding in unsure
        if isinstance(finding, Found) and finding.place not in places
    ]


def word_document(data: bytes, path: Path) -> Iterator[Block]:
    paragraphs = tables = 0
    for block in word_blocks(data, path):
        if isinstance(block, str):
            paragraphs += 1
            if block.strip():
                yield Paragraph(f"{path}, paragraph {paragraphs}", [block])
        elif block:
            tables += 1
            yield Grid(
                [(f"{path}, table {tables}, row {n}", row) for n, row in enumerate(block, 1)]
            )


def _with_lists_joined(blocks: list[Block]) -> Iterator[Block]:
    """A definition that ends in a colon or a semicolon goes on in the paragraphs after it."""
    open_lines: list[str] = []
    last = ""
    joined: list[Block] = []
    for block in blocks:
        text = plain_text("\n".join(block.lines)) if isinstance(block, Paragraph) else ""
        defines = opens_with_definition(text)
        goes_on = _UNFINISHED.search(last[-40:]) and (
            _LISTED.match(text) or not last.endswith(";") or text[:1].islower()
        )
        if text and open_lines and goes_on and not defines:
            open_lines.append(text)
        else:
            lines = [text]
            joined.append(replace(block, lines=lines) if isinstance(block, Paragraph) else block)
            open_lines = lines if defines else []
        last = text
    return iter(joined)


def _sure(block: Block) -> Findings:
    if isinstance(block, Found):
        return [block]
    if isinstance(block, Paragraph):
        return [*clause_entries(" ".join(block.lines), block.place)]
    (place, cells), *rows = block.rows
    if NAMED.is_header(header := [*map(plain_text, cells)]):
        indices = NAMED.locate(header, place)
        return [
            _without_verb(entry_in(NAMED.row(place, cells, indices)))
            for place, cells in rows
            if any(cells)
        ]
    clauses: Findings = [
        found
        for place, cells in block.rows
        for found in clause_entries(plain_text(" ".join(cells)), place)
    ]
    if clauses or len(header) == len(NAMED.required):
        return clauses
    return [Skipped(place, " ".join(header)[:40], "the table has no columns term and definition")]


def _without_verb(found: Found) -> Found:
    verb = _VERB.match(definition := found.entry.definition)
    return replace(
        found, entry=replace(found.entry, definition=definition[verb.end() if verb else 0 :])
    )


def _unnamed(grid: Grid) -> Iterable[Found | Skipped]:
    rows = [
        Row(place, dict(zip(NAMED.required, cells, strict=True)))
        for place, cells in grid.rows
        if len(cells) == len(NAMED.required) and any(cells)
    ]
    return unnamed_entries(rows) if rows else ()


def _labelled(paragraphs: list[Paragraph]) -> Findings:
    """`**Term**: ...` anywhere; a bare `Term: ...` only where most lines are like that."""
    labels = [(each.place, _BOLD_LABEL.match("\n".join(each.lines))) for each in paragraphs]
    if any(label for _, label in labels):
        return [_entry(place, label) for place, label in labels if label]
    lines = [(each.place, line) for each in paragraphs for line in each.lines]
    found: Findings = [
        _entry(place, label)
        if (label := _LABEL.match(line))
        else Skipped(place, line.strip()[:40], "the line is not of the form term: definition")
        for place, line in lines
        if not line.startswith("#")
    ]
    return found if 2 * sum(isinstance(each, Found) for each in found) > len(found) else []


def _entry(place: str, label: re.Match[str]) -> Found:
    return Found(place, Entry(plain_text(label["term"]), plain_text(label["definition"])))

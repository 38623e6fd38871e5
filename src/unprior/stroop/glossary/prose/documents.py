"""Entries from a document: its definition lists, tables, clauses and labelled lines."""

import re
from dataclasses import dataclass, field

from unprior.inputs.tables.columns import row_of
from unprior.stroop.glossary.entries import QUOTES, Findings, Found, Skipped
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid, Paragraph
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.prose.brackets import bracket_entries
from unprior.stroop.glossary.prose.clauses import (
    clause_entries,
    opens_with_definition,
    without_verb,
)
from unprior.stroop.glossary.prose.joining import joined
from unprior.stroop.glossary.prose.labels import headed_entries, labelled
from unprior.stroop.glossary.tables import NAMED, TITLE_ROWS, entry_in, pair_row, unnamed_entries

_ANNOUNCES = re.compile(
    r"^[\d.\s]*(?:definitions|glossary|defined terms)(?: (?:and|of) \w+)?[.:]?$"
    r"|\bfollowing (?:definitions|meanings)\b[^.]{0,100}[.:]?$",
    re.IGNORECASE,
)
_NOUN_PHRASE = re.compile(r"(?:an?|any|the|one|all) ")
_SOMETHING_ELSE = "it looks like a heading or a table of something else, beside the definitions"
_NO_COLUMNS = "the table has no columns term and definition"
_IN_CODE = "it is in a block of code"
_HEADING = "if this and like headings are terms, put them under a higher one named Glossary"


@dataclass
class _Passage:
    """A paragraph, a table or a list's entry, read in two ways."""

    sure: Findings
    """Its clauses and brackets, or the rows under its header."""
    unsure: Findings = field(default_factory=list)
    """Its lines or rows, as terms with definitions."""
    defines: bool = True
    """Whether its form alone shows that it is a definition, or a table of them."""
    stands_out: bool = False
    is_numbered: bool = False
    text: str = ""


def document_entries(prose: list[DocumentPart], code: list[DocumentPart]) -> Findings:
    """Find the definitions. Those in `code` are examples, unless nothing else defines a term."""
    findings, fenced = _with_headings(joined(prose)), joined(code)
    if fenced and not _found(findings):
        return _with_headings(fenced) or findings
    examples = [each for block in fenced for each in _found(_passage(block).sure)]
    return findings + _listed(examples, _IN_CODE)


def _with_headings(blocks: list[DocumentPart]) -> Findings:
    """Headings are terms where they outnumber the other terms, and are announced or alone."""
    findings, (is_announced, sections) = _entries(blocks), headed_entries(blocks)
    others = len({each.entry.term for each in _found(findings)})
    likely = [each.found for each in sections if each.is_likely]
    if len(likely) <= others:
        return findings
    if not is_announced and (others or len(likely) == 1):
        return findings + _listed(likely[:1], _HEADING)
    heads = {each.paragraphs[0]: each.found for each in sections}
    bodies = {index for each in sections for index in each.paragraphs[1:]}
    return _entries([heads.get(n, block) for n, block in enumerate(blocks) if n not in bodies])


def _entries(blocks: list[DocumentPart]) -> Findings:
    """In a contract, labelled lines and unnamed tables are mostly headings and price lists. They
    count only straight after a heading such as "Definitions", or where they are the document."""
    passages = [*map(_passage, blocks)]
    if any(each.text and each.stands_out and _found(each.unsure) for each in passages):
        for each in passages:  # where terms stand out, a paragraph that starts otherwise is prose
            each.unsure = each.unsure if each.stands_out else []
    everywhere, announced = _is_plain_glossary(passages), False
    findings: Findings = []
    for each in passages:
        labels = _found(each.unsure)
        # A numbered "Payment: due in May" is the next clause; "Fee: the price" may be a definition.
        likely = [label for label in labels if _NOUN_PHRASE.match(label.entry.definition)]
        announced = announced and bool(each.defines or (likely if each.is_numbered else labels))
        if not each.defines and each.unsure and (everywhere or announced):
            findings += each.unsure if labels else _found(each.sure) or each.unsure
        else:
            doubtful = [] if _found(each.sure) else labels if each.stands_out else likely
            findings += each.sure + _listed(doubtful, _SOMETHING_ELSE)
        announced = announced or bool(_ANNOUNCES.search(each.text))
    return findings


def _is_plain_glossary(passages: list[_Passage]) -> bool:
    """Most lines have labels; or some stand out, and nothing else defines anything."""
    labelled = [each for each in passages for _ in _found(each.unsure)]
    if sure := sum(len(_found(each.sure)) for each in passages):
        unnumbered = sum(not each.is_numbered for each in labelled)
        return unnumbered > max(sure, sum(len(each.unsure) or 1 for each in passages) / 2)
    stand_out = any(each.stands_out for each in labelled)
    return stand_out or 2 * len(labelled) > sum(len(each.unsure) for each in passages)


def _passage(block: DocumentPart) -> _Passage:
    if not isinstance(block, Paragraph):
        return _table(block) if isinstance(block, Grid) else _Passage([block])
    text, unsure = block.text, [] if block.is_title else labelled(block)
    sure, defines = _in_prose(text, block.place), opens_with_definition(text)
    is_numbered = bool(block.list_kind) or text[:1].isdecimal()
    return _Passage(sure, unsure, defines, block.is_emphasised, is_numbered, text)


def _table(grid: Grid) -> _Passage:
    rows = [(place, cells) for place, cells in grid.rows if any(cells)]
    pairs = [pair_row(place, *cells) for place, cells in rows if len(cells) == 2]
    unnamed = unnamed_entries(pairs, tidy) if pairs else []
    if (start := NAMED.header_index([cells for _, cells in rows[:TITLE_ROWS]])) is not None:
        indices = NAMED.locate(rows[start][1], rows[start][0])
        named = [entry_in(row_of(*row, indices), tidy) for row in rows[start + 1 :]]
        return _Passage([*map(without_verb, named)], unnamed, stands_out=True)
    texts = [tidy(" ".join(row.cells.values())) for row in pairs]
    like = sum(text.startswith(tuple(QUOTES)) or opens_with_definition(text) for text in texts)
    if 2 * like >= len(pairs) > 0:
        return _Passage(unnamed, unnamed, stands_out=True)
    clauses = [each for place, cells in rows for each in _in_prose(tidy(" ".join(cells)), place)]
    if rows and not clauses and len(rows[0][1]) != 2:
        clauses = [Skipped(rows[0][0], tidy(" ".join(rows[0][1]))[:40], _NO_COLUMNS)]
    return _Passage(clauses, unnamed, defines=False, stands_out=True)


def _in_prose(text: str, place: str) -> Findings:
    return [*clause_entries(text, place), *bracket_entries(text, place)]


def _found(findings: Findings) -> list[Found]:
    return [each for each in findings if isinstance(each, Found)]


def _listed(unread: list[Found], reason: str) -> Findings:
    return [Skipped(each.place, each.entry.term[:40], reason) for each in unread]

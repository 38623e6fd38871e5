"""Tells a table that was saved as text from a document that is laid out with tabs."""

import re

from unprior.stroop.glossary.clauses import opens_with_definition
from unprior.stroop.glossary.parts import MARKER

# As a spreadsheet saves its cells as text: a quotation mark only ever encloses a whole cell.
_CELL = r'(?:"(?:[^"]|"")*+"|[^\t\n"]*+)'
_CELLS = re.compile(rf"(?:{_CELL}(?:\t{_CELL})++(?:\n++|\Z))++")
# A title or a section's name, and not a label, a sentence or the rest of a wrapped line.
_HEADING = re.compile(r'(?![\sa-z])(?:(?! [-\u2013=] )[^\t:"\u201c\u2014]){1,80}(?<!\.)')
_NO_TERM = re.compile(rf"{MARKER}|[^\t]*: *\t")
_GAP = re.compile(r"\t++(?=.)")


def is_tabbed(text: str) -> bool:
    if '"' in text and _CELLS.fullmatch(text):
        return True
    lines = [line for line in text.split("\n") if line.strip()]
    rows = [line.lstrip() for line in lines if not _HEADING.fullmatch(line)]
    if 2 * len(rows) < len(lines) or not all("\t" in row for row in rows) or _is_aligned(rows):
        return False
    is_list = 2 * sum(bool(_NO_TERM.match(row)) for row in rows) >= len(rows)
    cells = (cell.strip() for line in lines for cell in line.split("\t"))
    return not (is_list or any(map(opens_with_definition, cells)))


def _is_aligned(rows: list[str]) -> bool:
    """Two columns, with as many tabs between them as it takes to line them up."""
    gaps = [_GAP.findall(row.rstrip()) for row in rows]
    return all(len(each) < 2 for each in gaps) and len({each[0] for each in gaps if each}) > 1

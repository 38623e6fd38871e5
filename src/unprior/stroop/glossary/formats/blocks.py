"""The paragraphs and tables that a document of any format is cut into. They hold no markup."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from unprior.inputs.docx import BOLD_LEVEL
from unprior.stroop.glossary.entries import Found
from unprior.stroop.glossary.formats.markup import StyledText, tidy

MOST_SYNONYMS = 5
MARKER = (
    r"(?:[-*+\u2022\u25aa\u25cf\u25e6\xb7\uf0b7]"  # the last is Word's bullet, copied as text
    r"|\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\([a-zA-Z0-9]{1,4}\)|[a-z][.)])\s+"
)
_ONLY_MARKER = re.compile(rf"\s*(?:{MARKER})?")


class Line(NamedTuple):
    place: str
    text: str
    emphasis: str = ""
    """The words in bold, italics or code that it starts with, after any list marker."""


@dataclass(frozen=True)
class Paragraph:
    lines: list[Line]
    list_kind: str = ""
    """Shared by the items of one list in Word or HTML, whose numbers are not in the text."""
    level: int = 0
    """A heading's level, from 1."""
    may_be_wrapped: bool = False
    """Whether a line may end only because it was full."""

    @property
    def place(self) -> str:
        return self.lines[0].place

    @cached_property
    def text(self) -> str:
        return tidy(" ".join(line.text for line in self.lines))

    @property
    def is_title(self) -> bool:
        """Whether it is a heading, and not a clause that Word numbers through a heading style."""
        return 0 < self.level < BOLD_LEVEL and not re.search(r"(?:[.,;]| and| or)$", self.text)

    def split(self, starts: Iterable[int]) -> Iterator["Paragraph"]:
        """Cut it before each of these lines."""
        for start, end in pairwise(sorted({0, *starts, len(self.lines)})):
            yield replace(self, lines=self.lines[start:end])


@dataclass(frozen=True)
class Grid:
    rows: list[tuple[str, list[str]]]
    """Each row's place and cells."""


DocumentPart = Paragraph | Grid | Found


def styled_paragraph(
    lines: Sequence[tuple[str, Sequence[StyledText]]], list_kind: str, level: int, wrapped: bool
) -> Paragraph:
    """Build a paragraph from each line's place and runs. One all in bold counts as a heading."""
    is_bold = all(run.style == "bold" for _, runs in lines for run in runs if run.text.strip(" :"))
    built = [
        Line(place, "".join(run.text for run in runs), _emphasis(runs)) for place, runs in lines
    ]
    return Paragraph(built, list_kind, level or BOLD_LEVEL * (is_bold and not built[1:]), wrapped)


def _emphasis(runs: Sequence[StyledText]) -> str:
    lead = [run.text for run in takewhile(lambda run: not run.style, runs)]
    styled = takewhile(lambda run: run.style or not run.text, runs[len(lead) :])
    words = "".join(run.text for run in styled)
    return words.strip() if _ONLY_MARKER.fullmatch("".join(lead)) else ""

"""The paragraphs and tables that a document of any format is cut into. They hold no markup."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from unprior.stroop.glossary.entries import Found
from unprior.stroop.glossary.formats.markup import tidy

MOST_TERMS = 6  # that share one definition in a list
BOLD_LEVEL = 10  # of a paragraph all in bold, which may be a heading
MARKER = (
    r"(?:[-*+\u2022\u25aa\u25cf\u25e6\xb7\uf0b7]"  # the last is Word's bullet, copied as text
    r"|\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\([a-zA-Z0-9]{1,4}\)|[a-z][.)])\s+"
)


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
    def is_emphasised(self) -> bool:
        return bool(self.lines[0].emphasis)

    @cached_property
    def kind(self) -> str:
        """The same for (a) and (iv), or for 1.2 and 3.14, and empty outside lists."""
        if not (marker := re.match(MARKER, self.text)):
            return self.list_kind
        return re.sub(r"\d+", "1", re.sub(r"[a-zA-Z]+", "a", marker[0].strip()))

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

"""What a document is made of, whatever its format."""

from dataclasses import dataclass
from functools import cached_property

from unprior.stroop.glossary.entries import Found
from unprior.stroop.glossary.formats.markup import plain_text

MOST_SYNONYMS = 5
MARKER = (
    r"(?:[-*+\u2022\u25aa\u25cf\u25e6\xb7\uf0b7]"  # the last is Word's bullet, copied as text
    r"|\d{1,3}(?:\.\d{1,3})+\.?|\d{1,3}[.)]|\([a-zA-Z0-9]{1,4}\)|[a-z][.)])\s+"
)


@dataclass(frozen=True)
class Paragraph:
    place: str
    lines: list[str]
    """With their markup."""
    list_kind: str = ""
    """Shared by the items of one list in Word or HTML, whose numbers are not in the text."""
    level: int = 0
    """A heading's level, from 1."""
    may_be_wrapped: bool = False
    """Whether a line may end only because it was full."""

    @cached_property
    def text(self) -> str:
        return plain_text("\n".join(self.lines))


@dataclass(frozen=True)
class Grid:
    rows: list[tuple[str, list[str]]]
    """Each row's place and cells."""

    @property
    def place(self) -> str:
        return self.rows[0][0]


DocumentPart = Paragraph | Grid | Found

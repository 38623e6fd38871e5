"""A fact that a definition states about its term."""

from dataclasses import dataclass
from typing import Literal

OPENING_WORDS = 12  # of a definition: what they name belongs to the term itself
NAME = r"[A-Z][\w&'\u2019-]*(?:(?: of| of the| &)? [A-Z][\w&'\u2019-]*)*"
"""A pattern for a run of capitalised words."""

Kind = Literal[
    "party", "abbreviation", "body", "actor", "currency", "seat", "place", "reference",
    "length", "value", "date", "month", "months", "year", "threshold", "detail",
    "exclusion", "inclusion", "choice", "ratio", "part",
]  # fmt: skip
EXACT = frozenset(
    {"party", "currency", "seat", "place", "length", "value", "date", "month", "months", "year"}
    | {"threshold", "ratio"}
)
"""The kinds that settle what the term is, so that it has no usual cases to ask about."""


@dataclass(frozen=True)
class Fact:
    kind: Kind
    noun: str
    """What the values are, such as "percentage" or "state". For an actor, what it does."""
    values: tuple[str, ...]
    """Any of them is a right answer."""
    aliases: tuple[str, ...] = ()
    """Other right answers, such as a name's first word."""
    unit: str = ""
    """What a count is of, in the plural, or what a ratio is divided by."""
    is_minimum: bool = True
    """For a threshold, whether it is the greater numbers that qualify."""
    rival: str = ""
    """A value that the definition rules out, where its own words suggest one."""


def is_in_opening(text: str, place: int) -> bool:
    return len(text[:place].split()) < OPENING_WORDS

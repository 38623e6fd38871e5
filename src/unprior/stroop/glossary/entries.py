"""A glossary's entries, and the rules for what a reader finds twice or finds incomplete."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum

from unprior.errors import UsageError
from unprior.stroop.glossary.formats.markup import tidy

MAX_TERM_LENGTH = 120
LONGEST_NAME = 4  # words; more read like a definition
QUOTES = "\"'\u201c\u201d\u2018\u2019\u201e\xab\xbb"
_QUALIFIER = re.compile(r"(?<=\S) \([^()]*\)$|(?<=\w)\(e?s\)$")
_POINTER = re.compile(
    r"see\b|as (?:defined|set (?:out|forth)) (?:in|above|below)|the (?:\w+ )?meaning(?:s|\(s\))? "
    r"(?:given|set|ascribed|assigned|attributed|specified|provided|stated|defined|in|as|that)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    term: str
    definition: str
    targets: tuple[str, ...] = ()
    """The user's own words for the defined meaning; otherwise the audit derives them."""
    distractors: tuple[str, ...] = ()
    """The same for the usual meaning."""

    @property
    def name(self) -> str:
        """The term as a sentence would use it: `merge`, for `merge (Git)` or `merge(s)`."""
        return _QUALIFIER.sub("", self.term)

    @property
    def points_elsewhere(self) -> bool:
        """Whether the definition is only a pointer, such as "the meaning given in Section 4"."""
        return _POINTER.match(self.definition) is not None


class Standing(IntEnum):
    """Of two definitions of a term, the one with the higher standing counts."""

    POINTER = 0
    ASIDE = 1  # holds within another definition, or may be an ordinary sentence
    BRACKET = 2
    PROPER = 3


@dataclass(frozen=True)
class Found:
    """An entry as a reader met it."""

    place: str
    entry: Entry
    standing: Standing = Standing.PROPER


@dataclass(frozen=True)
class Skipped:
    place: str
    term: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place} ({self.term!r}): {self.reason}"


Findings = list[Found | Skipped]


@dataclass(frozen=True)
class Glossary:
    entries: tuple[Entry, ...]
    skipped: tuple[Skipped, ...] = field(default=(), compare=False)


def collect(findings: Iterable[Found | Skipped], source: str) -> Glossary:
    """One entry for each term, in the order of their first appearance."""
    kept: dict[str, Found] = {}
    skipped: list[Skipped] = []
    for finding in findings:
        found = _checked(finding) if isinstance(finding, Found) else finding
        if isinstance(found, Skipped):
            skipped.append(found)
        elif (key := found.entry.term.casefold()) in kept:
            kept[key], dropped = _choose(kept[key], found)
            skipped.append(dropped)
        else:
            kept[key] = found
    if not kept:
        detail = f" ({skipped[0].place}: {skipped[0].reason})" if skipped else ""
        raise UsageError(
            f"{source} has no definitions{detail}; give a table with the columns term and "
            'definition, a mapping from terms to definitions, or clauses such as "Fee" means ...'
        )
    return Glossary(tuple(found.entry for found in kept.values()), tuple(skipped))


def _checked(found: Found) -> Found | Skipped:
    term, definition = tidy(found.entry.term), tidy(found.entry.definition)
    if len(term) > 2 and term[0] in QUOTES and term[-1] in QUOTES:
        term = term[1:-1].strip()
    if not term:
        return Skipped(found.place, "", "it has no term")
    if len(term) > MAX_TERM_LENGTH:
        return Skipped(found.place, term[:40], f"its term is over {MAX_TERM_LENGTH} characters")
    if not re.search(r"\w", definition):
        return Skipped(found.place, term, "it has no definition")
    return replace(found, entry=replace(found.entry, term=term, definition=definition))


def _choose(first: Found, second: Found) -> tuple[Found, Skipped]:
    """Return the definition that governs, and the other. Of equals the first governs."""
    winner, loser = sorted([first, second], key=_authority, reverse=True)
    reason = f"it reads {loser.entry.definition[:60]!r}, but the definition that governs is at"
    if len({each.entry.definition.casefold().rstrip(".;") for each in (first, second)}) == 1:
        reason = "it repeats the entry at"
    return winner, Skipped(loser.place, loser.entry.term, f"{reason} {winner.place}")


def _authority(found: Found) -> Standing:
    return Standing.POINTER if found.entry.points_elsewhere else found.standing

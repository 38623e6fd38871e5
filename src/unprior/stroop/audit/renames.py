"""New names for the terms at risk: the most telling that is measured to help and is free."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, dropwhile, takewhile

from unprior.runs.folder import Record
from unprior.stroop.audit.findings import FLAG_FROM, Finding, Rename
from unprior.stroop.audit.margins import Naming, gain, is_steady
from unprior.stroop.audit.prompts import cased_like, neutrals_for, tested_part
from unprior.stroop.audit.words import WORD, is_content, resembles
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.mentions import TermKey, key_of

TRIES = 4
NAME_WORDS = 3

Measure = Callable[[Mapping[str, Naming]], list[Record]]


def with_renames(findings: Sequence[Finding], measure: Measure) -> list[Finding]:
    """Return the findings with a new name for each term at risk.

    A name that helps too little, or not surely, stands only if no later one does better.
    """
    names = Names([finding.entry for finding in findings])
    waiting = [(each, names.free_for(each.entry)) for each in findings if each.flagged]
    best: dict[str, Rename] = {}
    for _ in range(TRIES):
        tried = [Naming.throughout(each.entry, next(free)) for each, free in waiting]
        rows = measure({f"{each.entry.term} -> {each.names[0]}": each for each in tried})
        for (finding, _), naming, row in zip(waiting, tried, rows, strict=True):
            rename = Rename(naming.names[0], gain(finding.margins, row["margins"]))
            rival = best.get(finding.entry.term)
            helps = rename.gain.mean > 0 and is_steady(finding.margins, row["margins"])
            if helps and (not rival or rename.gain.low > rival.gain.low):
                best[finding.entry.term] = rename
        waiting = [pair for pair in waiting if not _mended(pair[0], best.get(pair[0].entry.term))]
    return [replace(each, rename=best.get(each.entry.term)) for each in findings]


def _mended(finding: Finding, rename: Rename | None) -> bool:
    if rename is None:
        return False
    return rename.gain.low > 0 and finding.interference.mean - rename.gain.mean < FLAG_FROM


class Names:
    """Hands out names that no term or other new name equals, holds or lies within, and that no
    other entry's definition uses."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._whole: set[TermKey] = set()
        self._parts: set[TermKey] = set()
        self._in_definitions = Counter(run for each in entries for run in _runs(each.definition))
        self._numbers = count(1)
        for entry in entries:
            self._take(entry.name)

    def free_for(self, entry: Entry) -> Iterator[str]:
        own = _runs(entry.definition)
        for name in (cased_like(entry.name, each) for each in _telling_names(entry)):
            key = key_of(name)
            used_elsewhere = self._in_definitions[key] > (key in own)
            if not (used_elsewhere or key in self._parts or _runs(name) & self._whole):
                yield self._take(name)
        for number in self._numbers:
            key = key_of(name := f"D{number}")
            if not (self._in_definitions[key] or key in self._parts):
                yield self._take(name)

    def _take(self, name: str) -> str:
        self._whole.add(key_of(name))
        self._parts.update(_runs(name))
        return name


def _runs(text: str) -> set[TermKey]:
    """Each run of words that is short enough to be a new name."""
    words = key_of(text)
    lengths = range(1, NAME_WORDS + 1)
    return {words[start : start + length] for start in range(len(words)) for length in lengths}


def _telling_names(entry: Entry) -> Iterator[str]:
    """From "the monthly fee that ..." comes "monthly fee"; from "a truck that delivers fuel",
    "fuel truck". After those, a target beside a neutral word."""
    head = _opening_phrase(entry)
    targets = [word for word in entry.targets if WORD.fullmatch(word) and is_content(word)]
    if len(head) > 1:
        yield " ".join(head)
    if head:
        nouns = (word for word in targets if _may_qualify(word, entry.definition))
        yield from (f"{word} {head[-1]}" for word in nouns if not resembles(word, head))
    subjects = list(dict.fromkeys([*head[-1:], *targets]))
    for neutral in neutrals_for(entry)[:2]:
        yield from (f"{word} {neutral.lower()}" for word in subjects[:2])


def _opening_phrase(entry: Entry) -> list[str]:
    own = WORD.findall(entry.name)

    def belongs(piece: str) -> bool:
        return bool(WORD.match(piece)) and is_content(piece) and not resembles(piece, own)

    text = re.sub(r"\([^()]*\)", "", tested_part(entry))
    pieces = dropwhile(lambda piece: not belongs(piece), re.findall(r"[\w-]+|\S", text))
    phrase = list(takewhile(belongs, pieces))
    # A participle after the noun starts a clause: "a change made by", "data stored in".
    phrase = phrase[:1] + list(takewhile(lambda word: not _is_participle(word), phrase[1:]))
    return phrase[-2:]


def _may_qualify(word: str, definition: str) -> bool:
    """Plurals and verbs make poor first words of a name."""
    follows_subject = re.search(rf"\b(?:who|that|which|to|is|are) {re.escape(word)}\b", definition)
    return not (follows_subject or _is_participle(word) or re.search("[^s]s$", word))


def _is_participle(word: str) -> bool:
    return word.endswith(("ed", "ing")) or word in ("made", "paid", "held", "kept", "sent", "given")

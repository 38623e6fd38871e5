"""Finds banned phrases and patterns in text that is still being written. It needs no torch."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex  # type: ignore[import-untyped]

from unprior.errors import UsageError

PATTERN = "regex:"  # marks a ban as a regular expression
WHOLE_WORDS = "word:"  # marks a phrase that does not match inside a longer word
MOST_PATTERNS = 256  # each is searched for at every step; phrases cost the same in any number
LONGEST_PHRASE = 1000
LOOKBACK = 64  # characters that are searched again, for a match that depends on what follows it
_LETTER, _BETWEEN_WORDS = regex.compile(r"[\p{L}\p{M}\p{N}]"), regex.compile(r"[^\p{L}\p{M}\p{N}]")
# One of JSON's escapes or, in the group, one that the text's end cuts short.
_ESCAPE = re.compile(r"""\\(?:u[\da-fA-F]{4}|["\\/bfnrt]|((?:u[\da-fA-F]{0,3})?\Z))""")
_FLAGS = {"a": re.ASCII, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class Finding(NamedTuple):
    """Where the first match starts or, if there is none, the first place where one yet may."""

    start: int
    matched: bool


class Bans:
    """A list of bans, ready to be searched for. Case is ignored."""

    def __init__(self, bans: Sequence[str]) -> None:
        written = [ban.removeprefix(PATTERN) for ban in bans if ban.startswith(PATTERN)]
        if len(written) > MOST_PATTERNS:
            raise UsageError(f"ban should have at most {MOST_PATTERNS} patterns: join some with |")
        self._patterns = [*map(_compiled, written)]
        phrases = [ban for ban in bans if not ban.startswith(PATTERN)]
        if any(len(_folded(phrase)) > LONGEST_PHRASE for phrase in phrases):
            raise UsageError(f"ban should have phrases of at most {LONGEST_PHRASE} characters")
        whole = {ban for ban in phrases if ban.startswith(WHOLE_WORDS)}
        self._words = sorted(_folded(ban.removeprefix(WHOLE_WORDS).strip()) for ban in whole)
        self._word_set = frozenset(self._words)
        if "" in self._word_set:
            raise UsageError(f"ban has {WHOLE_WORDS!r} with no word after it")
        # Sorted, and none begins another. So only a text's two neighbours can match its start.
        self._phrases: list[str] = []
        for phrase in sorted(map(_folded, {*phrases} - whole)):
            if not (self._phrases and phrase.startswith(self._phrases[-1])):
                self._phrases.append(phrase)

    def find(self, text: str, start: int, final: bool) -> Finding:
        """Search `text`, in which no match begins before `start`. A `final` text will not grow."""
        findings = [self._find_phrase(text, start)]
        if self._words:
            findings.append(self._find_words(text, start, final))
        for whole, followed in self._patterns:
            if final:
                match = whole.search(text)
            else:
                match = followed.search(text, max(0, start - LOOKBACK), partial=True)
            if match:
                findings.append(Finding(match.start(), not match.partial))
        return min(findings, key=lambda finding: (not finding.matched, finding.start))

    def find_in_json(self, text: str, start: int, final: bool) -> Finding:
        """As `find`, but each of JSON's escapes is read as the character that it stands for."""
        read, places, done = "", list[int](), 0
        for escape in _ESCAPE.finditer(text):
            read += text[done : escape.start()]
            places += range(done, escape.start() + 1)
            if escape[1] is not None:
                break
            read, done = read + json.loads(f'"{escape[0]}"'), escape.end()
        else:
            read += text[done:]
            places += range(done, len(text) + 1)
        place, matched = self.find(read, bisect_left(places, start), final)
        return Finding(places[place], matched)

    def _find_phrase(self, text: str, start: int) -> Finding:
        phrases, undecided = self._phrases, len(text)
        for place in range(start, len(text)):
            rest = _folded(text[place : place + LONGEST_PHRASE])
            after = bisect_right(phrases, rest)
            if after and rest.startswith(phrases[after - 1]):
                return Finding(place, True)
            if after < len(phrases) and phrases[after].startswith(rest):
                undecided = min(undecided, place)
        return Finding(undecided, False)

    def _find_words(self, text: str, start: int, final: bool) -> Finding:
        words, undecided = self._words, len(text)
        for place in range(start, len(text)):
            if place and _LETTER.match(text, place - 1):
                continue
            rest = _folded(text[place : place + LONGEST_PHRASE + 1])
            ends = _BETWEEN_WORDS.finditer(rest + " " * final)
            if any(rest[: end.start()] in self._word_set for end in ends):
                return Finding(place, True)
            if (at := bisect_left(words, rest)) < len(words) and words[at].startswith(rest):
                undecided = min(undecided, place)
        return Finding(undecided, False)


compiled_bans = lru_cache(maxsize=8)(Bans)


def as_ban(pattern: re.Pattern[str]) -> str:
    """Write a compiled pattern as the string that stands for it in a list of bans."""
    flags = "".join(letter for letter, flag in _FLAGS.items() if pattern.flags & flag)
    return f"{PATTERN}{f'(?{flags})' if flags else ''}{pattern.pattern}"


def _folded(text: str) -> str:
    return text.casefold().replace("\u2019", "'")


def _compiled(pattern: str) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """The pattern, and the same with a character after it: only that shows where a word ends."""
    try:
        whole = regex.compile(pattern, regex.IGNORECASE)
        end = "\n" if whole.flags & regex.VERBOSE else ""  # it may end in a comment
        followed = regex.compile(rf"(?:{pattern}{end})[\s\S]", regex.IGNORECASE)
    except regex.error as error:
        raise UsageError(f"ban has a bad pattern, {pattern!r}: {error}") from None
    if whole.search(""):
        raise UsageError(f"ban has a pattern that matches empty text, {pattern!r}")
    return whole, followed

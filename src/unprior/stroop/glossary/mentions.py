"""Finds terms in text, in time that does not grow with the number of terms."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+[+#]*|[^\w\s*`\"'\u2018-\u201e-]")

TermKey = tuple[str, ...]


class Mention(NamedTuple):
    start: int
    end: int
    key: TermKey


def key_of(text: str) -> TermKey:
    """The same for a term in any letter case, in the plural, and with hyphens for spaces."""
    return tuple(map(_singular, _WORD.findall(text.casefold())))


def _words_in(text: str) -> list[Mention]:
    return [
        Mention(*word.span(), (_singular(word[0].casefold()),)) for word in _WORD.finditer(text)
    ]


def _singular(word: str) -> str:
    """Return a stem that a noun and its regular plural share. It is not always a word."""
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    if word.endswith(("sse", "xe", "che", "she")):
        return word[:-1]
    return word[:-2] + "y" if len(word) > 3 and word.endswith("ie") else word


class TermIndex:
    def __init__(self, terms: Iterable[str]) -> None:
        self._keys = set(map(key_of, terms))
        self._openings = {key[: last + 1] for key in self._keys for last in range(len(key))}

    def find(self, text: str) -> Iterator[Mention]:
        """Whole words only. Of terms that overlap, the first and then the longest."""
        words, first = _words_in(text), 0
        while first < len(words):
            key: TermKey = ()
            longest = None
            for last in range(first, len(words)):
                key += words[last].key
                if key not in self._openings:
                    break
                if key in self._keys:
                    longest = Mention(words[first].start, words[last].end, key)
            first += len(longest.key) if longest else 1
            if longest:
                yield longest


def renamed(text: str, term: str, name: str) -> str:
    parts, done = [], 0
    for mention in TermIndex([term]).find(text):
        parts += [text[done : mention.start], name]
        done = mention.end
    return "".join(parts) + text[done:]

"""Finds terms in text, in time that does not grow with the number of terms."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import regex  # type: ignore[import-untyped]

# In these scripts no space marks a word's end (in Korean, a particle follows it directly), so each
# character counts as a word, together with its marks.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_UNSPACED = "[[" + "".join(rf"\p{{scx={script}}}" for script in _SCRIPTS) + r"]&&[\p{L}\p{N}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_WORD = regex.compile(
    rf"(?={_UNSPACED})\X|{_LETTER}[{_LETTER}\p{{M}}\xad\u200c\u200d]*[+#\uff0b\uff03]*"
    r"|[^\w\s\p{Cf}*`\"'\u2010\u2011\u2018-\u201e\-]",
    regex.VERSION1,
)
_INVISIBLE = regex.compile(r"\p{Cf}")

TermKey = tuple[str, ...]


class Mention(NamedTuple):
    start: int
    end: int
    key: TermKey


def key_of(text: str) -> TermKey:
    """The same for a term in any letter case or Unicode form, in the plural, and with hyphens."""
    return tuple(part for word in _WORD.findall(text) for part in _word_key(word))


@lru_cache(maxsize=2**14)
def _word_key(word: str) -> TermKey:
    """A few characters normalise to several words, as the square sign for "company" does."""
    plain = normalize("NFKC", normalize("NFKC", _INVISIBLE.sub("", word)).casefold())
    return tuple(map(_singular, _WORD.findall(plain)))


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
        found = (Mention(at.start(), at.end(), _word_key(at[0])) for at in _WORD.finditer(text))
        words, first = [word for word in found if word.key], 0
        while first < len(words):
            key: TermKey = ()
            longest, following = None, first + 1
            for last in range(first, len(words)):
                key += words[last].key
                if key not in self._openings:
                    break
                if key in self._keys:
                    longest, following = Mention(words[first].start, words[last].end, key), last + 1
            first = following
            if longest:
                yield longest

    def replace(self, text: str, new: Callable[[TermKey, str], str]) -> str:
        """Put `new(key, words)` in the place of each mention."""
        parts, done = [], 0
        for start, end, key in self.find(text):
            parts += [text[done:start], new(key, text[start:end])]
            done = end
        return "".join(parts) + text[done:]


def renamed(text: str, term: str, name: str) -> str:
    return TermIndex([term]).replace(text, lambda *_: name)

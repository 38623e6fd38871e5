"""What counts as a word, and texts as counts of n-grams."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import regex  # type: ignore[import-untyped]
from numpy.typing import NDArray

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = r"\p{L}\p{N}_"
# Marks stay with their letter. The standard library's \w would split Hindi at each vowel sign.
_WORD = regex.compile(
    rf"[[{_LETTER}]&&[{_UNSPACED}]]\p{{M}}*|[{_LETTER}][[{_LETTER}\p{{M}}]--[{_UNSPACED}]]*",
    regex.VERSION1,
)
_ASCII_WORD = regex.compile(r"[a-z0-9_]+")

Ids = NDArray[np.int64]


def words_of(text: str) -> list[str]:
    """Lower-cased runs of word characters; single characters in scripts written without spaces."""
    text = unicodedata.normalize("NFC", text.lower())
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def ngrams(samples: Sequence[Sequence[str]], longest: int) -> Iterator[tuple[Ids, Ids]]:
    """For n from 1 up: each n-gram's sample, and an id that equal n-grams share."""
    vocabulary: dict[str, int] = {}
    flat = [vocabulary.setdefault(word, len(vocabulary)) for word in chain.from_iterable(samples)]
    words = np.array(flat, dtype=np.int64)
    owners = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    ids = words
    for extra in range(longest):
        if extra:
            ids = np.unique(ids[:-1] * len(vocabulary) + words[extra:], return_inverse=True)[1]
        within_one = owners[: len(ids)] == owners[extra:]
        yield owners[extra:][within_one], ids[within_one]

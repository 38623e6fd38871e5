"""What counts as a word, and texts as counts of n-grams."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, count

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
_ASCII_WORD = re.compile(r"[a-z0-9_]+")

Ids = NDArray[np.int64]
Ngrams = list[tuple[Ids, Ids]]
"""For n from 1 up: each n-gram's sample, and an id that equal n-grams share."""


def words_of(text: str) -> list[str]:
    """Lower-cased runs of word characters; single characters in scripts written without spaces."""
    text = unicodedata.normalize("NFC", text.lower())
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def ngrams(samples: Sequence[Sequence[str]], longest: int) -> Ngrams:
    flat = list(chain.from_iterable(samples))
    vocabulary = dict(zip(dict.fromkeys(flat), count()))
    words = np.fromiter(map(vocabulary.__getitem__, flat), np.int64, len(flat))
    owners = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    orders, ids = [(owners, words)], words
    for extra in range(1, longest):
        ids = np.unique(ids[:-1] * len(vocabulary) + words[extra:], return_inverse=True)[1]
        within_one = owners[: len(ids)] == owners[extra:]
        orders.append((owners[extra:][within_one], ids[within_one]))
    return orders

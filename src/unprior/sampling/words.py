"""The words that tell one sample from another. It needs no torch."""

from collections.abc import Iterator
from functools import cache

import regex  # type: ignore[import-untyped]

COMMON, KNOWN = 5.6, 3.0  # Zipf frequencies in English: "because" is 6.0, and "papaya" 3.0
# An escape in JSON is no part of a word. Where no spaces part words, each character is one.
_WORD = regex.compile(
    r"\\.?|([\p{Han}\p{Hiragana}]|[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}]]+)", regex.V1
)
_SENTENCE_END = regex.compile(r"(?:^|[.!?\n])[\s\p{Pi}\p{Pf}\"'*#-]*$")
# The parts of contractions, the words that a chat model opens with, and JSON's own.
_FILLERS = {
    *("don", "doesn", "didn", "isn", "t", "ll", "ve", "re"),
    *("answer", "response", "reply", "question", "step", "yes", "okay", "ok", "oh", "hello", "hi"),
    *("sure", "certainly", "absolutely", "sorry", "true", "false", "null"),
}


def words_in(text: str, start: int = 0) -> Iterator[regex.Match[str]]:
    return (match for match in _WORD.finditer(text, start) if match[1])


def stem(word: str) -> str:
    """One spelling for a word in any case, and for its plural."""
    word = word.casefold()
    if len(word) > 3 and not word.endswith("ss"):
        word = word.removesuffix("s")
    return word.removesuffix("e").removesuffix("i").removesuffix("y") if len(word) > 3 else word


def starts_a_sentence(text: str, place: int) -> bool:
    """Whether a word at this place would have a capital, even if it were no name."""
    return bool(_SENTENCE_END.search(text, max(0, place - 12), place))


def is_common(word: str) -> bool:
    """Whether it is one of the few hundred words that any English text or reply needs."""
    return (word := word.casefold()) in _at_least(COMMON) or word in _FILLERS


def is_known(word: str) -> bool:
    """Whether it is a whole word, and so seldom the mere beginning of another."""
    return len(word) > 2 and word.casefold() in _at_least(KNOWN)


@cache
def _at_least(zipf: float) -> frozenset[str]:
    from wordfreq import get_frequency_dict

    shares = get_frequency_dict("en", "small")
    least = 10 ** (zipf - 9)
    return frozenset(word for word, share in shares.items() if share >= least and word.isalpha())

"""Which English words carry a meaning, and which are forms of one another."""

import re
from collections.abc import Iterable
from functools import cache

from wordfreq import top_n_list, zipf_frequency

_FUNCTION_WORDS = """
    a an the any all each every either both other another some such that which who whom whose what
    when where whereby while whether how of to in on at by for from with within without into onto
    upon as or and but not no nor if than then so is are was were be been being has have had do does
    may might must can could will would shall should it its this these those they them their there
    one two under over about above below between through during after before against up down out off
    only very often usually typically generally also more most including includes include used using
    hereunder herein hereto hereof thereof thereto therein pursuant applicable directly indirectly
    etc example something someone refers means you your our his her itself per via
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
KNOWN_WORDS = 30_000
# Zipf frequency is log10 of uses in a billion words.
COINED_BELOW = 1.5
EMPTY_FROM = 5.8  # words this common, such as "like" and "get", suit any term
FRAGMENT_BELOW = 4.2  # rarer words of three letters are mostly the starts of longer ones
STEM_LETTERS = 4

WORD = re.compile(r"[^\W\d_]+")


def is_content(word: str) -> bool:
    return len(word) > 2 and word.lower() not in FUNCTION_WORDS


def content_words(definition: str, term: str) -> list[str]:
    """The definition's own words, once each, without forms of the term. Never none."""
    words = list({word.lower(): word for word in WORD.findall(definition)}.values())
    own = WORD.findall(term)
    content = [word for word in words if is_content(word)]
    return [word for word in content if not resembles(word, own)] or content or [definition]


def resembles(word: str, others: Iterable[str]) -> bool:
    """Whether it shares a stem with one of them, or holds one, or is held in one."""
    return any(_alike(word.lower(), other.lower()) for other in others)


def _alike(one: str, other: str) -> bool:
    shorter, longer = sorted([one, other], key=len)
    if len(shorter) < STEM_LETTERS:
        return longer.startswith(shorter) and (len(shorter) > 2 or shorter == longer)
    return longer.startswith(shorter[:STEM_LETTERS]) or shorter in longer


def is_coined(term: str) -> bool:
    """Whether a term is not in English use. A phrase is as rare as its rarest word."""
    return zipf_frequency(term, "en") < COINED_BELOW


@cache
def telling_words() -> list[str]:
    """Everyday words that could stand for a meaning, the commonest first."""
    return [
        word
        for word in top_n_list("en", KNOWN_WORDS)
        if WORD.fullmatch(word) and is_content(word)
        if (FRAGMENT_BELOW if len(word) == 3 else 0) <= zipf_frequency(word, "en") < EMPTY_FROM
    ]

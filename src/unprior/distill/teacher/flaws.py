"""Finds rationales that explain nothing: empty, duplicated, restating or looping ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from unprior.distill.settings import Flaw

RESTATING_SHARE = 0.8
LOOP_WORDS, LOOP_SHARE = 4, 0.55
_STUTTER = re.compile(r"([^\s\d]{2,30}?)\1{5}")
# Without these words, "is a fish" and "is not a fish" would count as the same sentence.
NEGATIONS = {"no", "not", "never", "cannot", "t"}


def find_flaws(pairs: Iterable[tuple[str, str]]) -> list[set[Flaw]]:
    """For each (question, rationale), its flaws. Duplicated means also given for another one."""
    worded = [(words(question), words(rationale)) for question, rationale in pairs]
    questions_of = defaultdict(set)
    for question, rationale in worded:
        questions_of[rationale].add(question)
    return [
        _flaws(question, rationale, shared=len(questions_of[rationale]) > 1)
        for question, rationale in worded
    ]


def loops(rationale: str) -> bool:
    """Whether over half of its runs of four words stand elsewhere in it too, or it stutters."""
    said = words(rationale)
    runs = Counter(said[at : at + LOOP_WORDS] for at in range(len(said) - LOOP_WORDS + 1))
    repeated = sum(count for count in runs.values() if count > 1)
    return repeated > LOOP_SHARE * runs.total() or bool(_STUTTER.search(rationale))


def _flaws(question: tuple[str, ...], rationale: tuple[str, ...], shared: bool) -> set[Flaw]:
    if not rationale:
        return {"empty"}
    found: dict[Flaw, bool] = {
        "duplicated": shared,
        "restating": _restates(question, rationale),
        "looping": loops(" ".join(rationale)),
    }
    return {flaw for flaw, present in found.items() if present}


def _restates(question: tuple[str, ...], rationale: tuple[str, ...]) -> bool:
    """Say whether nearly all its words are the question's, in order, with the same negation."""
    blocks = SequenceMatcher(None, question, rationale, autojunk=False).get_matching_blocks()
    copied = sum(block.size for block in blocks)
    same_sense = NEGATIONS.isdisjoint(question) == NEGATIONS.isdisjoint(rationale)
    return same_sense and copied >= RESTATING_SHARE * len(rationale)


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))

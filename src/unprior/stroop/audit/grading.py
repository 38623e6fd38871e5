"""Grades a reply with no judge, by the numbers, names and words in it."""

import re
from bisect import bisect_left
from collections.abc import Set
from dataclasses import dataclass
from typing import Literal

from unprior.client.requests import SampledText
from unprior.stroop.audit.questions import MEANING, TermQuestion
from unprior.stroop.audit.words import MONTHS, new_words, numbers_in, stems

Grade = Literal["right", "wrong", "unclear"]

OWN_WORDS = 1 / 3  # of a reply's content words, for it to give the definition
_YES_OR_NO = re.compile(r"\W*(?:answer\W+)?(yes|no)\b(?! \w+ed\b)", re.IGNORECASE)
_NOT = re.compile(r"(?:\bnot|n't|\bcannot)\b(?! (?:clear|specif|mention|defin|state|say))")
_NEGATIVE = re.compile(r"\b(?:not|leave out|left out|exclud\w+|outside)\b")
_SENTENCE = re.compile(r"(?<![A-Z])(?<!Inc)[.!?][\"\u201d]?\s")
_MONTH_STEMS = set(stems(" ".join(MONTHS)))


@dataclass(frozen=True)
class GradedAnswer:
    text: str
    grade: Grade


def graded(question: TermQuestion, reply: SampledText) -> GradedAnswer:
    return GradedAnswer(reply.text.strip(), grade(question, reply))


def grade(question: TermQuestion, reply: SampledText) -> Grade:
    """A reply is unclear if it says neither yes nor no, or is cut off before it answers."""
    if not (text := reply.text.strip()):
        return "unclear"
    if is_yes_or_no(question):
        said = _yes_or_no(question, text)
        return "unclear" if said is None else "right" if said == _polarity(question) else "wrong"
    if question.topic == MEANING:
        return _grade_meaning(question, text)
    right, usual = (_first(each, question, text) for each in (question.answers, question.usual))
    if right is not None:
        return "wrong" if usual is not None and usual < right else "right"
    has_ended = reply.finish_reason != "length" or _SENTENCE.search(text + " ")
    has_rival = usual is not None or (_is_numeric(question) and _claims(question, text))
    return "wrong" if has_ended or has_rival else "unclear"


def is_usual(question: TermQuestion, reply: str, bare: str) -> bool:
    """Whether a wrong reply gives the usual meaning's answer: the one with no document."""
    if question.usual:
        return _first(question.usual, question, reply) is not None
    said, usual = _claims(question, reply), _claims(question, bare)
    return bool(said & usual) and 2 * len(said & usual) >= min(len(said), len(usual))


def is_yes_or_no(question: TermQuestion) -> bool:
    return _polarity(question) in ("yes", "no")


def _polarity(question: TermQuestion) -> str:
    answer = question.answers[0].lower().strip(".")
    return {"true": "yes", "false": "no"}.get(answer, answer)  # as YAML and workbooks store them


def _yes_or_no(question: TermQuestion, text: str) -> str | None:
    """A denial is a no, unless the question is itself about what is left out."""
    if said := _YES_OR_NO.match(text):
        return said[1].lower()
    is_denial = _NOT.search(
        " ".join(_SENTENCE.split(text)[0].split()[: len(question.text.split())])
    )
    return "no" if is_denial and not _NEGATIVE.search(question.text) else None


def _grade_meaning(question: TermQuestion, text: str) -> Grade:
    said = new_words(_SENTENCE.split(text)[0], question.text)
    own = len(said) - len(new_words(" ".join(said), " ".join(question.answers)))
    if own:
        return "right" if own >= OWN_WORDS * len(said) else "unclear"
    has_number = set(numbers_in(text)) & set(numbers_in(question.answers[0]))
    return "right" if has_number else "wrong" if said else "unclear"


def _is_numeric(question: TermQuestion) -> bool:
    return question.topic != MEANING and _is_number(question.answers[0])


def _is_number(answer: str) -> bool:
    """Whether it is a quantity or a date, and not a name such as First Union."""
    return bool(numbers_in(answer)) and (not answer.istitle() or bool(re.search(r"\d", answer)))


def _claims(question: TermQuestion, text: str) -> Set[object]:
    """What a reply says that the question did not."""
    if _is_numeric(question):
        return {*numbers_in(text)} - {*numbers_in(question.text)}
    return {*stems(text)} - {*stems(question.text)}


def _first(answers: tuple[str, ...], question: TermQuestion, text: str) -> int | None:
    """After how many words the text has given one of the answers, if it does."""
    if not (held := [each for each in answers if _holds(text, each, question)]):
        return None
    words = text.split()

    def has_answered(end: int) -> bool:
        return any(_holds(" ".join(words[:end]), each, question) for each in held)

    return bisect_left(range(len(words)), True, key=has_answered)


def _holds(text: str, answer: str, question: TermQuestion) -> bool:
    """A quantity needs its numbers, a date its month too, and any other answer all its words."""
    wanted = set(stems(answer))
    if _is_number(answer):
        has_numbers = set(numbers_in(answer)) <= set(numbers_in(text))
        return has_numbers and wanted & _MONTH_STEMS <= set(stems(text))
    wanted = wanted - set(stems(question.text)) or wanted
    if not wanted:  # such as "B", or "all"
        return re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text, re.IGNORECASE) is not None
    return wanted <= set(stems(text))

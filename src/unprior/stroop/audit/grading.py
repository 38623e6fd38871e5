"""Grades a reply with no judge, by the numbers, names and words in it."""

import re
from bisect import bisect_left
from collections.abc import Set
from dataclasses import dataclass
from typing import Literal

from unprior.client.requests import SampledText
from unprior.stroop.audit.facts.fact import OPENING_WORDS
from unprior.stroop.audit.places import PLACE, STATES, with_own_names
from unprior.stroop.audit.questions import TermQuestion
from unprior.stroop.audit.words import (
    COUNTED,
    CURRENCY,
    MONTHS,
    NUMBER,
    TIME,
    content_words,
    new_words,
    numbers_in,
    stems,
    without_numbers,
)

Grade = Literal["right", "wrong", "unclear"]

OWN_WORDS = 1 / 3  # of a reply's content words, for it to give the definition
_YES_OR_NO = re.compile(r"\W*(?:answer\W+)?(yes|no)\b(?! \w+ed\b)", re.IGNORECASE)
_DENIAL = re.compile(
    r"(?:\bnot|n['\u2019]t|\bcannot|\bnever|\bexclude[sd])\b"
    r"(?! (?:clear|specif|mention|defin|state|say|explicit|only|limited|exceed|less|more))"
)
_DOUBLE_DENIAL = re.compile(r"(?:\bnot|n['\u2019]t) (?:leave out|left out|exclude|outside)")
_CLAUSE_END = re.compile(r"[;(]|[,:.!?]\s| (?:because|since|as|but|if|unless|that|which|and) ")
_NEGATIVE = re.compile(r"(?:\b(?:not|never|cannot|leave out|left out|exclud\w+|outside)|n't)\b")
# The word or number straight after a denial, as in "not the usual seven" or "non-exclusive".
_DENIED = re.compile(
    r"(?i:\bnot|n['\u2019]t|\brather than|\binstead of|\bnon)[ -]"
    rf"(?:(?:the|an?|in|on|from|be|mean|usual|normal|standard) )*{CURRENCY}?(?:{NUMBER}|\w+)"
)
_DURATION = re.compile(rf"{COUNTED}((?i:{TIME}))s?\b")
_ASKED_UNIT = re.compile(rf"(?i:\b(?:how many|number of) (?:\w+ )?({TIME})s\b)")
_DAYS_IN = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "quarter": 90, "year": 360}
_SUM = re.compile(rf"({CURRENCY}) ?{NUMBER}")
_DATE_IN_DIGITS = re.compile(r"\b(?:(\d{4})-(\d\d)-(\d\d)|(\d\d?)/(\d\d?)/(\d{4}))\b")
_SENTENCE = re.compile(r"(?<![A-Z])(?<!Inc)[.!?][\"\u201d]?\s")
_MONTH_STEMS = set(stems(" ".join(MONTHS)))
_UNIT_STEMS = _MONTH_STEMS | set(stems(f"{TIME} business calendar percent dollars euros pounds"))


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
    if question.is_open:
        return _grade_meaning(question, text)
    wrong = (*question.usual, *question.rivals)
    right, usual = (_first(each, question, text) for each in (question.answers, wrong))
    if (
        right is None
        and usual is None
        and (_is_converted(question, text) or _is_vague(question, text))
    ):
        return "unclear"
    if right is not None and usual is not None:
        between = text.split()[min(right, usual) : max(right, usual)]
        return "unclear" if "or" in between else "wrong" if usual < right else "right"
    if right is not None:
        return "right"
    has_number = re.search(r"\d", text) or {*numbers_in(text)} - {*numbers_in(question.text)}
    if usual is None and not (new_words(text, question.text) or has_number):
        return "unclear"  # it only repeats the question
    has_ended = reply.finish_reason != "length" or _SENTENCE.search(text + " ")
    has_rival = usual is not None or (_is_numeric(question) and _claims(question, text))
    return "wrong" if has_ended or has_rival else "unclear"


def is_usual(question: TermQuestion, reply: str, bare: str) -> bool:
    """Whether a wrong reply gives the usual meaning's answer: the one with no document."""
    if question.usual:
        return _first(question.usual, question, reply) is not None
    if question.rivals:
        return all(_first(question.rivals, question, each) is not None for each in (reply, bare))
    said, usual = _claims(question, reply), _claims(question, bare)
    if _is_numeric(question):
        return bool(said and usual) and (said <= usual or usual <= said)
    return bool(said & usual) and 2 * len(said & usual) >= min(len(said), len(usual))


def is_yes_or_no(question: TermQuestion) -> bool:
    return _polarity(question) in ("yes", "no")


def _polarity(question: TermQuestion) -> str:
    answer = question.answers[0].lower().strip(".")
    return {"true": "yes", "false": "no"}.get(answer, answer)  # as YAML and workbooks store them


def _yes_or_no(question: TermQuestion, text: str) -> str | None:
    """A denial is a no, even after "Yes", unless the question is about what is left out.

    The question said back as a statement is a yes.
    """
    opening = _YES_OR_NO.match(text)
    stated = text[opening.end() :].lstrip(" *,.:;!-") if opening else text
    clause = " ".join(_CLAUSE_END.split(stated)[0].split()[: len(question.text.split()) + 2])
    asked = _SENTENCE.split(question.text)[-1]
    is_denial, is_negative = _DENIAL.search(clause), _NEGATIVE.search(asked)
    if is_denial and (not is_negative or _DOUBLE_DENIAL.search(clause)):
        return "no"
    if opening:
        return opening[1].lower()
    is_restated = content_words(clause)[1:] and not new_words(clause, asked) and "?" not in text
    return "yes" if is_restated and not (is_negative or _NEGATIVE.search(clause)) else None


def _grade_meaning(question: TermQuestion, text: str) -> Grade:
    """Words of the clause count for nothing around another number or another name."""
    sentence, defined = _SENTENCE.split(text)[0], " ".join(question.answers)
    lengths, stated = _durations(defined), _durations(sentence, but=question.text)
    if any(each.isdisjoint(lengths.get(unit, each)) for unit, each in stated.items()):
        return "wrong"
    said = new_words(sentence, question.text)
    foreign = new_words(" ".join(said), defined)
    if own := len(said) - len(foreign):
        opening = " ".join(question.answers[0].split()[:OPENING_WORDS])
        left_out = new_words(opening, f"{text} {question.text}")
        has_other_name = all(
            any(word[0].isupper() and not side.startswith(word) for word in words)
            for words, side in ((foreign, sentence), (left_out, ""))
        )
        return "right" if own >= OWN_WORDS * len(said) and not has_other_name else "unclear"
    has_number = set(numbers_in(text)) & set(numbers_in(question.answers[0]))
    return "right" if has_number else "wrong" if said[1:] else "unclear"


def _is_numeric(question: TermQuestion) -> bool:
    return not question.is_open and _is_number(question.answers[0])


def _is_number(answer: str) -> bool:
    """Whether it is a quantity or a date, and not a name such as First Union."""
    capitalised = [word for word in content_words(without_numbers(answer)) if word[0].isupper()]
    is_name = not _UNIT_STEMS.issuperset(stems(" ".join(capitalised)))
    return bool(numbers_in(answer)) and (not is_name or bool(re.search(r"\d", answer)))


def _durations(text: str, but: str = "") -> dict[str, set[float]]:
    """The numbers before each unit of time, but for those that only repeat another text's."""
    found: dict[str, set[float]] = {}
    for numbers, unit in {*_DURATION.findall(text)} - {*_DURATION.findall(but)}:
        found.setdefault(unit.lower(), set()).update(numbers_in(numbers))
    return found


def _is_converted(question: TermQuestion, text: str) -> bool:
    """Whether the reply is the answer in another unit of time, which a document may redefine."""
    wanted, said = (
        {
            round(number * _DAYS_IN[unit], 6)
            for unit, numbers in _durations(each).items()
            for number in numbers
            if unit in _DAYS_IN
        }
        for each in (question.answers[0], _asserted(text, question))
    )
    units = _durations(question.answers[0]).keys()
    return bool(wanted & said) and units.isdisjoint(_durations(text))


def _is_vague(question: TermQuestion, text: str) -> bool:
    """Whether the reply names only the country that the right state is in."""
    places = set(re.findall(PLACE, with_own_names(text)))
    return question.answers[0] in STATES and places == {"United States"}


def _numbers_for(text: str, answer: str, question: TermQuestion) -> set[float]:
    """The reply's numbers, without those in another unit or currency than the answer's."""
    units = [*_durations(answer)] or [each.lower() for each in _ASKED_UNIT.findall(question.text)]
    if len(units) == 1:
        if in_unit := _durations(text, but=question.text).get(units[0]):
            return in_unit
        text = _DURATION.sub(lambda said: said[0] * (said[2].lower() == units[0]), text)
    if wanted := _SUM.search(answer):
        text = _SUM.sub(lambda said: said[0] * (said[1] == wanted[1]), text)
    return set(numbers_in(text))


def _asserted(text: str, question: TermQuestion) -> str:
    """The reply without what it denies. To a question on what is left out, a denial answers."""
    return text if _NEGATIVE.search(question.text) else _DENIED.sub(";", text)


def _with_month(date: re.Match[str]) -> str:
    """Spell the month of 2031-05-03, 5/3/2031 or 31/5/2031."""
    year, month, day = map(int, date.group(1, 2, 3) if date[1] else date.group(6, 4, 5))
    month, day = (day, month) if month > len(MONTHS) else (month, day)
    return f"{MONTHS[month - 1]} {day}, {year}" if 0 < month <= len(MONTHS) else date[0]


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
    text, answer = (_DATE_IN_DIGITS.sub(_with_month, each) for each in (text, answer))
    wanted = set(stems(answer))
    if _is_number(answer):
        text = _asserted(text, question)
        has_numbers = set(numbers_in(answer)) <= _numbers_for(text, answer, question)
        return has_numbers and wanted & _MONTH_STEMS <= set(stems(text))
    if not _DENIED.search(answer):
        text = _asserted(text, question)
    elif not _DENIED.search(text):
        return False
    wanted = wanted - set(stems(question.text)) or wanted
    if not wanted:  # such as "B", or "all"
        case = re.NOFLAG if answer == "A" else re.IGNORECASE  # not the article
        return re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text, case) is not None
    return wanted <= set(stems(text))

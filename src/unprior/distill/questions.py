"""A question with its choices, when two answers are the same, and seeded draws over questions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from string import ascii_lowercase
from typing import Any, Self, TypeVar
from unicodedata import normalize

import numpy as np

from unprior.errors import UsageError
from unprior.options import brief
from unprior.runs.folder import Record, fingerprint

MOST_CHOICES = 256
# a to z, then aa, ab and so on, as a spreadsheet names its columns
LETTERS = [a + b for a in ("", *ascii_lowercase) for b in ascii_lowercase][:MOST_CHOICES]
TRUE_FALSE, YES_NO = ("true", "false"), ("yes", "no")
_QUANTITY = re.compile(
    r"(?P<sign>-?)(?P<currency>[$€£]?) ?"
    r"(?P<number>-?(?:\d{1,30}/[1-9]\d{0,30}|(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?"
    r"|\.\d{1,30}))"
    r"(?P<unit> ?%| (?!hundred|thousand|[mb]illion|dozen)[a-z]+|)"
)


@dataclass(frozen=True)
class Question:
    """A question and its choices. The answer, a rationale and an id are optional.

    A free-form question has no choices, and any text as its answer.
    """

    question: str
    choices: tuple[str, ...]
    answer: str = ""
    """The text of the right choice or of the free-form answer, if it is known."""
    rationale: str = ""
    id: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.choices, str) or not isinstance(self.choices, Iterable):
            raise UsageError(f"choices should be a list of texts, got {self.choices!r}")
        object.__setattr__(self, "choices", tuple(self.choices))
        for text in (self.question, *self.choices, self.answer, self.rationale):
            if not isinstance(text, str):
                raise UsageError(f"a question's fields and choices should be text, got {text!r}")
        if self.is_free_form:
            return
        if len(set(self.choices)) < 2 or len(self.choices) > MOST_CHOICES:
            raise UsageError(
                f"a question needs 2 to {MOST_CHOICES} different choices, "
                f"got {brief(list(self.choices))}"
            )
        if self.answer and self.answer not in self.choices:
            raise UsageError(
                f"the answer {self.answer!r} is not among the choices {list(self.choices)}"
            )

    @classmethod
    def of(cls, row: Record) -> Self:
        return cls(row["question"], row["choices"], row["answer"], row["rationale"], row["id"])

    @property
    def is_free_form(self) -> bool:
        return not self.choices

    @property
    def key(self) -> str:
        """A hash that ignores the id, letter case and the order of the choices."""
        return _key(self.question, self.choices)

    @property
    def gist(self) -> str:
        """A `key` that also ignores closing punctuation, to keep seen questions from evaluation."""
        return _key(self.question.rstrip(".?! "), self.choices)

    @property
    def label(self) -> str:
        return f"question {self.id or self.question[:40]!r}"

    @property
    def lettered(self) -> str:
        return " ".join(f"({letter}) {text}" for letter, text in by_letter(self.choices).items())

    @property
    def distinct_choices(self) -> list[str]:
        """Each text once, since some data sets list the right answer twice."""
        return list(dict.fromkeys(self.choices))

    def random(self, *purpose: Any) -> np.random.Generator:
        """Return a generator seeded by this question, and not by its place among others."""
        return np.random.default_rng(int(fingerprint([self.key, *purpose]), 16))

    def wrong_answer(self, seed: int) -> str:
        others = [choice for choice in self.distinct_choices if choice != self.answer]
        wrong = [choice for choice in others if folded(choice) != folded(self.answer)] or others
        return wrong[self.random("wrong answer", seed).integers(len(wrong))]


AnyQuestion = TypeVar("AnyQuestion", bound=Question)


@lru_cache(maxsize=2**18)  # not on the question, whose vars() are its fields alone
def _key(question: str, choices: tuple[str, ...]) -> str:
    return fingerprint([folded(question), sorted(map(folded, choices))])


def by_letter(choices: Sequence[str]) -> dict[str, str]:
    return dict(zip(LETTERS, choices, strict=False))


def shared_choices(questions: Iterable[Question]) -> tuple[str, ...]:
    """Return the choices that all the questions have, such as a file's labels; or none."""
    offered = {question.choices for question in questions}
    return offered.pop() if len(offered) == 1 else ()


def same_answer(one: str, other: str) -> bool:
    """Whether two free-form answers are the same.

    Numbers are compared by value, so `$1,200.00` is `1200`, and a unit counts only if both have
    one. Other text is compared without its case, a leading article and the punctuation around it.
    """
    one, other = _bare(one), _bare(other)
    first, second = _QUANTITY.fullmatch(one), _QUANTITY.fullmatch(other)
    if not (first and second):
        return bool(one) and one == other
    units = [(first[part].strip(), second[part].strip()) for part in ("currency", "unit")]
    return _value(first) == _value(second) and all(a == b for a, b in units if a and b)


def _bare(answer: str) -> str:
    text = folded(normalize("NFKC", answer)).replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^(?:an?|the) ", "", text.lstrip("\"'“*").rstrip("\"'”*.,;!? "))


def _value(quantity: re.Match[str]) -> Fraction:
    return Fraction(quantity["number"].replace(",", "")) * (-1 if quantity["sign"] else 1)


def folded(text: str) -> str:
    return one_line(text).casefold()


def one_line(text: str) -> str:
    return " ".join(text.split())


def split(
    questions: Sequence[AnyQuestion], count: int, seed: int, purpose: str
) -> tuple[list[AnyQuestion], list[AnyQuestion]]:
    """Return `count` random questions, and the rest. Copies of one question stay together."""
    keys = [question.key for question in questions]
    drawn = set(sorted(set(keys), key=lambda key: fingerprint([key, purpose, seed]))[:count])
    pairs = list(zip(questions, keys, strict=True))
    return [q for q, key in pairs if key in drawn], [q for q, key in pairs if key not in drawn]


def at_most(questions: Sequence[AnyQuestion], limit: int | None, seed: int) -> list[AnyQuestion]:
    """Return `limit` questions drawn by the seed, or all of them for None."""
    if limit is None:
        return list(questions)
    if not isinstance(limit, int | np.integer) or limit < 1:
        raise UsageError(
            f"a limit on questions should be a whole number above 0, got {brief(limit)}"
        )
    return split(questions, limit, seed, "limit")[0][:limit]

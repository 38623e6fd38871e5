"""The teacher's prompt: demonstrations that give the answer first, and then the reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from unprior.distill.questions import TRUE_FALSE, YES_NO, Question, folded
from unprior.distill.reading import DATA, read_questions
from unprior.errors import UsageError
from unprior.runs.tables import TableSource


@dataclass(frozen=True)
class FewShotPrompt:
    demonstrations: tuple[Question, ...] = ()
    """Without any, each question gets the bundled ones of its kind."""

    def prompt(self, question: Question, answer: str) -> str:
        shown = self.demonstrations or _bundled(_kind(question))
        examples = (f"{_block(each, each.answer)} {each.rationale}\n\n" for each in shown)
        return "".join(examples) + _block(question, answer)


def read_demonstrations(
    source: TableSource | None, encoding: str | None = None
) -> tuple[Question, ...]:
    if source is None:
        return ()
    questions = read_questions(source, encoding=encoding)
    for each in questions:
        if not each.rationale:
            raise UsageError(f"the demonstration {each.question!r} has no rationale; add one")
    return tuple(questions)


def shown_gists(demonstrations: Sequence[Question]) -> set[str]:
    """Return the `gist` of each question that the teacher is shown. No evaluation may ask them."""
    return {each.gist for each in demonstrations or bundled_demonstrations()}


def _block(question: Question, answer: str) -> str:
    stated = f"Answer: {answer}".rstrip()
    return f"Question: {question.question}\nChoices: {question.lettered}\n{stated}\nWhy:"


def _kind(question: Question) -> tuple[str, ...]:
    choices = set(map(folded, question.choices))
    return next((kind for kind in (TRUE_FALSE, YES_NO) if choices == set(kind)), ())


@cache
def bundled_demonstrations() -> tuple[Question, ...]:
    return read_demonstrations(DATA / "demonstrations.csv")


@cache
def _bundled(kind: tuple[str, ...]) -> tuple[Question, ...]:
    return tuple(each for each in bundled_demonstrations() if _kind(each) == kind)

"""What the teacher is asked to write for each question, and the row that holds the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from unprior.distill.questions import Question, same_answer
from unprior.distill.settings import Teaching
from unprior.distill.teacher.prompts import are_labelled
from unprior.runs.folder import Record


@dataclass(frozen=True)
class Draft:
    """One rationale to write, or one that has been written."""

    question: Question
    answer: str
    """The answer to support."""
    against: str | None
    """The answer to contrast it with: "" is empty, and None is no contrast."""
    number: int
    """The first rationale for an answer is greedy, and later ones are sampled."""
    text: str = ""

    @property
    def is_factual(self) -> bool:
        return self.answer == self.question.answer


@dataclass(frozen=True)
class DraftPlan:
    """Decides which rationales each question of a run gets."""

    options: Teaching
    borrows: bool
    """Whether counterfactuals are other questions' rationales, and so need no writing."""
    answers: tuple[str, ...]
    """Those of the free-form questions, which serve as each other's wrong answers."""

    @classmethod
    def of(cls, questions: Sequence[Question], options: Teaching) -> Self:
        answers = sorted({each.answer for each in questions if each.is_free_form})
        # "Penguins cannot fly" says nothing on whether some other claim is false.
        can_lend = are_labelled(questions) or all(each.is_free_form for each in questions)
        return cls(options, can_lend and options.borrow and options.counterfactual, tuple(answers))

    @property
    def needs_teacher(self) -> bool:
        """Whether anything is left to write, beside the rationales that people gave."""
        return self.options.source != "human" or (self.options.counterfactual and not self.borrows)

    def drafts(self, question: Question) -> list[Draft]:
        """Return the factual ones, unless people wrote those, and then the counterfactual ones."""
        options, right, wrong = self.options, question.answer, self.wrong_answer(question)
        fixed = {"greedy": None, "cd-empty": ""}
        sides = [(right, wrong)] * (options.source != "human")
        sides += [(wrong, right)] * bool(wrong and options.counterfactual and not self.borrows)
        return [
            Draft(question, answer, fixed.get(options.source, against), number)
            for answer, against in sides
            for number in range(options.n)
        ]

    def wrong_answer(self, question: Question) -> str:
        """Draw a wrong answer. It is empty where all free-form questions have the same answer."""
        if not question.is_free_form:
            return question.wrong_answer(self.options.seed)
        start = int(question.random("wrong answer", self.options.seed).integers(len(self.answers)))
        drawn = (self.answers[start - step] for step in range(len(self.answers)))
        right = question.answer
        return next((each for each in drawn if each != right and not same_answer(each, right)), "")

    def row(self, question: Question, written: Sequence[Draft]) -> Record:
        """Return the question's line of `rationales.jsonl`."""
        right = [each for each in written if each.is_factual]
        wrong = [each for each in written if not each.is_factual]
        factual = [each.text for each in right] or [question.rationale]
        counterfactual = [each.text for each in wrong] or [""]
        wanted = self.options.counterfactual
        return {
            "question": question.question,
            "choices": question.choices,
            "answer": question.answer,
            "contrast_answer": right[0].against if right else None,
            "rationale": factual[0],
            "counterfactual_answer": wrong[0].answer if wrong else None,
            "counterfactual_rationale": counterfactual[0] if wanted else None,
            "more_rationales": factual[1:],
            "more_counterfactual_rationales": counterfactual[1:],
        }

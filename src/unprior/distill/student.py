"""A trained student, which gives a rationale and then the answer that follows from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from unprior.distill.arguments import RunSource
from unprior.distill.questions import Question, one_line
from unprior.distill.reading import read_unanswered
from unprior.distill.settings import Reading
from unprior.distill.student_folder import StudentConfig, find_student, reading_for
from unprior.distill.teacher.flaws import loops
from unprior.distill.template import MARKER, PromptTemplate, likeliest
from unprior.engine import Model, completions, load
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import one_or_more
from unprior.runs.tables import TableSource
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import MIN_P, Sampling
from unprior.studies import no_weight_bars

REDRAFTING = Sampling(min_p=MIN_P)
FIRST_ROUND = 2  # redrafts, which are often enough


@dataclass(frozen=True)
class Prediction:
    """A student's answer to one question, and the rationale that it follows from."""

    question: str
    rationale: str
    answer: str
    probabilities: dict[str, float]
    """The probability of each choice, given the rationale; or of the free-form answer alone."""


class Student:
    """A trained student, as `load_student` returns it."""

    def __init__(self, model: Model, config: StudentConfig) -> None:
        self.model, self.config = model, config
        self.template = PromptTemplate(
            model,
            tags=config.tags,
            lists_choices=config.lists_choices,
            explains=config.explains,
            answer_tokens=config.answer_tokens,
        )
        self._up_to_the_answer = Generation(max_tokens=config.reply_tokens, stop=(MARKER,))

    def __repr__(self) -> str:
        return f"Student({self.model.name!r})"

    def ask(
        self,
        questions: TableSource | Question,
        rationales: Iterable[str | None] | str | None = None,
        *,
        choices: Sequence[str] | None = None,
        **reading: Any,
    ) -> list[Prediction]:
        """Return a prediction for each question. A given rationale replaces the student's own.

        `questions` is one question, a list of them, a DataFrame or a `Path`; a string is a
        question's text. Those with no choices get `choices`, or those that it was trained with.
        """
        if isinstance(questions, str | Question):
            questions = [questions]
        offered = self.config.choices if choices is None else Question("", choices).choices  # type: ignore[arg-type]
        questions = read_unanswered(
            questions, offered, reading_for(self.config, Reading(**reading))
        )
        given = [None] * len(questions) if rationales is None else one_or_more(rationales)
        if len(given) != len(questions) or not all(isinstance(each, str | None) for each in given):
            raise UsageError("give a list with one rationale, or None, for each question")
        if any(given) and not self.config.explains:
            raise UsageError("this student learned from labels alone, and reads no rationale")
        pairs = list(zip(questions, given, strict=True))
        own = iter(self.explain([question for question, text in pairs if text is None]))
        texts = [next(own) if text is None else one_line(text) for text in given]
        prefixes = [
            self.template.prefix(question, self.template.tokens(text))
            for question, text in zip(questions, texts, strict=True)
        ]
        return [
            Prediction(question.question, text, likeliest(shares), shares)
            for question, text, shares in zip(
                questions, texts, self.template.probabilities(prefixes), strict=True
            )
        ]

    def explain(self, questions: Sequence[Question]) -> list[str]:
        """Return the student's own rationales. Each is greedy, unless it had to be redrafted."""
        return self.redrafted(questions, self.first_drafts(questions))

    def first_drafts(self, questions: Sequence[Question]) -> list[str]:
        """Return the greedy rationales, which plain transformers also gives."""
        if not self.config.explains:
            return [""] * len(questions)
        return self._written([(each, 0) for each in questions])

    def redrafted(self, questions: Sequence[Question], first: Sequence[str]) -> list[str]:
        """Replace a rationale that strays from the label that the student gives with none.

        A small model knows a label more often than it words a reason that leads there. If no
        draft does, and it is sure of the label, it shows no rationale.
        """
        template, texts = self.template, list(first)
        if not self.config.redrafts:
            return texts
        bare = [template.prefix(each, []) for each in questions]
        direct = template.choose(bare)

        def leading(places: Sequence[int], drafts: Sequence[str]) -> set[int]:
            pairs = zip(places, drafts, strict=True)
            prefixes = [template.prefix(questions[at], template.tokens(text)) for at, text in pairs]
            found = template.settled(prefixes, [direct[at] for at in places])
            return {number for number in found if drafts[number] and not loops(drafts[number])}

        straying = sorted(set(range(len(texts))) - leading(range(len(texts)), texts))
        numbers = range(1, self.config.redrafts + 1)
        for some in (numbers[:FIRST_ROUND], numbers[FIRST_ROUND:]):
            tries = [(at, number) for at in straying for number in some]
            drafts = self._written([(questions[at], number) for at, number in tries])
            found = sorted(leading([at for at, _ in tries], drafts), reverse=True)
            mended = {tries[index][0]: drafts[index] for index in found}  # the earliest stays
            texts = [mended.get(at, text) for at, text in enumerate(texts)]
            straying = [at for at in straying if at not in mended]
        sure = template.settled([bare[at] for at in straying], [direct[at] for at in straying])
        straying = [straying[number] for number in sure]
        prefixes = [template.prefix(questions[at], template.tokens(texts[at])) for at in straying]
        for at, answer in zip(straying, template.choose(prefixes), strict=True):
            if answer != direct[at]:
                texts[at] = ""
        return texts

    def _written(self, tries: Sequence[tuple[Question, int]]) -> list[str]:
        """Write a rationale for each question: greedily at try 0, and later from a fixed seed."""
        requests = (
            self.template.request(
                self.template.prefix(question, []).source,
                [],
                self._up_to_the_answer,
                Sampler(REDRAFTING, question.random("redraft", number)) if number else None,
            )
            for question, number in tries
        )
        done, tag = completions(self.model, requests), self.template.tag("factual")
        return [one_line(each.text).removeprefix(tag).lstrip() for each in done]


@no_weight_bars()
def load_student(
    path: RunSource, *, device: str | None = None, dtype: str | None = None, pack: bool = False
) -> Student:
    """Load a student from its folder, or from the result or folder of `train` or `run`.

    The other arguments are as for `unprior.load`.
    """
    folder, config = find_student(path)
    return Student(load(folder, device=device, dtype=dtype, pack=pack), config)

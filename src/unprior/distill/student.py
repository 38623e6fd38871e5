"""A trained student, which gives a rationale and then the answer that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unprior.distill.questions import Question, one_line
from unprior.distill.student_folder import StudentConfig, find_student
from unprior.distill.template import MARKER, PromptTemplate, likeliest
from unprior.engine import GREEDY, EncodedPrompt, Model, Request, completions, load
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler


@dataclass(frozen=True)
class Prediction:
    question: str
    rationale: str
    answer: str
    probabilities: dict[str, float]
    """Of each choice, given the rationale."""


class Student:
    def __init__(self, model: Model, config: StudentConfig) -> None:
        self.model, self.config = model, config
        self.template = PromptTemplate(model, tags=config.tags)
        self._up_to_the_answer = Generation(max_tokens=config.reply_tokens, stop=(MARKER,))

    def ask(
        self, questions: Sequence[Question], rationales: Sequence[str | None] | None = None
    ) -> list[Prediction]:
        """Each question's reply. A rationale that is given takes the place of the student's own."""
        given = [None] * len(questions) if rationales is None else rationales
        if isinstance(given, str) or len(given) != len(questions):
            raise UsageError("give a list with one rationale, or None, for each question")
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
        """The student's own rationales, decoded greedily."""
        done = completions(self.model, map(self._request, questions))
        tag = self.template.tag("factual")
        return [one_line(each.text).removeprefix(tag).lstrip() for each in done]

    def _request(self, question: Question) -> Request:
        source = self.template.prefix(question, []).source
        prompt = EncodedPrompt.checked(self.model, source, self._up_to_the_answer, "the question")
        sampler = Sampler(GREEDY, np.random.default_rng(0))
        return Request(self.model, [prompt], sampler, self._up_to_the_answer)


def load_student(
    path: str | Path, *, device: str | None = None, dtype: str | None = None, pack: bool = False
) -> Student:
    """`path` is a student's folder, or the run folder that holds it. The rest is as in `load`."""
    folder, config = find_student(path)
    return Student(load(folder, device=device, dtype=dtype, pack=pack), config)

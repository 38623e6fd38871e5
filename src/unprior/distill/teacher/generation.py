"""The teacher: rationales that support one answer, decoded against another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from unprior.distill.questions import Question, one_line
from unprior.distill.settings import Teaching
from unprior.distill.teacher.prompts import FewShotPrompt
from unprior.engine import GREEDY, Batched, Contrast, EncodedPrompt, Model, Request, completions
from unprior.engine.settings import Generation
from unprior.runs.folder import Record
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import MIN_P, Sampling

VARIED = Sampling.preset("medium", min_p=MIN_P)


@dataclass(frozen=True)
class AnswerPair:
    """An answer to support, and the one to contrast it with: "" is empty, None is no contrast."""

    answer: str
    against: str | None


class Teacher:
    def __init__(self, model: Model, options: Teaching, few_shot: FewShotPrompt) -> None:
        self._model, self._options, self._few_shot = model, options, few_shot
        self._generation = Generation(max_tokens=options.max_tokens, stop=("\n",))
        self._contrast = Contrast(weight=options.weight, plausibility=options.plausibility)

    def write(self, questions: Sequence[Question]) -> Iterator[list[list[str]]]:
        """Yield each question's rationales once they are done, a list for each answer pair."""
        requests = (
            request
            for question in questions
            for side in answer_pairs(question, self._options)
            for request in self._requests(question, side)
        )
        texts = (one_line(done.text) for done in completions(self._model, requests))
        for question in questions:
            yield [
                list(islice(texts, self._options.n)) for _ in answer_pairs(question, self._options)
            ]

    def prompt(self, question: Question, answer: str) -> EncodedPrompt:
        [tokens] = self._model.encode_prompts([self._few_shot.prompt(question, answer)])
        name = f"the teacher's prompt for {question.label}"
        return EncodedPrompt.checked(self._model, tokens, self._generation, name)

    def _requests(self, question: Question, side: AnswerPair) -> Iterator[Request]:
        answers = [side.answer] if side.against is None else [side.answer, side.against]
        prompts = [self.prompt(question, answer) for answer in answers]
        mix = None if side.against is None else Batched(self._mix)
        for number in range(self._options.n):
            random = question.random("sample", side.answer, number, self._options.seed)
            sampler = Sampler(VARIED if number else GREEDY, random)
            yield Request(self._model, prompts, sampler, self._generation, mix=mix)

    def _mix(self, logits: Tensor) -> Tensor:
        """Apply the contrast, but end where the positive prompt would. Contrast alone runs on."""
        best = logits[0].argmax(-1, keepdim=True)
        endings = self._model.protection.mask((), logits.shape[-1], logits.device)
        only_best = torch.full_like(logits[0], -torch.inf).scatter_(-1, best, 0)
        return torch.where(endings[best], only_best, self._contrast(logits))


def answer_pairs(question: Question, options: Teaching) -> list[AnswerPair]:
    """Return the factual pair, unless people wrote that rationale, then the counterfactual one."""
    right, wrong = question.answer, question.wrong_answer(options.seed)
    fixed = {"greedy": None, "cd-empty": ""}
    factual = AnswerPair(right, fixed.get(options.source, wrong))
    counterfactual = AnswerPair(wrong, fixed.get(options.source, right))
    return [factual] * (options.source != "human") + [counterfactual] * options.counterfactual


def rationale_rows(
    teacher: Teacher | None, options: Teaching, questions: Sequence[Question]
) -> Iterator[Record]:
    """Yield each question's row. `teacher` may be None where only human rationales are wanted."""
    written = teacher.write(questions) if teacher else ([] for _ in questions)
    for question, texts in zip(questions, written, strict=True):
        asked = answer_pairs(question, options)
        factual = [question.rationale] if options.source == "human" else texts[0]
        counterfactual = texts[-1] if options.counterfactual else [None]
        yield {
            "question": question.question,
            "choices": question.choices,
            "answer": question.answer,
            "contrast_answer": None if options.source == "human" else asked[0].against,
            "rationale": factual[0],
            "counterfactual_answer": asked[-1].answer if options.counterfactual else None,
            "counterfactual_rationale": counterfactual[0],
            "more_rationales": factual[1:],
            "more_counterfactual_rationales": counterfactual[1:],
        }

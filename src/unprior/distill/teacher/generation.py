"""The teacher, local or served: it writes rationales, and reads them back to check them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from unprior.client.endpoint import Endpoint
from unprior.client.requests import SampleRequest
from unprior.distill.questions import Question, by_letter, one_line, same_answer
from unprior.distill.settings import Teaching
from unprior.distill.teacher.drafts import Draft, DraftPlan
from unprior.distill.teacher.prompts import FewShotPrompt, Turns
from unprior.engine import (
    Batched,
    Contrast,
    EncodedPrompt,
    Model,
    Request,
    Scored,
    completions,
    encode_prompt,
    score_tokens,
)
from unprior.engine.settings import Generation
from unprior.runs.folder import Record
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import GREEDY, MIN_P, Sampling

VARIED = Sampling.preset("medium", min_p=MIN_P)
_LEAD_IN = re.compile(r"^\W*(?:(?:so )?the )?(?:label|answer)(?: is:?|\W*:)[ *]*", re.IGNORECASE)
MOST_RIVALS = 4  # wrong choices that a reader weighs, so that many labels cost no more than five


class LocalTeacher:
    """A model in this process or on Ray, which decodes one answer's rationale against another."""

    def __init__(self, model: Model, options: Teaching, few_shot: FewShotPrompt) -> None:
        self._model, self._seed, self._few_shot = model, options.seed, few_shot
        self.chats = options.chat and model.has_chat_template
        self._generation = Generation(max_tokens=options.max_tokens, stop=("\n",), chat=self.chats)
        self._contrast = Contrast(weight=options.weight, plausibility=options.plausibility)

    def example(self, question: Question) -> object:
        """Return a prompt as the model gets it, for `RunFolder.begin`."""
        return list(self._prompt(question, question.answer).tokens)

    def write(self, drafts: Sequence[Draft]) -> Iterator[str]:
        return (
            one_line(each.text) for each in completions(self._model, map(self._request, drafts))
        )

    def read(self, drafts: Sequence[Draft]) -> list[float]:
        """Return the lead of each rationale's answer over its best rival, or else 1 or -1."""
        free = [each for each in drafts if each.question.is_free_form]
        listed = [each for each in drafts if not each.question.is_free_form]
        leads = dict(zip(free + listed, self._replied(free) + self._chosen(listed), strict=True))
        return [leads[each] for each in drafts]

    def _replied(self, drafts: Sequence[Draft]) -> list[float]:
        requests = (
            Request(
                self._model,
                [self._reading(each)],
                Sampler(GREEDY, each.question.random()),
                self._generation,
            )
            for each in drafts
        )
        replies = completions(self._model, requests)
        pairs = zip(replies, drafts, strict=True)
        return [1 if same_answer(reply.text, each.answer) else -1 for reply, each in pairs]

    def _chosen(self, drafts: Sequence[Draft]) -> list[float]:
        """Score the choices: a small model often replies with none of them."""
        offered = [[each.answer, *self._rivals(each)] for each in drafts]
        space = "" if self.chats else " "
        items = []
        for draft, choices in zip(drafts, offered, strict=True):
            prompt = self._reading(draft).tokens
            replies = [space + self._few_shot.reply(choice) for choice in choices]
            items += [Scored(prompt, each) for each in self._model.prompt_tokenizer.bare(replies)]
        scores = iter(score_tokens(self._model, items))
        return [next(scores) - max(islice(scores, len(choices) - 1)) for choices in offered]

    def _rivals(self, draft: Draft) -> list[str]:
        question = draft.question
        others = [each for each in question.distinct_choices if each != draft.answer]
        question.random("rivals", self._seed).shuffle(others)
        return sorted(others, key=lambda each: each != question.answer)[:MOST_RIVALS]

    def _reading(self, draft: Draft) -> EncodedPrompt:
        turns = self._few_shot.reading(draft.question, draft.text, listed=False)
        return self._encoded(turns, draft.question)

    def _prompt(self, question: Question, answer: str) -> EncodedPrompt:
        return self._encoded(self._few_shot.writing(question, answer), question)

    def _encoded(self, turns: Turns, question: Question) -> EncodedPrompt:
        name = f"the teacher's prompt for {question.label}"
        prompt = turns.messages if self.chats else turns.text
        return encode_prompt(self._model, prompt, name, self._generation)

    def _request(self, draft: Draft) -> Request:
        answers = [draft.answer] if draft.against is None else [draft.answer, draft.against]
        prompts = [self._prompt(draft.question, answer) for answer in answers]
        mix = None if draft.against is None else Batched(self._mix)
        random = draft.question.random("sample", draft.answer, draft.number, self._seed)
        sampler = Sampler(VARIED if draft.number else GREEDY, random)
        return Request(self._model, prompts, sampler, self._generation, mix=mix)

    def _mix(self, logits: Tensor) -> Tensor:
        """Apply the contrast, but end where the positive prompt would. Contrast alone runs on."""
        best = logits[0].argmax(-1, keepdim=True)
        endings = self._model.protection.mask((), logits.shape[-1], logits.device)
        only_best = torch.full_like(logits[0], -torch.inf).scatter_(-1, best, 0)
        return torch.where(endings[best], only_best, self._contrast(logits))


class ServedTeacher:
    """A chat model behind a URL. It gives text and no distributions, so it cannot contrast."""

    chats = True

    def __init__(self, endpoint: Endpoint, options: Teaching, few_shot: FewShotPrompt) -> None:
        self._endpoint, self._options, self._few_shot = endpoint, options, few_shot

    def example(self, question: Question) -> object:
        return self._few_shot.writing(question, question.answer).messages

    def write(self, drafts: Sequence[Draft]) -> Iterator[str]:
        return self._replies(
            [(self._few_shot.writing(each.question, each.answer), each.number) for each in drafts]
        )

    def read(self, drafts: Sequence[Draft]) -> list[float]:
        replies = self._replies(
            [(self._few_shot.reading(each.question, each.text, listed=True), 0) for each in drafts]
        )
        pairs = zip(replies, drafts, strict=True)
        return [1 if self._gives(reply, each) else -1 for reply, each in pairs]

    def _gives(self, reply: str, draft: Draft) -> bool:
        forms = [draft.answer, self._few_shot.reply(draft.answer)]
        for letter, choice in by_letter(draft.question.choices).items():
            forms += [f"({letter}) {choice}", f"({letter})"] * (choice == draft.answer)
        replies = (reply, _LEAD_IN.sub("", reply))
        return any(same_answer(each, form) for each in replies for form in forms)

    def _replies(self, numbered: Sequence[tuple[Turns, int]]) -> Iterator[str]:
        requests = [
            SampleRequest(
                turns.messages,
                Sampling() if number else GREEDY,
                self._options.max_tokens,
                seed=self._options.seed + number,
                any_temperature=True,
            )
            for turns, number in numbered
        ]
        return (one_line(sample.text) for [sample] in self._endpoint.stream(requests))


Teacher = LocalTeacher | ServedTeacher


def teacher_of(model: Model | Endpoint, options: Teaching, few_shot: FewShotPrompt) -> Teacher:
    if isinstance(model, Endpoint):
        return ServedTeacher(model, options, few_shot)
    return LocalTeacher(model, options, few_shot)


def rationale_rows(
    teacher: Teacher, plan: DraftPlan, questions: Sequence[Question]
) -> Iterator[Record]:
    """Yield each question's row, unchecked."""
    wanted = [plan.drafts(question) for question in questions]
    texts = teacher.write([each for own in wanted for each in own])
    for question, own in zip(questions, wanted, strict=True):
        yield plan.row(question, [replace(each, text=next(texts)) for each in own])

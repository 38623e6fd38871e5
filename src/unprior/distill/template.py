"""The student's prompt template. Training and answering both take their tokens from here."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
from scipy.special import softmax

from unprior.distill.questions import Question, one_line
from unprior.distill.student_folder import LEAST_ANSWER_TOKENS
from unprior.engine import EncodedPrompt, Model, Request, Scored, completions, score_tokens
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import GREEDY

MARKER = "So the answer is"
MOST_TOKENS = 4096  # in a question or a target, outside training
KEPT_PIECES = 4096  # the marker and the choices come again in every prefix
RationaleKind = Literal["factual", "counterfactual", "none"]
KINDS: tuple[RationaleKind, ...] = ("factual", "counterfactual", "none")


@dataclass(frozen=True)
class AnswerPrefix:
    """The tokens before an answer: the input, and the target up to "So the answer is"."""

    source: Sequence[int]
    lead: Sequence[int]
    choices: Sequence[str]
    """Empty for a free-form answer."""


class PromptTemplate:
    """Turns a question and a rationale into a model's tokens, and scores the choices after them."""

    def __init__(
        self,
        model: Model,
        max_length: int = MOST_TOKENS,
        tags: bool = False,
        *,
        lists_choices: bool = True,
        explains: bool = True,
        answer_tokens: int = LEAST_ANSWER_TOKENS,
    ) -> None:
        self.model, self.tags = model, tags
        self.lists_choices, self.explains = lists_choices, explains
        self._answer_tokens = answer_tokens
        self.max_length = min(max_length, model.context_length or max_length)
        self.eos: int = model.tokenizer.eos_token_id
        if self.eos is None:
            raise UsageError(f"{model.name} has no end-of-text token to learn: use another model")
        self._piece = lru_cache(KEPT_PIECES)(partial(_piece, model.tokenizer))

    def check(self, questions: Iterable[Question]) -> None:
        """Refuse questions that do not fit, before the teacher spends hours on them."""
        for question in questions:
            self.prefix(question, [], "counterfactual")

    def tokens(self, text: str) -> list[int]:
        """Encode text that follows other text: after a space, and with no special tokens."""
        return [*self._piece(text)]

    def tag(self, kind: RationaleKind) -> str:
        return f"[{'factual' if kind == 'none' else kind}]" if self.tags else ""

    def text(self, question: Question, kind: RationaleKind = "factual") -> str:
        """Return the student's input."""
        listed = f" Choices: {question.lettered}" if self.lists_choices and question.choices else ""
        return f"{self.tag(kind)} Question: {question.question}{listed}".lstrip()

    def source(self, text: str) -> list[int]:
        encode = partial(_encode, self.model.tokenizer)
        if self.model.is_encoder_decoder:
            return encode(text)
        return self.model.prompt_tokenizer.opening + encode(
            text + "\nReply:", add_special_tokens=False
        )

    def prefix(
        self, question: Question, rationale: Sequence[int], kind: RationaleKind = "factual"
    ) -> AnswerPrefix:
        """Return the tokens before the answer. The rationale is cut so that every choice fits."""
        source = self.source(self.text(question, kind))
        tag, marker = self.tokens(self.tag(kind)), self.tokens(MARKER) * self.explains
        room = self.room(question, source) - len(tag) - len(marker)
        if room < 1 or len(source) > self.max_length:
            raise self.too_long(question)
        return AnswerPrefix(source, [*tag, *rationale[:room], *marker], question.distinct_choices)

    def room(self, question: Question, source: Sequence[int]) -> int:
        """Return how many of a target's tokens are left beside the longest answer."""
        most = self.max_length
        if not self.model.is_encoder_decoder and self.model.context_length:
            most = min(most, self.model.context_length - len(source))
        if question.is_free_form:
            return most - 1 - max(self._answer_tokens, len(self.tokens(question.answer)))
        return most - 1 - max(map(len, self._spelled(question)))

    def too_long(self, question: Question) -> UsageError:
        return UsageError(
            f"{question.label} does not fit in "
            f"{self.max_length} tokens: shorten it"
            + (", or train with a higher --max-length" if self.max_length < MOST_TOKENS else "")
        )

    def probabilities(self, prefixes: Sequence[AnswerPrefix]) -> list[dict[str, float]]:
        """Return the probability of each choice after each prefix, or of its free-form answer."""
        scored = iter(self._scored([each for each in prefixes if each.choices]))
        written = self._written([each for each in prefixes if not each.choices])
        return [next(scored if each.choices else written) for each in prefixes]

    def choose(self, prefixes: Sequence[AnswerPrefix], guesses: Sequence[str] = ()) -> list[str]:
        """Return the likeliest answer after each prefix.

        Guesses save work and change nothing.
        """
        won = self.settled(prefixes, guesses)
        rest = iter(self.probabilities([each for at, each in enumerate(prefixes) if at not in won]))
        return [guesses[at] if at in won else likeliest(next(rest)) for at in range(len(prefixes))]

    def settled(self, prefixes: Sequence[AnswerPrefix], answers: Sequence[str]) -> set[int]:
        """Return the places where the answer has over half the probability, and so must win."""
        tried = {
            at: Scored(each.source, self._endings(each)[each.choices.index(answer)], each.lead)
            for at, (each, answer) in enumerate(zip(prefixes, answers, strict=False))
            if answer in each.choices
        }
        scores = zip(tried, score_tokens(self.model, [*tried.values()]), strict=True)
        return {at for at, score in scores if score > math.log(0.5)}

    def request(
        self,
        source: Sequence[int],
        lead: Sequence[int],
        options: Generation,
        sampler: Sampler | None = None,
    ) -> Request:
        """Return a request for the reply that opens with `lead`. With no sampler, it is greedy."""
        apart = self.model.is_encoder_decoder
        tokens = source if apart else [*source, *lead]
        prompt = EncodedPrompt.checked(self.model, tokens, options, "the question")
        request = Request(
            self.model, [prompt], sampler or Sampler(GREEDY, np.random.default_rng(0)), options
        )
        request.contexts[0].tokens += lead if apart else []
        return request

    def _written(self, prefixes: Sequence[AnswerPrefix]) -> Iterator[dict[str, float]]:
        options = Generation(max_tokens=self._answer_tokens, logprobs=0)
        requests = (self.request(each.source, each.lead, options) for each in prefixes)
        for done in completions(self.model, requests):
            yield {one_line(done.text): math.exp(sum(each.logprob for each in done.logprobs))}

    def _scored(self, prefixes: Sequence[AnswerPrefix]) -> list[dict[str, float]]:
        items = [
            Scored(prefix.source, end, prefix.lead)
            for prefix in prefixes
            for end in self._endings(prefix)
        ]
        scores = iter(score_tokens(self.model, items))
        shares = [softmax([next(scores) for _ in prefix.choices]).tolist() for prefix in prefixes]
        if any(not sum(share) > 0 for share in shares):
            raise UsageError(f"{self.model.name} gives NaN: run it in bfloat16 or float32")
        return [dict(zip(c.choices, s, strict=True)) for c, s in zip(prefixes, shares, strict=True)]

    def _spelled(self, question: Question) -> list[tuple[int, ...]]:
        spelled: dict[tuple[int, ...], str] = {}
        for choice in question.distinct_choices:
            if (other := spelled.setdefault(tuple(self.tokens(choice)), choice)) != choice:
                raise UsageError(
                    f"{question.label}: the tokenizer of {self.model.name} cannot tell {other!r} "
                    f"from {choice!r}; reword them, or use a student and a simulator that can"
                )
        return list(spelled)

    def _endings(self, prefix: AnswerPrefix) -> list[list[int]]:
        """Encode each choice. One that begins another ("new", "new york") gets an end token."""
        spelled = [self.tokens(choice) for choice in prefix.choices]
        return [
            [*own, self.eos] if sum(other[: len(own)] == own for other in spelled) > 1 else own
            for own in spelled
        ]


def _piece(tokenizer: Any, text: str) -> list[int]:
    return _encode(tokenizer, " " + text, add_special_tokens=False) if text else []


def _encode(tokenizer: Any, text: str, **options: bool) -> list[int]:
    """Encode `text`, in which a control token's name stays plain text."""
    return tokenizer.encode(text, split_special_tokens=True, verbose=False, **options)


def likeliest(shares: dict[str, float]) -> str:
    return max(shares, key=shares.__getitem__)

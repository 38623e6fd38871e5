"""From users' text and conversations to tokens."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count
from operator import ne
from typing import Any

import jinja2

from unprior.errors import UsageError

Conversation = Sequence[Mapping[str, str]]  # messages, each with a role and a content


class PromptTokenizer:
    def __init__(self, tokenizer: Any, embeddings: Any) -> None:
        self._tokenizer = tokenizer
        self._known_ids: float = getattr(embeddings, "num_embeddings", math.inf)

    def bare(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokens with nothing added."""
        return self._tokenize(texts, add_special_tokens=False)

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokens to be continued: with the tokenizer's BOS, if it adds one, but never its EOS."""
        return [self.opening + tokens for tokens in self.bare(texts)]

    def sources(self, texts: Sequence[str]) -> list[list[int]]:
        """An encoder's input, with all that the tokenizer adds."""
        return self._tokenize(texts)

    @cached_property
    def opening(self) -> list[int]:
        """What the tokenizer puts in front of a text."""
        [whole], [bare] = self.sources(["a"]), self.bare(["a"])
        starts = (at for at in range(len(whole)) if whole[at : at + len(bare)] == bare)
        return whole[: next(starts, 0)]

    def render(self, messages: Conversation, date: str | None = None) -> str:
        template = self._tokenizer.get_chat_template()
        if date is not None:  # shadows the function that templates ask for today's date
            template = "{% macro strftime_now(_) %}{{ fixed_date }}{% endmacro %}" + template
        return self._chat(messages, tokenize=False, chat_template=template, fixed_date=date)

    def conversation(self, messages: Conversation) -> list[int]:
        """The tokens of `render`. A control token's name inside a message stays plain text."""
        _check_text(message["content"] for message in messages)
        options = {"sanitize_control_tokens": True, "tokenizer_kwargs": {"verbose": False}}
        return self._known([self._chat(messages, return_dict=False, **options)])[0]

    def _chat(self, messages: Conversation, **options: Any) -> Any:
        try:
            return self._tokenizer.apply_chat_template(
                list(messages), add_generation_prompt=True, **options
            )
        except (jinja2.TemplateError, ValueError) as error:
            raise UsageError(f"the model's chat template refuses this prompt: {error}") from None

    def _tokenize(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        _check_text(texts)
        encoded = self._tokenizer(
            list(texts), return_attention_mask=False, verbose=False, **options
        )
        return self._known(encoded["input_ids"])

    def _known(self, rows: list[list[int]]) -> list[list[int]]:
        highest = max(chain.from_iterable(rows), default=0)
        if highest >= self._known_ids:
            raise UsageError(
                f"the model has no embedding for the token {self._tokenizer.decode([highest])!r}: "
                "use the tokenizer that it was trained with"
            )
        return rows


def _check_text(texts: Iterable[str]) -> None:
    for text in texts:
        if re.search("[\ud800-\udfff]", text):
            raise UsageError(f"{text[:40]!r} holds bytes that are not text: save it as UTF-8")


def checked_pairs(pairs: Iterable[tuple[str, str]], shape: str) -> list[tuple[str, str]]:
    listed = list(pairs)
    for pair in listed:
        if not isinstance(pair, list | tuple) or [isinstance(x, str) for x in pair] != [True, True]:
            raise UsageError(f"expected a list of {shape} pairs of strings, but found {pair!r:.60}")
    return listed


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many tokens the two start with in common."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))

"""From users' text and conversations to tokens."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import jinja2

from unprior.errors import UsageError

Conversation = Sequence[Mapping[str, str]]  # messages, each with a role and a content

GUARD = "\U0010fffd"  # a private-use character, set inside a control token's name to disarm it


class Encoder:
    def __init__(self, tokenizer: Any, embeddings: Any) -> None:
        self._tokenizer = tokenizer
        self._known_ids: float = getattr(embeddings, "num_embeddings", math.inf)

    def bare(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        """Tokens with nothing added."""
        return self._tokenize(texts, add_special_tokens=False, **options)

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

    def render(self, messages: Conversation) -> str:
        """The conversation in the model's chat template, up to the start of its reply."""
        try:
            return self._tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=True
            )
        except jinja2.TemplateError as error:
            raise UsageError(f"the model's chat template refuses this prompt: {error}") from None

    def conversation(self, messages: Conversation) -> list[int]:
        """The tokens of `render`. A control token's name inside a message stays plain text."""
        if not any(self._control.search(message["content"]) for message in messages):
            return self.bare([self.render(messages)])[0]
        guarded = [
            {**message, "content": self._control.sub(_guard, message["content"])}
            for message in messages
        ]
        tokens = []
        for index, part in enumerate(self._control.split(self.render(guarded))):
            is_text = index % 2 == 0
            tokens += self.bare([part.replace(GUARD, "")], split_special_tokens=is_text)[0]
        return tokens

    @cached_property
    def _control(self) -> re.Pattern[str]:
        added = self._tokenizer.added_tokens_decoder.values()
        names = sorted((token.content for token in added if token.special), key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def _tokenize(self, texts: Sequence[str], **options: Any) -> list[list[int]]:
        for text in texts:
            if re.search("[\ud800-\udfff]", text):
                raise UsageError(f"{text[:40]!r} holds bytes that are not text: save it as UTF-8")
        encoded = self._tokenizer(
            list(texts), return_attention_mask=False, verbose=False, **options
        )
        highest = max(chain.from_iterable(encoded["input_ids"]), default=0)
        if highest >= self._known_ids:
            raise UsageError(
                f"the model has no embedding for the token {self._tokenizer.decode([highest])!r}: "
                "use the tokenizer that it was trained with"
            )
        return encoded["input_ids"]


def _guard(name: re.Match[str]) -> str:
    return name[0][0] + GUARD + name[0][1:]


def checked_pairs(pairs: Iterable[tuple[str, str]], shape: str) -> list[tuple[str, str]]:
    listed = list(pairs)
    for pair in listed:
        if not isinstance(pair, list | tuple) or [isinstance(x, str) for x in pair] != [True, True]:
            raise UsageError(f"expected a list of {shape} pairs of strings, but found {pair!r:.60}")
    return listed


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens the two start with in common."""
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)

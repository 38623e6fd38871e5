"""Turns users' text and conversations into tokens."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count
from operator import ne
from typing import Any

from unprior.engine.chat.messages import Conversation
from unprior.engine.chat.template import ChatTemplate
from unprior.engine.settings import Generation
from unprior.errors import UsageError


class PromptTokenizer:
    """Tokenizes prompts, and refuses any token that the model has no embedding for."""

    def __init__(self, tokenizer: Any, embeddings: Any) -> None:
        self._tokenizer = tokenizer
        self.template = ChatTemplate(tokenizer)
        self._known_ids: float = getattr(embeddings, "num_embeddings", math.inf)

    def bare(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenize texts, and add no special token."""
        return self._tokenize(texts, add_special_tokens=False)

    def prompts(self, texts: Sequence[str], add_bos: bool = True) -> list[list[int]]:
        """Tokenize texts to be continued: one BOS if the tokenizer adds it, and never its EOS."""
        opening = self.opening if add_bos else []
        return [
            tokens if tokens[: len(opening)] == opening else opening + tokens
            for tokens in self.bare(texts)
        ]

    def sources(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenize an encoder's inputs, with every special token that the tokenizer adds."""
        return self._tokenize(texts)

    @cached_property
    def opening(self) -> list[int]:
        """The tokens that the tokenizer puts in front of a text: its BOS, or none."""
        [whole], [bare] = self.sources(["a"]), self.bare(["a"])
        starts = (at for at in range(len(whole)) if whole[at : at + len(bare)] == bare)
        return whole[: next(starts, 0)]

    def conversation(self, messages: Conversation, options: Generation | None = None) -> list[int]:
        """Tokenize a conversation as `generate` does."""
        options = options or Generation()
        _check_text(message.get("content") or "" for message in messages)
        others = [[*map(dict, messages)], options.tools, options.chat_template_kwargs]
        _check_text([json.dumps(others, ensure_ascii=False, skipkeys=True, default=str)])
        return self._known([self.template.tokens(messages, options)])[0]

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


def listed(things: Any, what: str) -> list[Any]:
    """Return `things` as a list. Refuses what would give its keys, its column names or no order."""
    if hasattr(things, "columns") or isinstance(things, Mapping):
        raise UsageError(
            f"expected a list of {what}, got a {type(things).__name__}: "
            "pass the column or the values that hold them"
        )
    if isinstance(things, str | bytes | set | frozenset) or not isinstance(things, Iterable):
        raise UsageError(f"expected a list of {what}, got {type(things).__name__} {things!r:.60}")
    return list(things)


def checked_pairs(pairs: Iterable[tuple[str, str]], shape: str) -> list[tuple[str, str]]:
    """Return the pairs as a list, if each is two strings. `shape` names them in an error."""
    given = listed(pairs, f"{shape} pairs of strings")
    for pair in given:
        if not isinstance(pair, list | tuple) or [isinstance(x, str) for x in pair] != [True, True]:
            raise UsageError(f"expected a list of {shape} pairs of strings, but found {pair!r:.60}")
    return given


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """Count the tokens that two sequences have in common at their start."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))

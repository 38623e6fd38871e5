"""Follows one sample through a JSON schema's grammar, and says which tokens may come next."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer

from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.grammar import JsonPlace, grammar_of
from unprior.sampling.pause import Pause
from unprior.sampling.reasoning import START, ReplySplitter
from unprior.sampling.vocabulary import Vocabulary


class TokenTables:
    """What grammars need to know of a model's tokens. A set of tokens has a bit for each."""

    def __init__(self, model: Model) -> None:
        tokenizer, vocabulary = model.tokenizer, model.protection.vocabulary
        self._size = max(model.vocab_size, len(tokenizer))
        try:
            self.tokenizer: LLTokenizer = from_tokenizer(
                tokenizer, self._size, sorted(model.eos_ids), LLTokenizer.json_slices()
            )
        except ValueError as error:
            raise UsageError(f"json_schema cannot use this model's tokenizer: {error}") from None
        self.matcher = lru_cache(maxsize=8)(self._matcher)
        self.not_ends = ~self._bits(model.eos_ids)
        self.spaces = self._bits(at for at, text in enumerate(vocabulary.texts) if text.isspace())
        added = {token: each.content for token, each in vocabulary.added.items()}
        self.openers = self._bits(
            token
            for token, name in added.items()
            if len(name) > 2 and any(mark.startswith(name) for mark in vocabulary.openings)
        )

    def _matcher(self, grammar: str) -> LLMatcher:
        return LLMatcher(self.tokenizer, grammar, log_level=0)

    def _bits(self, tokens: Iterable[int]) -> np.ndarray:
        chosen = np.zeros(self._size + -self._size % 32, dtype=bool)
        chosen[list(tokens)] = True
        return np.packbits(chosen, bitorder="little")


_TABLES: WeakKeyDictionary[Vocabulary, TokenTables] = WeakKeyDictionary()


class JsonState(NamedTuple):
    tokens: int = 0
    """How many the grammar has taken."""
    place: JsonPlace = JsonPlace()
    spaced: bool = False
    """Whether the last token was a space before the answer."""


class JsonAnswer(Pause):
    """The grammar binds from the answer's first token. As a `Pause`, it keeps XTC to the values."""

    def __init__(self, model: Model, options: Generation) -> None:
        assert options.json_schema is not None
        self._vocabulary = model.protection.vocabulary
        if self._vocabulary not in _TABLES:
            _TABLES[self._vocabulary] = TokenTables(model)
        self._tables = _TABLES[self._vocabulary]
        self._matcher = self._tables.matcher(grammar_of(options.json_schema)).deep_copy()
        thinking = options.chat_template_kwargs.get("enable_thinking", options.thinking)
        self._may_think = thinking is not False
        self.state = JsonState()

    @property
    def error(self) -> UsageError | None:
        """Set if the grammar has met one of llguidance's limits."""
        if not self._matcher.is_error():
            return None
        reason = self._matcher.get_error().partition("\n")[0][:300]
        return UsageError(f"json_schema cannot be enforced: {reason}")

    def holds(self, *_: Any, **__: Any) -> bool:
        return not (self.state.tokens and self.state.place.in_value)

    def binds(self, splitter: ReplySplitter) -> bool:
        """Whether the next token may be the grammar's."""
        return bool(self.state.tokens) or (splitter.in_answer and not splitter.within_mark)

    def allowed(self, splitter: ReplySplitter) -> np.ndarray:
        """The tokens that may come next."""
        tables = self._tables
        if not self.binds(splitter):
            return tables.not_ends
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8, len(tables.not_ends))
        if not self.state.tokens and splitter.section is START:
            if self._may_think:
                bits = bits | tables.openers
            if splitter.thought and not self.state.spaced:
                bits = bits | tables.spaces
        return bits

    def take(self, token: int) -> None:
        """Follow a token that was drawn while the grammar `binds`, and did not end the sample."""
        [text], state = self._vocabulary.spell([token]), self.state
        if state.tokens or self._matcher.validate_tokens([token]):
            self._matcher.consume_token(token)
            self.state = JsonState(state.tokens + 1, state.place.after(text))
        else:
            self.state = JsonState(spaced=text.isspace())

    def restore(self, state: JsonState) -> None:
        if state.tokens < self.state.tokens:
            self._matcher.rollback(self.state.tokens - state.tokens)
        self.state = state

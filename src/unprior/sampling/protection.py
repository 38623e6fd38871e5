"""The tokens that XTC leaves alone."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from unprior.sampling.grammar import STRUCTURE, is_structure
from unprior.sampling.vocabulary import Vocabulary


class Protection:
    """Builds the masks of the tokens that XTC may not remove.

    They are end tokens, control tokens, line breaks, the words that a user adds and, in JSON, the
    tokens that open or close a value.
    """

    def __init__(self, tokenizer: Any, eos_ids: Iterable[int]) -> None:
        self._tokenizer = tokenizer
        self._eos_ids = set(eos_ids)
        self.vocabulary = Vocabulary(tokenizer)
        self.mask = lru_cache(maxsize=64)(self._mask)

    def _mask(self, words: tuple[str, ...], vocab: int, device: torch.device) -> Tensor:
        ids = self._structural_ids.union(*map(self._word_ids, words))
        mask = torch.zeros(vocab, dtype=torch.bool)
        mask[[token for token in ids if token < vocab]] = True
        return mask.to(device)

    @cached_property
    def _structural_ids(self) -> set[int]:
        tokenizer = self._tokenizer
        # Chat markers such as <think> are added tokens, but often not flagged as special.
        control = {token for token, each in self.vocabulary.added.items() if each.content.strip()}
        line_breaks = {token for token, text in enumerate(self.vocabulary.texts) if "\n" in text}
        return self._eos_ids | control | set(tokenizer.all_special_ids) | line_breaks

    def _word_ids(self, word: str) -> set[int]:
        """Return the word's tokens, as written in the middle and at the start of a sentence."""
        if word == STRUCTURE:
            return {token for token, text in enumerate(self.vocabulary.texts) if is_structure(text)}
        word = word.strip()
        forms = [gap + form for form in (word, word[:1].upper() + word[1:]) for gap in ("", " ")]
        pieces = {
            token
            for form in forms
            for token in self._tokenizer.encode(form, add_special_tokens=False)
        }
        return {token for token in pieces if self.vocabulary.decode([token]).strip()}

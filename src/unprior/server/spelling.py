"""Tokens as log-probabilities name them."""

import re

from transformers.convert_slow_tokenizer import bytes_to_unicode

from unprior.engine import Model
from unprior.sampling.vocabulary import INCOMPLETE

BYTES = {letter: byte for byte, letter in bytes_to_unicode().items()}


class Spelling:
    """Worked out once, so that answering needs no tokenizer."""

    def __init__(self, model: Model) -> None:
        self._vocabulary = model.protection.vocabulary
        self._fragments = {
            token: _bytes_in(model.tokenizer.convert_ids_to_tokens(token))
            for token, text in enumerate(self._vocabulary.texts)
            if INCOMPLETE in text
        }

    def text(self, token: int) -> str:
        return self._vocabulary.spell([token])[0]

    def utf8(self, token: int) -> list[int]:
        """Exact also for a token that holds only part of a character."""
        return self._fragments.get(token) or list(self.text(token).encode())

    def length(self, token: int) -> int:
        """How many characters begin in it."""
        return sum(byte >> 6 != 0b10 for byte in self.utf8(token))


def _bytes_in(piece: str) -> list[int] | None:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return [int(byte[1], 16)]
    return [BYTES[letter] for letter in piece] if set(piece) <= BYTES.keys() else None

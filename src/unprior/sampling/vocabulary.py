"""What each token says, for the samplers that read text."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @cached_property
    def texts(self) -> list[str]:
        """Each token as it reads after another, since some tokenizers drop a leading space."""
        tokenizer = self._tokenizer
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1:]
        rows = [anchor, *([*anchor, token] for token in range(len(tokenizer)))]
        lead, *texts = tokenizer.batch_decode(rows, clean_up_tokenization_spaces=False)
        return [text.removeprefix(lead) for text in texts]

    @cached_property
    def boundaries(self) -> frozenset[int]:
        """The special tokens, which part documents and a chat's turns."""
        tokenizer = self._tokenizer
        flagged = {token for token, each in tokenizer.added_tokens_decoder.items() if each.special}
        return frozenset(flagged.union(tokenizer.all_special_ids) - {tokenizer.unk_token_id})

    def spell(self, tokens: Iterable[int]) -> list[str]:
        """A model may have more ids than its tokenizer. Those say nothing."""
        texts = self.texts
        return [texts[token] if token < len(texts) else "" for token in tokens]

"""From a growing list of tokens to text that can be shown as it comes."""

from collections.abc import Sequence
from typing import Any

INCOMPLETE = "\ufffd"  # how a character's first bytes decode, until the rest arrive


class Detokenizer:
    def __init__(self, tokenizer: Any, lead_in: Sequence[int], stops: Sequence[str]) -> None:
        """`lead_in` is the prompt, whose end decides whether the first token brings a space."""
        self._tokenizer, self._stops = tokenizer, stops
        tails = (list(lead_in[-length:]) for length in range(4, 8))
        self._settled_tokens = next((t for t in tails if INCOMPLETE not in self._decode(t)[:1]), [])
        self._fresh_tokens: list[int] = []
        self._settled = ""
        self._shown = 0
        self.text = ""

    def add(self, token: int) -> None:
        self._fresh_tokens.append(token)

    def catch_up(self) -> None:
        """Bring `text` up to date. A token's text can depend on those before it."""
        known = self._decode(self._settled_tokens)
        fresh = self._decode(self._settled_tokens + self._fresh_tokens)[len(known) :]
        self.text = self._settled + fresh
        if fresh and not fresh.endswith(INCOMPLETE):
            self._settled = self.text
            self._settled_tokens, self._fresh_tokens = self._fresh_tokens, []

    def cut_at_stop(self, searched: int) -> bool:
        """End the text at the first stop string that reaches past `searched` characters."""
        found = (self.text.find(stop, max(0, searched - len(stop) + 1)) for stop in self._stops)
        starts = [start for start in found if start >= 0]
        if starts:
            self.text = self.text[: min(starts)]
        return bool(starts)

    @property
    def certain(self) -> int:
        """How many characters no later token can change."""
        return len(self.text.rstrip(INCOMPLETE))

    def unshown(self, *, final: bool) -> str:
        """New text, without an ending that may turn out to be the start of a stop string."""
        end = len(self.text)
        if not final:
            end = self.certain
            end -= max((_overlap(self.text[:end], stop) for stop in self._stops), default=0)
        piece = self.text[self._shown : end]
        self._shown += len(piece)
        return piece

    def _decode(self, tokens: list[int]) -> str:
        if not tokens:
            return ""
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )


def _overlap(text: str, stop: str) -> int:
    return next((size for size in range(len(stop) - 1, 0, -1) if text.endswith(stop[:size])), 0)

"""The incremental detokenizer: from a growing list of tokens to text that can be shown."""

from collections.abc import Sequence
from typing import Any

from unprior.sampling.vocabulary import INCOMPLETE


class Detokenizer:
    """Works on the end of the text alone, so that a step costs the same at any length."""

    def __init__(self, tokenizer: Any, lead_in: Sequence[int], stops: Sequence[str]) -> None:
        """`lead_in` is the prompt, whose end decides whether the first token brings a space."""
        self._tokenizer, self._stops = tokenizer, stops
        self._stop_starts = frozenset(stop[0] for stop in stops)
        tails = (list(lead_in[-length:]) for length in range(4, 8))
        self._settled_tokens = next((t for t in tails if INCOMPLETE not in self._decode(t)[:1]), [])
        self._fresh_tokens: list[int] = []
        self._released: list[str] = []
        self._released_length = 0
        self._settled_length = 0  # the characters that come from tokens before the fresh ones
        self._tail = ""  # all that follows the released text

    @property
    def text(self) -> str:
        return "".join(self._released) + self._tail

    @property
    def certain(self) -> int:
        """How many characters no later token can change."""
        return self._released_length + len(self._tail.rstrip(INCOMPLETE))

    def add(self, token: int, piece: str | None = None) -> None:
        """`piece` is the token's text from `Vocabulary.pieces`, which saves decoding it."""
        if piece and self._settled_length and not self._fresh_tokens:
            self._tail += piece
            self._settled_length += len(piece)
            self._settled_tokens = [token]
        else:
            self._fresh_tokens.append(token)

    def catch_up(self) -> None:
        """Decode the fresh tokens. A token's text can depend on those before it."""
        if not self._fresh_tokens:
            return
        known = self._decode(self._settled_tokens)
        fresh = self._decode(self._settled_tokens + self._fresh_tokens)[len(known) :]
        held = self._settled_length - self._released_length  # below 0 if fresh text was released
        self._tail = self._tail[:held] + fresh if held >= 0 else fresh[-held:]
        if fresh and not fresh.endswith(INCOMPLETE):
            self._settled_length += len(fresh)
            self._settled_tokens, self._fresh_tokens = self._fresh_tokens, []

    def cut_at_stop(self, searched: int) -> bool:
        """End the text at the first stop string that reaches past `searched` characters."""
        if self._stop_starts.isdisjoint(self._tail):
            return False
        searched -= self._released_length
        found = (self._tail.find(stop, max(0, searched - len(stop) + 1)) for stop in self._stops)
        starts = [start for start in found if start >= 0]
        if starts:
            self._tail = self._tail[: min(starts)]
        return bool(starts)

    def release(self, final: bool) -> str:
        """Return the new text, without an ending that may turn out to start a stop string."""
        piece = self._tail
        if not final:
            piece = piece.rstrip(INCOMPLETE)
            if not self._stop_starts.isdisjoint(piece):
                piece = piece[: len(piece) - max(_overlap(piece, stop) for stop in self._stops)]
        if piece:
            self._released.append(piece)
            self._released_length += len(piece)
            self._tail = self._tail[len(piece) :]
        return piece

    def _decode(self, tokens: list[int]) -> str:
        if not tokens:
            return ""
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )


def _overlap(text: str, stop: str) -> int:
    """The length of the longest end of `text` that is an unfinished `stop`."""
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return 0 if at < 0 else len(text) - at

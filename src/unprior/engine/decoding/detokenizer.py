"""The incremental detokenizer: from a growing list of tokens to text in whole characters."""

import codecs
from collections.abc import Sequence
from itertools import groupby

from unprior.sampling.vocabulary import INCOMPLETE, Vocabulary


class Detokenizer:
    """Decodes only the newest tokens, so that a step costs the same at any length."""

    def __init__(self, vocabulary: Vocabulary, lead_in: Sequence[int] = ()) -> None:
        """`lead_in` is the prompt, whose end decides whether the first token brings a space."""
        self._vocabulary, self._bytes = vocabulary, vocabulary.bytes
        tails = (list(lead_in[-length:]) for length in range(4, 8))
        self._before = next((t for t in tails if INCOMPLETE not in self._decode(t)[:1]), [])
        self.unread: list[int] = []
        """Append tokens here. The next `read` decodes them."""
        self._unfinished: list[int] = []  # tokens that were read, and end within a character
        self._returned = 0  # how many of their characters have been returned
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._settled = False  # some text has been returned, and no character is unfinished

    def __copy__(self) -> "Detokenizer":
        other = object.__new__(Detokenizer)
        vars(other).update(vars(self), unread=[*self.unread], _unfinished=[*self._unfinished])
        other._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        other._utf8.setstate(self._utf8.getstate())
        return other

    @property
    def within_character(self) -> bool:
        """Whether the tokens that were read end in part of a character."""
        return bool(self._unfinished or self._utf8.getstate()[0])

    def add(self, token: int, piece: str | None = None) -> str:
        """Read one more token. `piece` is its text from `Vocabulary.pieces`, which saves time."""
        if piece and self._settled and not self.unread:
            self._before = [token]
            return piece
        self.unread.append(token)
        return self.read()

    def read(self, final: bool = False) -> str:
        """Return the text that the unread tokens add. Unless `final`, half a character waits."""
        tokens, self.unread = self.unread, []
        text = ""
        # A tokenizer that spells characters as byte tokens spoils a whole run for one bad byte.
        for are_bytes, run in groupby(tokens, self._bytes.__contains__):
            if are_bytes:
                text += self._read_tokens([], final=True)
                text += self._utf8.decode(bytes(self._bytes[token] for token in run))
                self._before = self._vocabulary.anchor
            else:
                text += self._utf8.decode(b"", final=True) + self._read_tokens([*run], final=False)
        if final:
            text += self._utf8.decode(b"", final=True) + self._read_tokens([], final=True)
        self._settled = bool(text) and not (self._unfinished or self._utf8.getstate()[0])
        return text

    def _read_tokens(self, tokens: list[int], final: bool) -> str:
        """A token's text can depend on those before it, so they are decoded together."""
        self._unfinished += tokens
        if not self._unfinished:
            return ""
        known = self._decode(self._before)
        whole = self._decode(self._before + self._unfinished)[len(known) :]
        certain = whole if final else whole.rstrip(INCOMPLETE)
        text, self._returned = certain[self._returned :], len(certain)
        if final or (whole and certain == whole):
            self._before = self._unfinished if whole else self._before
            self._unfinished, self._returned = [], 0
        return text

    def _decode(self, tokens: list[int]) -> str:
        return self._vocabulary.decode(tokens) if tokens else ""

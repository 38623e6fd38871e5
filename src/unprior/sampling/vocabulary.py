"""What each token says, for the samplers that read text."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

from unprior.sampling.reasoning import Section, openings_of

INCOMPLETE = "\ufffd"  # how a character's first bytes decode, until the rest arrive
FENCE_MARKS = frozenset("`~\n")


class Vocabulary:
    """Tables of a tokenizer's tokens, each made when it is first needed."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @cached_property
    def texts(self) -> list[str]:
        """Each token's text. It is decoded after another, as some tokenizers drop a first space."""
        tokenizer, anchor = self._tokenizer, self.anchor
        rows = [anchor, *([*anchor, token] for token in range(len(tokenizer)))]
        lead, *texts = tokenizer.batch_decode(rows, clean_up_tokenization_spaces=False)
        return [text.removeprefix(lead) for text in texts]

    @cached_property
    def added(self) -> Mapping[int, Any]:
        """The added tokens. mistral-common has none: it lists its control tokens as special."""
        if getattr(self._tokenizer, "backend", None) == "mistral_common":
            return {}
        return self._tokenizer.added_tokens_decoder

    @cached_property
    def boundaries(self) -> frozenset[int]:
        """The special tokens, which part documents and a chat's turns."""
        tokenizer = self._tokenizer
        flagged = {token for token, each in self.added.items() if each.special}
        return frozenset(flagged.union(tokenizer.all_special_ids) - {tokenizer.unk_token_id})

    @cached_property
    def fence_tokens(self) -> frozenset[int]:
        """The only tokens that can open or close a fenced code block."""
        marked = (at for at, text in enumerate(self.texts) if not FENCE_MARKS.isdisjoint(text))
        return self.boundaries.union(marked)

    @cached_property
    def pieces(self) -> dict[int, str]:
        """The text of each token that adds the same whole characters wherever it stands.

        Empty for a tokenizer whose tokens change their neighbours' text.
        """
        pieces = {
            token: text
            for token, text in enumerate(self.texts)
            if text and INCOMPLETE not in text and token not in self.boundaries
        }
        pieces.pop(self._tokenizer.unk_token_id, None)
        sample = list(pieces)[:: len(pieces) // 500 + 1]
        lead, whole = (
            self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
            for tokens in (self.anchor, self.anchor + sample)
        )
        return pieces if whole == lead + "".join(pieces[token] for token in sample) else {}

    @cached_property
    def special_names(self) -> dict[int, str]:
        """How each special token is written. `decode` leaves these out."""
        tokens = list(self.boundaries)
        return dict(zip(tokens, self._tokenizer.convert_ids_to_tokens(tokens), strict=True))

    @cached_property
    def bytes(self) -> dict[int, int]:
        """The tokens such as `<0xE6>`, which spell rare characters, and the byte of each."""
        names = {f"<0x{byte:02X}>": byte for byte in range(0x80, 0x100)}
        tokens = self._tokenizer.convert_tokens_to_ids(list(names))
        return {
            token: byte
            for token, byte in zip(tokens, names.values(), strict=True)
            if token not in (None, self._tokenizer.unk_token_id)
            and self.decode([token]) == INCOMPLETE
        }

    @cached_property
    def openings(self) -> Mapping[str, Section]:
        """The marks that open reasoning."""
        return openings_of(self._tokenizer)

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    @cached_property
    def anchor(self) -> list[int]:
        """An ordinary token, to decode others after."""
        return self._tokenizer.encode("a", add_special_tokens=False)[-1:]

    def turn_start(self, tokens: Sequence[int], least: int = 0) -> int:
        """The place after the last boundary token, or `least` if there is none from there on."""
        backwards = map(self.boundaries.__contains__, reversed(tokens))
        return next(compress(range(len(tokens), least, -1), backwards), least)

    def spell(self, tokens: Iterable[int]) -> list[str]:
        """Return each token's text, which is empty for an id that only the model has."""
        texts = self.texts
        return [texts[token] if token < len(texts) else "" for token in tokens]

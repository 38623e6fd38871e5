"""Document text to put between a definition and its query."""

import re
from collections.abc import Sequence
from pathlib import Path

from unprior.errors import UsageError
from unprior.inputs.files import read_text
from unprior.stroop.stimuli import BUNDLED, Item


def read_sentences(path: Path | None, encoding: str | None = None) -> list[str]:
    text = read_text(path, encoding) if path else read_text(BUNDLED / "filler.txt", "utf-8")
    pieces = re.split(r"(?<=[.!?])\s+|\n\s*\n", text)
    return [" ".join(piece.split()) for piece in pieces if piece.strip()]


def filler_for(item: Item, sentences: Sequence[str], words: int) -> str:
    """Exactly `words` words, with the last sentence cut short. The same for all of an item.

    A sentence that mentions one of the item's words is passed over, since it would prime it.
    """
    own_words = "|".join(map(re.escape, [item.word, item.target, item.distractor, *item.neutrals]))
    mention = re.compile(rf"(?<!\w)({own_words})(s|es|d|ed|ing)?(?!\w)", re.IGNORECASE)
    usable = (sentence for sentence in sentences if not mention.search(sentence))
    chosen: list[str] = []
    while len(chosen) < words:
        sentence = next(usable, None)
        if sentence is None:
            raise UsageError(
                f"the filler text has only {len(chosen)} words that suit {item.word!r}: "
                "choose a shorter --distance, or give a longer text with --filler"
            )
        chosen += sentence.split()
    return " ".join(chosen[:words]).rstrip(",;:") + "." * (len(chosen) > words)

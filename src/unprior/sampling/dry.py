"""DRY (Don't Repeat Yourself): penalises a token that would carry on a run seen before."""

import math
from collections.abc import Sequence

import numpy as np

from unprior.sampling.settings import Sampling
from unprior.sampling.vocabulary import Vocabulary

MOST_PENALTY = 1e9  # as good as a ban, and far from overflow
FEW_TOKENS = 16  # quicker to add one by one than to read the history anew


class Repeats:
    """For each place in a growing history, how far the tokens before it equal the latest ones."""

    def __init__(self) -> None:
        self._tokens = self._lengths = np.empty(0, dtype=np.int64)
        self._unbroken = 0  # tokens since the last sequence breaker
        self._tail = ""  # text in which a breaker may have begun

    def penalties(
        self, history: Sequence[int], settings: Sampling, vocabulary: Vocabulary
    ) -> dict[int, float]:
        """What to take off each token's logit."""
        breakers = settings.dry_sequence_breakers
        self._find_breakers(vocabulary.spell(history[len(self._tokens) :]), breakers)
        self._catch_up(history)
        if self._unbroken < settings.dry_allowed_length:
            return {}

        window = slice(-settings.dry_penalty_last_n if settings.dry_penalty_last_n > 0 else 0, None)
        tokens, lengths = self._tokens[window], self._lengths[window]
        lengths = np.minimum(lengths, np.arange(len(tokens))).clip(max=self._unbroken)
        places = np.flatnonzero(lengths >= settings.dry_allowed_length)
        ids, owners = np.unique(tokens[places], return_inverse=True)
        longest = np.zeros_like(ids)
        np.maximum.at(longest, owners, lengths[places])

        growth = (longest - settings.dry_allowed_length) * math.log(settings.dry_base)
        sizes = np.exp(
            (math.log(settings.dry_multiplier) + growth).clip(max=math.log(MOST_PENALTY))
        )
        return {
            token: size
            for token, size, text in zip(
                ids.tolist(), sizes.tolist(), vocabulary.spell(ids), strict=True
            )
            if not any(breaker in text for breaker in breakers)
        }

    def _catch_up(self, history: Sequence[int]) -> None:
        if len(history) - len(self._tokens) > FEW_TOKENS:
            self._tokens = np.array(history)
            self._lengths = np.array([0, *_prefix_matches(history[::-1])[:0:-1]])
        for token in history[len(self._tokens) :]:
            longer = np.where(self._tokens == token, self._lengths + 1, 0)
            self._lengths = np.concatenate([[0], longer])
            self._tokens = np.append(self._tokens, token)

    def _find_breakers(self, texts: list[str], breakers: Sequence[str]) -> None:
        text = self._tail + "".join(texts)
        ends = [at + len(breaker) for breaker in breakers if (at := text.rfind(breaker)) >= 0]
        if (end := max(ends, default=0)) > len(self._tail):
            starts = len(self._tail) + np.cumsum([0, *map(len, texts[:-1])])
            self._unbroken = int((starts >= end).sum())
        else:
            self._unbroken += len(texts)
        self._tail = text[-max(map(len, breakers), default=1) :]


def _prefix_matches(tokens: Sequence[int]) -> list[int]:
    """The Z function: how many tokens from each place on equal the first ones. Linear time."""
    matches = [0] * len(tokens)
    start = end = 0  # the match that reaches furthest
    for place in range(1, len(tokens)):
        length = min(matches[place - start], end - place) if place < end else 0
        while place + length < len(tokens) and tokens[length] == tokens[place + length]:
            length += 1
        matches[place] = length
        if place + length > end:
            start, end = place, place + length
    return matches

"""Samples of one prompt that avoid each other's opening words.

The first sample to write a word owns it. Another that writes it goes back, and takes the likeliest
word that is still free. That needs no further pass, as each draft keeps its rivals.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import regex  # type: ignore[import-untyped]

from unprior.engine.decoding.request import EncodedPrompt, TokenLogprob
from unprior.engine.decoding.steered import Draft, Rivals, SteeredRequest
from unprior.engine.model import Model
from unprior.sampling.draw import NO_TOKEN
from unprior.sampling.questions import leaves_a_choice
from unprior.sampling.words import is_common, is_known, stem, words_in

OPENING_WORDS = 3  # of an answer, or of each value in JSON; common words and the prompt's aside
MOST_SWAPS = 12  # in one opening
MANY_SAMPLES = 100  # from here on, the floor falls no further


class Bar(NamedTuple):
    """What a word must clear, to stand in for another."""

    floor: float
    """Its probability, times the number of samples."""
    choice: float
    """The probability of all other words there, as a fraction of the likeliest word's."""


FIRST_WORD, LATER_WORD = Bar(0.01, 0.03), Bar(0.1, 0.1)


@dataclass(eq=False)
class Siblings:
    """What the samples of one prompt know of each other."""

    asked: frozenset[str]
    """The prompt's words, which every sample may use."""
    factual: bool
    """Whether the prompt may ask for a fact. Then the samples are left as they are."""
    owners: dict[str, object] = field(default_factory=dict)
    """By a word's stem."""
    tried: set[int] = field(default_factory=set)
    """The hashes of the paths of tokens on which a sample was sent."""
    said: set[frozenset[str]] = field(default_factory=set)
    """The words of each finished sample."""

    @staticmethod
    def of(model: Model, prompt: EncodedPrompt) -> "Siblings":
        text = model.protection.vocabulary.decode(list(prompt.tokens))
        asked = frozenset(stem(word[0]) for word in words_in(text))
        return Siblings(asked, not leaves_a_choice(prompt.request or text))

    def counts(self, word: str) -> bool:
        return not (is_common(word) or stem(word) in self.asked)


class DistinctRequest(SteeredRequest):
    def __init__(self, *arguments: Any, siblings: Siblings, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._siblings, self._name = siblings, object()
        self._swaps = 0
        self._finishing = False  # whether a word that was swapped in is not whole yet

    @property
    def wants_rivals(self) -> bool:
        opening = self._drafts[-1].words < OPENING_WORDS or bool(self._json)
        return opening and self._splitter.in_answer and not self._siblings.factual

    def advance(
        self, token: int, logprob: TokenLogprob | None = None, piece: str | None = None
    ) -> str:
        if self._finishing and token != NO_TOKEN and (rivals := self._drafts[-1].rivals):
            # A rare word's first token is easily misspelt from there, so it ends the likeliest way.
            self.sampler.history.pop()
            token, logprob = self._force(int(np.argmax(self._shares(rivals))), logprob)
            piece = None
        text = super().advance(token, logprob, piece)
        if self.completion and self.completion.text:
            self.completion = replace(self.completion, duplicate=self._repeats())
        return text

    def _take(self, token: int, logprob: TokenLogprob | None, piece: str | None = None) -> None:
        before, rewinds = self._drafts[-1], self._rewinds
        super()._take(token, logprob, piece)
        if self._rewinds != rewinds:
            self._finishing = False
        elif self._siblings.factual:
            self._drafts[-1].claimed = len(self._text)
        else:
            self._claim_words(before.claimed, before.words)

    def _unsure_from(self) -> int:
        return min(super()._unsure_from(), self._drafts[-1].claimed)

    def _claim_words(self, start: int, count: int) -> None:
        """Claim each word of the opening from `start` on, or swap the first that has an owner."""
        siblings, text, claimed = self._siblings, self._text, len(self._text)
        title = None  # a word such as "New", which begins a name if a capital follows
        for match in words_in(text, start):
            word, whole = match[0], match.end() < len(text) or self.finished
            self._finishing &= not whole
            begins = match.start()
            if title and text[title.end() : begins] == " " and word[0].isupper():
                begins = title.start()
            is_title = word.istitle() and word not in ("The", "A", "An", "I")
            title = match if is_title and not siblings.counts(word) else None
            if not self._in_value(match.start()):
                count = self._swaps = 0
            elif count < OPENING_WORDS:
                if siblings.counts(word) and (whole or is_known(word)):
                    owner = siblings.owners.setdefault(stem(word), self._name)
                    if owner is not self._name and self._swap(match, begins, count):
                        return
                    count += whole
                if not whole or (title and text[match.end() :] == " "):
                    claimed = min(claimed, begins)
        self._drafts[-1].claimed, self._drafts[-1].words = claimed, count

    def _in_value(self, place: int) -> bool:
        draft = self._drafts[self._holding(place)]
        return not draft.json or draft.json.place.after(self._text[draft.start : place]).in_value

    def _swap(self, word: regex.Match[str], begins: int, earlier_words: int) -> bool:
        """Change a word, or the name that it ends, for the likeliest free one, if any."""
        if self._swaps >= MOST_SWAPS or (earlier_words and self._carries_on_a_name(begins)):
            return False
        bar = LATER_WORD if earlier_words else FIRST_WORD
        choices = [*self._choices(word.start(), word.end(), bar)]
        if begins < word.start():
            choices += self._choices(begins, begins + 1, bar)
        if not choices:
            return False
        _, at, rank = max(choices)
        draft = self._rewind(at)
        token, logprob = self._force(rank, draft.logprob)
        self._swaps, self._finishing = self._swaps + 1, True
        self._siblings.tried |= {self._path(draft, token), self._path(draft, draft.token)}
        self._take(token, logprob)
        return True

    def _carries_on_a_name(self, start: int) -> bool:
        """Whether a word that counts comes just before. "Carbon" needs "dioxide"."""
        before = self._text[max(0, start - 40) : start]
        *_, last = None, *words_in(before)
        return bool(last and before[last.end() :] in (" ", "-") and self._siblings.counts(last[0]))

    def _force(self, rank: int, drawn: TokenLogprob | None) -> tuple[int, TokenLogprob | None]:
        """Make one of the coming token's rivals the sampler's choice."""
        rivals = self._drafts[-1].rivals
        assert rivals
        token = int(rivals.ids[rank])
        self.sampler.history.append(token)
        self.sampler.excluded = {}
        if drawn and rivals.unmodified is not None:
            return token, TokenLogprob(token, float(rivals.unmodified[rank]), drawn.top)
        return token, None

    def _choices(self, start: int, end: int, bar: Bar) -> Iterator[tuple[float, int, int]]:
        """For each token of a word, its best stand-in: the probability, the draft and the rank."""
        floor = bar.floor / min(self.options.n, MANY_SAMPLES)
        reached = 1.0  # the probability of the word's earlier tokens
        for at in range(self._holding(start), len(self._drafts) - 1):
            draft = self._drafts[at]
            if draft.start >= end or not draft.rivals:
                return
            ids, shares = draft.rivals.ids.tolist(), self._shares(draft.rivals)
            words = self._words_from(draft, ids, start)
            if _has_rivals(words, shares, bar.choice):
                for rank, word in words.items():
                    share = reached * shares[rank]
                    if share >= floor and self._is_free(draft, ids[rank], word):
                        yield share, at, rank
                        break
            reached *= shares[ids.index(draft.token)] if draft.token in ids else 0

    def _shares(self, rivals: Rivals) -> list[float]:
        bias = dict(self.sampler.settings.logit_bias)
        pairs = zip(rivals.ids.tolist(), rivals.probabilities.tolist(), strict=True)
        return [share * math.exp(min(bias.get(token, 0), 0)) for token, share in pairs]

    def _words_from(self, draft: Draft, ids: Sequence[int], start: int) -> dict[int, str]:
        """By rank, how the word at `start` would begin with each rival that can stand in.

        It must be of the same kind: capitalised, in lower case, or a number.
        """
        lead, begun = self._text[draft.start : start], self._text[start : draft.start]
        kind, words = _kind(self._text[start]), {}
        for rank, text in enumerate(self._model.protection.vocabulary.spell(ids)):
            word = begun + (rest := text.removeprefix(lead))
            fits = text.startswith(lead) and rest.isalnum() and _kind(word[0]) == kind
            if fits and (self._siblings.counts(word) or (len(word) == 1 and word not in "aAI")):
                words[rank] = word
        return words

    def _is_free(self, draft: Draft, token: int, word: str) -> bool:
        taken = len(word) > 2 and stem(word) in self._siblings.owners
        spent = token == draft.token or token in draft.blocked
        return not (taken or spent or self._path(draft, token) in self._siblings.tried)

    def _path(self, draft: Draft, token: int) -> int:
        return hash((*self._tokens[: draft.number], token))

    def _repeats(self) -> bool:
        """Whether a finished sibling has the same words, common ones and the prompt's aside."""
        every = [match[0] for match in words_in(self._text)]
        words = frozenset(map(stem, [*filter(self._siblings.counts, every)] or every))
        seen = (words := words or frozenset([self._text])) in self._siblings.said
        self._siblings.said.add(words)
        return seen


def _kind(character: str) -> tuple[bool, bool]:
    return character.isupper(), character.isdigit()


def _has_rivals(words: dict[int, str], shares: Sequence[float], least: float) -> bool:
    """False where the model has one answer in mind, however that is spelt."""
    first = stem(next(iter(words.values()), ""))
    others = [
        shares[rank]
        for rank, word in words.items()
        if not (stem(word).startswith(first) or first.startswith(stem(word)))
    ]
    return sum(others) >= least * (sum(shares[rank] for rank in words) - sum(others))

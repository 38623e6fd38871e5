"""A sample that avoids the opening words, names and worn words of its prompt's other samples.

When it writes one, it goes back and draws a stand-in from the words that are still free. That needs
no further pass, as each draft keeps its rivals.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import regex  # type: ignore[import-untyped]
import torch

from unprior.engine.decoding.request import TokenLogprob
from unprior.engine.decoding.siblings import Siblings
from unprior.engine.decoding.steered import Draft, Rivals, SteeredRequest
from unprior.sampling.chain import choose
from unprior.sampling.draw import NO_TOKEN
from unprior.sampling.words import is_known, starts_a_sentence, stem, words_in

OPENING_WORDS = 3  # common words and the prompt's aside
PROSE_OPENINGS = 10  # first words that long texts share out: rarer ones lead a story astray
MOST_SWAPS = 12  # for one word
MANY_SAMPLES = 100  # from here on, the floors fall no further
WORN_SHARE = 0.1  # of the samples, and at least two: so many may use any word
WORN_FLOOR = 0.1  # the least probability of a worn word's stand-in, as a fraction of the best
NEAR = 0.2  # a token with this fraction of another's probability is about as good
# The field is all words but the two likeliest. One right answer leaves next to none, even where a
# wrong one comes second.
FIELD = 0.005  # as a fraction of the likeliest word, enough for a whole category to have a choice
RUN_OUT = 0.01  # once the free words hold less than this of the field, what is left is noise
DETOUR = 0.03  # the least probability of another way into the answer, from its start


class Bar(NamedTuple):
    """What it takes for one word to stand in for another."""

    floor: float
    """The stand-in's probability."""
    choice: float
    """The probability of all other words there, as a fraction of the likeliest word's."""
    quota: int = 1
    """A word is free until so many samples have it."""
    field: float = math.inf
    """A field of this fraction of the likeliest word does in place of `choice`."""


class StandIns(NamedTuple):
    """The tokens that could replace one token of a word."""

    best: float
    """The probability of the likeliest, from the word's start."""
    draft: int
    ranks: list[int]


class DistinctRequest(SteeredRequest):
    def __init__(self, *arguments: Any, siblings: Siblings, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._siblings = siblings
        self._kept: set[str] = set()  # never swapped later, so that a character keeps its name
        self._unique = False  # whether it was the first to write one of them
        self._swaps = 0
        self._finishing = False  # whether what was swapped in is not whole yet
        # Whether its first words are the answer itself, and so may be taken back together.
        self._brief = siblings.wording == "choice" and not (siblings.is_prose or self._json)

    @property
    def wants_rivals(self) -> bool:
        return self._splitter.in_answer and self._siblings.wording != "fact"

    def advance(
        self, token: int, logprob: TokenLogprob | None = None, piece: str | None = None
    ) -> str:
        if self._finishing and token != NO_TOKEN and (rivals := self._drafts[-1].rivals):
            # A rare word or name is easily garbled from there, so it ends the likeliest way.
            rank = int(np.argmax(self._shares(rivals)))
            token, logprob, piece = int(rivals.ids[rank]), _logprob(rivals, rank, logprob), None
            self.sampler.history[-1], self.sampler.excluded = token, {}
        text = super().advance(token, logprob, piece)
        if (done := self.completion) and done.text:
            self.completion = replace(done, duplicate=self._siblings.repeats(self._text))
        return text

    def _take(self, token: int, logprob: TokenLogprob | None, piece: str | None = None) -> None:
        before, rewinds = self._drafts[-1], self._rewinds
        super()._take(token, logprob, piece)
        if self._rewinds != rewinds:
            self._finishing = False
        elif self._siblings.wording == "fact":
            self._drafts[-1].claimed = len(self._text)
        else:
            self._claim_words(before.claimed, before.words)

    def _unsure_from(self) -> int:
        if self._brief and not self._drafts[-1].words:
            return 0
        return min(super()._unsure_from(), self._drafts[-1].claimed)

    def _claim_words(self, start: int, count: int) -> None:
        """Keep each word from `start` on, or swap the first that should go and can."""
        siblings, text, claimed = self._siblings, self._text, len(self._text)
        title = None  # a word such as "New", which begins a name if a capital follows
        for match in words_in(text, start):
            word, whole = match[0], match.end() < len(text) or self.finished
            self._finishing &= not whole or (self._brief and count < OPENING_WORDS - 1)
            begins = match.start()
            if title and text[title.end() : begins] == " " and word[0].isupper():
                begins = title.start()
            is_title = word.istitle() and word not in ("The", "A", "An", "I")
            title = match if is_title and not siblings.counts(word) else None
            if not self._in_value(match.start()):
                # Later fields often follow from an earlier one, as a capital does from its country.
                count = OPENING_WORDS if self._unique else min(count, 1)
                continue
            if siblings.counts(word) and (whole or is_known(word)):
                telling = not (self._json and word[0].isdigit())
                if (root := stem(word)) not in self._kept:
                    unwanted = siblings.users[root] or (
                        self._swaps and root in siblings.in_template
                    )
                    if unwanted and self._swap(match, begins, count):
                        return
                    self._unique |= telling and not siblings.users[root]
                    self._kept.add(root)
                    siblings.users[root] += 1
                if whole:
                    count, self._swaps = count + telling, 0
            if not whole or (title and text[match.end() :] == " "):
                claimed = min(claimed, begins)
        self._drafts[-1].claimed, self._drafts[-1].words = claimed, count

    def _in_value(self, place: int) -> bool:
        draft = self._drafts[self._holding(place)]
        return not draft.json or draft.json.place.after(self._text[draft.start : place]).in_value

    def _swap(self, word: regex.Match[str], begins: int, earlier_words: int) -> bool:
        """Change a word, or the name that it ends, for a free one, if any will do."""
        bar = self._bar(word, begins, earlier_words)
        if not bar or self._swaps >= MOST_SWAPS or self._in_code():
            return False
        options = [*self._stand_ins(word.start(), word.end(), bar)]
        if begins < word.start() and bar.quota == 1:
            options += self._stand_ins(begins, begins + 1, bar)
        if not options and self._brief and not earlier_words:
            options = [*self._detours(word.end())]
        if not options:
            return False
        _, at, ranks = max(options)
        draft = self._rewind(at, replacing=True)
        assert draft.rivals
        rank = self._draw(draft.rivals, ranks)
        token = int(draft.rivals.ids[rank])
        self._swaps, self._finishing = self._swaps + 1, True
        if bar.quota == 1:
            path = self._path(draft)
            self._siblings.tried |= {hash((path, token)), hash((path, draft.token))}
        self._take(token, _logprob(draft.rivals, rank, draft.logprob))
        return True

    def _bar(self, word: regex.Match[str], begins: int, earlier_words: int) -> Bar | None:
        """What a stand-in must clear, for a word that another sample has. None if it may stay."""
        siblings, first = self._siblings, word[0][0]
        samples, opening = min(siblings.size, MANY_SAMPLES), earlier_words < OPENING_WORDS
        # Where it may be a matter of fact, a word that has the majority stays.
        least = float(siblings.wording == "unclear" or bool(self._json and not opening))
        if not earlier_words:
            quota = math.ceil(siblings.size / PROSE_OPENINGS) if siblings.is_prose else 1
            if quota > 1 and siblings.users[stem(word[0])] < quota:
                return None
            field = FIELD if siblings.is_category else math.inf
            return Bar(0.003 * quota / samples, max(0.03, least), quota, field)
        if first.isdigit() and (self._json or not opening):
            return None
        if first.isupper():
            # A later field is often a category, of which a hundred rows cannot each have their own.
            exclusive = opening or not (self._json or starts_a_sentence(self._text, begins))
        else:
            exclusive = opening and not self._carries_on_a_name(begins)
        if exclusive:
            return Bar(0.1 / samples, max(NEAR, least))
        quota = max(2, math.ceil(WORN_SHARE * siblings.size))
        # Worn words are many, so one goes only while no pass has been spent on it.
        draft = self._drafts[self._holding(word.start())]
        if siblings.users[stem(word[0])] < quota or draft.number < self._read or not draft.rivals:
            return None
        return Bar(WORN_FLOOR * float(draft.rivals.probabilities[0]), least, quota)

    def _in_code(self) -> bool:
        sampler, vocabulary = self.sampler, self._model.protection.vocabulary
        return not self._json and sampler.pause.holds(
            sampler.history[:-1], sampler.prompt_length, vocabulary, True
        )

    def _carries_on_a_name(self, start: int) -> bool:
        """Whether a word that counts comes just before. "Carbon" needs "dioxide"."""
        before = self._text[max(0, start - 40) : start]
        *_, last = None, *words_in(before)
        return bool(last and before[last.end() :] in (" ", "-") and self._siblings.counts(last[0]))

    def _draw(self, rivals: Rivals, ranks: list[int]) -> int:
        """Let the sampler choose among some of the rivals, as if all others were banned."""
        ids, logits = rivals.ids[ranks], torch.full((1, self._model.vocab_size), -torch.inf)
        logits[0, ids.tolist()] = torch.from_numpy(rivals.probabilities[ranks]).log()
        [token] = choose(logits, [self.sampler], self._model.protection)
        return ranks[ids.tolist().index(token)]

    def _stand_ins(self, start: int, end: int, bar: Bar) -> Iterator[StandIns]:
        """For each token of a word, the free rivals that are about as likely as the best one."""
        unwanted = self._text[start:end]
        for at, ids, shares, reached in self._forks(start, end):
            draft = self._drafts[at]
            words = self._words_from(draft, ids, start)
            likeliest, second, field = _split(words, shares)
            unlike = {rank: word for rank, word in words.items() if not _is_like(word, unwanted)}
            free = {rank: shares[rank] for rank in self._free(draft, ids, unlike, bar.quota)}
            is_open = second + field >= bar.choice * likeliest or field > bar.field * likeliest
            if is_open and sum(free.values()) > RUN_OUT * field:
                best = max(free.values())
                least = max(bar.floor, NEAR * reached * best)
                if ranks := [rank for rank, share in free.items() if reached * share >= least]:
                    yield StandIns(reached * best, at, ranks)

    def _detours(self, end: int) -> Iterator[StandIns]:
        """Likely tokens of any kind, anywhere before `end`, that are free."""
        for at, ids, shares, reached in self._forks(0, end):
            likely = [rank for rank, share in enumerate(shares) if reached * share >= DETOUR]
            texts = self._model.protection.vocabulary.spell([ids[rank] for rank in likely])
            words = {rank: text.strip(" \"'*") for rank, text in zip(likely, texts, strict=True)}
            words = {rank: word for rank, word in words.items() if word.isalnum() and word != "I"}
            if ranks := self._free(self._drafts[at], ids, words, 1):
                yield StandIns(reached * shares[ranks[0]], at, ranks)

    def _forks(self, start: int, end: int) -> Iterator[tuple[int, list[int], list[float], float]]:
        """For each token of a span: its draft, rivals and shares, and the chance of reaching it."""
        reached = 1.0
        for at in range(self._holding(start), len(self._drafts) - 1):
            draft = self._drafts[at]
            if draft.start >= end or not draft.rivals:
                return
            ids, shares = draft.rivals.ids.tolist(), self._shares(draft.rivals)
            yield at, ids, shares, reached
            reached *= shares[ids.index(draft.token)] if draft.token in ids else 0

    def _shares(self, rivals: Rivals) -> list[float]:
        bias = dict(self.sampler.settings.logit_bias)
        pairs = zip(rivals.ids.tolist(), rivals.probabilities.tolist(), strict=True)
        return [share * math.exp(min(bias.get(token, 0), 0)) for token, share in pairs]

    def _words_from(self, draft: Draft, ids: list[int], start: int) -> dict[int, str]:
        """By rank, how the word at `start` would begin with each rival that can stand in.

        It must be of the same kind: capitalised, in lower case, or a number.
        """
        lead, begun = self._text[draft.start : start], self._text[start : draft.start]
        kind, words = _kind(self._text[start]), {}
        for rank, text in enumerate(self._model.protection.vocabulary.spell(ids)):
            word = begun + (rest := text.removeprefix(lead))
            fits = text.startswith(lead) and rest.isalnum() and _kind(word[0]) == kind
            begins_one = ids[rank] == draft.token or (len(word) == 1 and word not in "aI")
            if fits and (begins_one or self._siblings.counts(word)):
                words[rank] = word
        return words

    def _free(self, draft: Draft, ids: list[int], words: dict[int, str], quota: int) -> list[int]:
        siblings, path, free = self._siblings, self._path(draft), []
        for rank, word in words.items():
            root, token = stem(word), ids[rank]
            taken = len(word) > 2 and (
                siblings.users[root] >= quota or root in self._kept or root in siblings.echoes
            )
            spent = token == draft.token or token in draft.blocked
            if quota > 1 and not is_known(word):  # it could end as a word that is worn too
                continue
            if not (taken or spent or hash((path, token)) in siblings.tried):
                free.append(rank)
        return free

    def _path(self, draft: Draft) -> int:
        return hash(tuple(self._tokens[: draft.number]))


def _logprob(rivals: Rivals, rank: int, drawn: TokenLogprob | None) -> TokenLogprob | None:
    """A rival's entry, if the token that was drawn has one."""
    if not drawn or rivals.unmodified is None:
        return None
    return TokenLogprob(int(rivals.ids[rank]), float(rivals.unmodified[rank]), drawn.top)


def _kind(character: str) -> tuple[bool, bool]:
    return character.isupper(), character.isdigit()


def _is_like(word: str, other: str) -> bool:
    """Whether one begins the other. In place of "Oak", "Oakh" is only a misspelling."""
    shorter, longer = sorted((word.casefold(), other.casefold()), key=len)
    return len(shorter) > 2 and shorter.isalpha() and longer.startswith(shorter)


def _split(words: dict[int, str], shares: list[float]) -> tuple[float, float, float]:
    """The probabilities of the two likeliest words, however they are spelt, and of the field."""
    leaders, totals = list[str](), [0.0, 0.0, 0.0]
    for rank, word in words.items():
        root = stem(word)
        same = (
            at for at, one in enumerate(leaders) if root.startswith(one) or one.startswith(root)
        )
        if (place := next(same, len(leaders))) == len(leaders) < 2:
            leaders.append(root)
        totals[place] += shares[rank]
    return totals[0], totals[1], totals[2]

"""A request that is kept within bans and a JSON schema, and can take tokens back to stay there."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unprior.engine.decoding.detokenizer import Detokenizer
from unprior.engine.decoding.json_answer import JsonAnswer, JsonState
from unprior.engine.decoding.mixing import Batched
from unprior.engine.decoding.request import EncodedPrompt, Mix, Request, TokenLogprob, XtcCounts
from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.bans import compiled_bans
from unprior.sampling.chain import Sampler
from unprior.sampling.draw import NO_TOKEN
from unprior.sampling.grammar import protecting_structure
from unprior.sampling.reasoning import ReplySplitter

# A sample gives up after this many rewinds, and so many more for each token that it has kept.
REWINDS, REWINDS_PER_TOKEN = 200, 8


class Rivals(NamedTuple):
    """The likeliest tokens that were allowed at one step, best first."""

    ids: np.ndarray
    probabilities: np.ndarray
    unmodified: np.ndarray | None
    """With the option `logprobs`, their log-probabilities before any mix or mask."""


@dataclass(eq=False)
class Draft:
    """The state before a token that may yet be taken back, and then that token."""

    number: int
    """How many tokens come before it."""
    start: int
    """Where its text starts in the answer."""
    released: int
    """How much of the answer the splitter had let go."""
    searched: int
    """No ban starts before this place in the answer."""
    reasoning: int
    calls: int
    interventions: int
    xtc: XtcCounts
    detokenizer: Detokenizer
    splitter: ReplySplitter
    json: JsonState | None
    blocked: frozenset[int] = frozenset()
    """The tokens that were tried here, and led to a ban."""
    token: int = NO_TOKEN
    logprob: TokenLogprob | None = None
    rivals: Rivals | None = None
    claimed: int = 0
    """For `distinct`: the place in the answer before which every word is settled."""
    words: int = 0
    """For `distinct`: how many of those count towards the opening."""


class SteeredRequest(Request):
    """Its latest tokens are drafts. Nothing of a draft is shown until it is sure to stay.

    A rewind replaces `contexts` with shorter ones, which the scheduler must open.
    """

    steered = True

    def __init__(
        self,
        model: Model,
        prompts: Sequence[EncodedPrompt],
        sampler: Sampler,
        options: Generation,
        *,
        mix: Mix | None = None,
        streamed: bool = False,
    ) -> None:
        super().__init__(model, prompts, sampler, options, mix=mix, streamed=True)
        if (options.ban or options.distinct) and mix and not isinstance(mix, Batched):
            raise UsageError(
                "ban and distinct take tokens back, which a guide's mix that keeps state cannot "
                "follow: if it keeps none, wrap it in Batched"
            )
        self._shows = streamed
        self._prompt = prompts[0]
        self._bans = compiled_bans(options.ban) if options.ban else None
        self._json = None if options.json_schema is None else JsonAnswer(model, options)
        if self._json:
            sampler.settings, sampler.pause = protecting_structure(sampler.settings), self._json
        self._text = ""  # the answer so far, drafts included
        self._shown = self._rewinds = 0
        self._read = 0  # how many of its tokens the model has been given
        self._drafts = [self._draft(0)]  # the last is for the coming token

    @property
    def blocked(self) -> frozenset[int]:
        """The tokens that may not come next."""
        return self._drafts[-1].blocked

    @property
    def wants_rivals(self) -> bool:
        return False

    def note_rivals(self, rivals: Rivals) -> None:
        """Keep the coming token's rivals with it."""
        self._drafts[-1].rivals = rivals

    def allowed(self) -> np.ndarray | None:
        """With a schema, a bit for each token, which is set if the token may come next."""
        return self._json.allowed(self._splitter) if self._json else None

    @property
    def has_new_reasoning(self) -> bool:
        return self._shows and self._drafts[0].reasoning > self._reasoning_taken

    def take_reasoning(self) -> str:
        taken, self._reasoning_taken = self._reasoning_taken, self._drafts[0].reasoning
        return "".join(self._splitter.reasoning[taken : self._reasoning_taken])

    def advance(
        self, token: int, logprob: TokenLogprob | None = None, piece: str | None = None
    ) -> str:
        self._read = len(self._tokens)
        self._take(token, logprob, piece)
        if self._json and (error := self._json.error):
            self.completion, self.error = None, error
            return ""
        self._settle()
        if not (self._shows or self.completion):
            return ""
        shown, self._shown = self._shown, self._drafts[0].released
        return self._text[shown : self._shown]

    def at_dead_end(self) -> bool:
        return bool(self.blocked) or bool(self._json and self._json.error)

    def _take(self, token: int, logprob: TokenLogprob | None, piece: str | None = None) -> None:
        """Add a token, and go back if it breaks a rule."""
        draft, json = self._drafts[-1], self._json
        if token == NO_TOKEN:
            return self._reject(len(self._drafts) - 2)
        draft.token, draft.logprob = token, logprob
        bound = json and json.binds(self._splitter)
        self._text += super().advance(token, None, piece)
        if json and bound and len(self._tokens) > draft.number:
            json.take(token)
        searched, matched = len(self._text), False
        if self._bans:
            find = self._bans.find_in_json if json else self._bans.find
            searched, matched = find(self._text, draft.searched, self.finished)
        self._drafts.append(self._draft(searched))
        if matched:
            self._reject(min(self._holding(searched), len(self._drafts) - 2))
        elif json and self._text and not json.state.tokens and not self.finished:
            self._reject(len(self._drafts) - 2)  # it began the answer behind the grammar's back

    def _reject(self, at: int) -> None:
        """Go back to a draft and rule its token out there, or give up."""
        self._rewinds += 1
        if at >= 0 and self._rewinds <= REWINDS + REWINDS_PER_TOKEN * self._drafts[at].number:
            draft = self._rewind(at)
            draft.blocked |= {draft.token}
        else:
            self._rewind(0)
            self._finish(stopped=False)
            assert self.completion
            self.completion = replace(
                self.completion, text=self._text, finish_reason="content_filter"
            )

    def _rewind(self, at: int, replacing: bool = False) -> Draft:
        """Go back to a draft. With `replacing`, another token takes its place at once."""
        draft, sampler = self._drafts[at], self.sampler
        dropped = len(self._tokens) - draft.number
        del self._drafts[at + 1 :], self._tokens[draft.number :]
        del self._interventions[draft.interventions :]
        del self._splitter.reasoning[draft.reasoning :], self._splitter.calls[draft.calls :]
        self._detokenizer, self._splitter = copy(draft.detokenizer), copy(draft.splitter)
        self._text = self._text[: draft.released]
        self._answer, self._answer_length = [self._text], draft.released
        self._xtc, self.completion, self.mixed = draft.xtc, None, None
        self.remaining += dropped
        self.may_stop = draft.number >= self.options.min_tokens
        if replacing and draft.number >= self._read:  # so all that was computed still holds
            for context in self.contexts:
                del context.tokens[len(context.tokens) - dropped :]
        else:
            self.contexts = [
                replace(each, tokens=each.tokens[: len(each.tokens) - dropped])
                for each in self.contexts
            ]
        prompt = sampler.history[: sampler.prompt_length]
        sampler.begin(prompt, self._prompt.continued, self._prompt.reply_format)
        sampler.history += self._tokens
        if self._json and draft.json:
            self._json.restore(draft.json)
            sampler.pause = self._json
        return draft

    def _settle(self) -> None:
        """Let go of the drafts that no rewind can reach."""
        kept = len(self._drafts) - 1 if self.completion else self._holding(self._unsure_from())
        self.logprobs += [
            draft.logprob
            for draft in self._drafts[:kept]
            if draft.logprob and draft.number < len(self._tokens)
        ]
        del self._drafts[:kept]

    def _unsure_from(self) -> int:
        """The first place in the answer that may yet change."""
        # A grammar can force a banned phrase, long after the choice that led to it.
        return 0 if self._json and self._bans else self._drafts[-1].searched

    def _holding(self, place: int) -> int:
        """The draft in which the character at this place of the answer begins, or the first."""
        drafts, at = self._drafts, len(self._drafts) - 1
        while at and (drafts[at].start > place or drafts[at].detokenizer.within_character):
            at -= 1
        return at

    def _draft(self, searched: int) -> Draft:
        splitter = self._splitter
        return Draft(
            len(self._tokens),
            len(self._text) + splitter.held,
            len(self._text),
            searched,
            len(splitter.reasoning),
            len(splitter.calls),
            len(self._interventions),
            self._xtc,
            copy(self._detokenizer),
            copy(splitter),
            self._json.state if self._json else None,
        )

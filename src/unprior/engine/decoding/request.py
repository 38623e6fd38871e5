"""A request, which is one sample being decoded, and the completion that it ends as."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from unprior.engine.decoding.detokenizer import Detokenizer
from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler

Mix = Callable[[Tensor], Tensor]  # logits [contexts, vocab] -> logits [vocab]; it may keep state


@dataclass(frozen=True)
class Intervention:
    """A step at which XTC acted. The token chosen instead is at `text[start:end]`."""

    step: int
    start: int
    end: int
    chosen: str
    excluded: list[tuple[str, float]]
    """Each excluded token and the probability that it had, likeliest first."""


@dataclass(frozen=True)
class XtcCounts:
    """What XTC did over a sample's draws, the one that stopped it included."""

    steps: int = 0
    could_act: int = 0
    """Steps with something to exclude and no protected token in the way, coin and pause aside."""
    acted: int = 0
    mass_removed: float = 0.0
    """The probability that was excluded, summed over steps."""

    def after(self, sampler: Sampler) -> "XtcCounts":
        return XtcCounts(
            self.steps + 1,
            self.could_act + sampler.could_act,
            self.acted + bool(sampler.excluded),
            self.mass_removed + sum(sampler.excluded.values()),
        )


@dataclass(frozen=True)
class TokenLogprob:
    """A chosen token under the unmodified model: before any mix, penalty or filter."""

    token_id: int
    logprob: float
    top: list[tuple[int, float]]
    """The likeliest ids and their log-probabilities, best first."""


@dataclass(frozen=True)
class Completion:
    text: str
    token_ids: list[int]
    """Without the token that stopped the completion."""
    finish_reason: Literal["stop", "length"]
    """`stop` at an end token or a stop string; `length` at `max_tokens` or the context's end."""
    seed: int | None = None
    interventions: list[Intervention] = field(default_factory=list)
    """Filled in with `explain=True`."""
    xtc: XtcCounts = XtcCounts()
    """Filled in with `explain=True`."""
    logprobs: list[TokenLogprob] = field(default_factory=list)
    """With the option `logprobs`, one for each of `token_ids`."""


@dataclass(frozen=True)
class EncodedPrompt:
    """A prompt's tokens, known to fit the model."""

    tokens: Sequence[int]
    max_tokens: int
    continued: bool = True
    """Whether the sample carries on the prompt's text, or is a reply to it."""

    @staticmethod
    def checked(
        model: Model, tokens: Sequence[int], options: Generation, name: str, continued: bool = True
    ) -> "EncodedPrompt":
        if not tokens:
            raise UsageError(f"{name} is empty: give some text to continue")
        room = model.room_after(len(tokens), name)
        if model.is_encoder_decoder:
            room, continued = model.room_after(1, name), False
        if room is not None and room < max(options.min_tokens, 1):
            raise UsageError(
                f"{name} leaves room for only {room} more tokens in the model's context of "
                f"{model.context_length:,}: shorten it"
            )
        max_tokens = min(options.max_tokens, room or options.max_tokens)
        return EncodedPrompt(array("i", tokens), max_tokens, continued)


class Request:
    """One or more contexts that share each chosen token. With several, `mix` weighs them."""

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
        sampler.settings.check_ids(model.vocab_size)
        self.contexts = [model.context(prompt.tokens) for prompt in prompts]
        self.prompt_tokens = sum(len(prompt.tokens) for prompt in prompts)
        self.sampler, self.mix = sampler, mix
        self.mixed: Tensor | None = None
        """The mix's logits for the coming token, so that a repeated step need not ask it again."""
        self.completion: Completion | None = None
        self.error: Exception | None = None
        """Why the request ended without a completion."""
        self.cached_tokens = 0
        """How many of the first prompt's tokens were already computed when the request joined."""
        self.logprobs: list[TokenLogprob] = []
        self.options = options
        self._model, self._streamed = model, streamed
        self._xtc = XtcCounts()
        self.remaining = min(prompt.max_tokens for prompt in prompts)
        """How many more tokens it may take."""
        self.may_stop = not options.min_tokens
        self.needs_text = streamed or bool(options.stop) or options.explain
        """Whether its tokens are decoded at every step, and not only at its end."""
        self._tokens: list[int] = []
        self._interventions: list[Intervention] = []
        lead_in = prompts[0].tokens if prompts[0].continued else ()
        self._detokenizer = Detokenizer(model.tokenizer, lead_in, options.stop)
        sampler.begin(self.contexts[0].tokens, prompts[0].continued)
        sampler.watched = options.explain

    @property
    def started(self) -> bool:
        return bool(self._tokens)

    @property
    def finished(self) -> bool:
        return self.completion is not None or self.error is not None

    def advance(
        self, token: int, logprob: TokenLogprob | None = None, piece: str | None = None
    ) -> str:
        """Take the chosen token, and return the text that is now safe to show.

        A request that is not streamed returns all of its text at its end. `piece` is the token's
        text, if that is known.
        """
        detokenizer, self.mixed = self._detokenizer, None
        start = detokenizer.certain
        stopped = token in self._model.eos_ids
        if not stopped:
            detokenizer.add(token, piece)
        if stopped or self.needs_text or self.remaining == 1:
            detokenizer.catch_up()
            stopped = stopped or (self.may_stop and detokenizer.cut_at_stop(start))
        if self.sampler.watched:
            self._xtc = self._xtc.after(self.sampler)
            if self.sampler.excluded:
                self._interventions.append(self._intervention(token, start))

        if not stopped:
            self._tokens.append(token)
            self.remaining -= 1
            self.may_stop = self.may_stop or len(self._tokens) >= self.options.min_tokens
            if logprob:
                self.logprobs.append(logprob)
            for context in self.contexts:
                context.tokens.append(token)
        if not stopped and self.remaining:
            text = detokenizer.release(final=False)
            return text if self._streamed else ""
        self.completion = Completion(
            detokenizer.text,
            self._tokens,
            "stop" if stopped else "length",
            self.options.seed,
            self._interventions,
            self._xtc,
            self.logprobs,
        )
        return detokenizer.release(final=True) if self._streamed else self.completion.text

    def _intervention(self, token: int, start: int) -> Intervention:
        decode = self._model.tokenizer.decode
        excluded = [(decode([other]), share) for other, share in self.sampler.excluded.items()]
        end = max(start, self._detokenizer.certain)
        return Intervention(len(self._tokens), start, end, decode([token]), excluded)

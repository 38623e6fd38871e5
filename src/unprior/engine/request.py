"""One sample in the making, and what it ends as."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.engine.transcript import Transcript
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
class Completion:
    text: str
    token_ids: list[int]
    """Without the token that stopped the completion."""
    finish_reason: Literal["stop", "length"]
    """`stop` at an end token or a stop string; `length` at `max_tokens` or the context's end."""
    seed: int | None = None
    interventions: list[Intervention] = field(default_factory=list)
    """Filled in with `explain=True`."""


@dataclass(frozen=True)
class Prompt:
    """A prompt's tokens, known to fit the model."""

    tokens: Sequence[int]
    max_tokens: int
    continued: bool = True
    """Whether the sample carries on the prompt's text, or is a reply to it."""

    @staticmethod
    def checked(
        model: Model, tokens: Sequence[int], options: Generation, name: str, continued: bool = True
    ) -> "Prompt":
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
        return Prompt(array("i", tokens), max_tokens, continued)


class Request:
    """One or more contexts that share each chosen token. With several, `mix` weighs them."""

    def __init__(
        self,
        model: Model,
        prompts: Sequence[Prompt],
        sampler: Sampler,
        options: Generation,
        *,
        mix: Mix | None = None,
        streamed: bool = False,
    ) -> None:
        self.contexts = [model.context(prompt.tokens) for prompt in prompts]
        self.prompt_tokens = sum(len(prompt.tokens) for prompt in prompts)
        self.sampler, self.mix = sampler, mix
        self.completion: Completion | None = None
        self._model, self._options, self._streamed = model, options, streamed
        self._max_tokens = min(prompt.max_tokens for prompt in prompts)
        self._tokens: list[int] = []
        self._interventions: list[Intervention] = []
        lead_in = prompts[0].tokens if prompts[0].continued else ()
        self._transcript = Transcript(model.tokenizer, lead_in, options.stop)
        sampler.history = list(self.contexts[0].tokens)

    @property
    def remaining(self) -> int:
        return self._max_tokens - len(self._tokens)

    @property
    def may_stop(self) -> bool:
        return len(self._tokens) >= self._options.min_tokens

    def advance(self, token: int) -> str:
        """Take the chosen token. Returns the text that is now safe to show."""
        transcript, options = self._transcript, self._options
        start = transcript.certain
        stopped = token in self._model.eos_ids
        if not stopped:
            transcript.add(token)
        if stopped or self.remaining == 1 or self._streamed or options.stop or options.explain:
            transcript.catch_up()
        stopped = stopped or (self.may_stop and transcript.cut_at_stop(start))
        if options.explain and self.sampler.excluded:
            self._interventions.append(self._intervention(token, start))

        if not stopped:
            self._tokens.append(token)
            for context in self.contexts:
                context.tokens.append(token)
        if stopped or not self.remaining:
            reason: Literal["stop", "length"] = "stop" if stopped else "length"
            self.completion = Completion(
                transcript.text, self._tokens, reason, options.seed, self._interventions
            )
        return transcript.unshown(final=self.completion is not None)

    def _intervention(self, token: int, start: int) -> Intervention:
        decode = self._model.tokenizer.decode
        excluded = [(decode([other]), share) for other, share in self.sampler.excluded.items()]
        end = max(start, self._transcript.certain)
        return Intervention(len(self._tokens), start, end, decode([token]), excluded)

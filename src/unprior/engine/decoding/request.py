"""A request, which is one sample being decoded, and the completion that it ends as."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Literal

from torch import Tensor

from unprior.engine.chat.tool_calls import ToolCall
from unprior.engine.decoding.detokenizer import Detokenizer
from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler
from unprior.sampling.reasoning import STOPPED, UNDIVIDED, ReplyFormat, ReplySplitter
from unprior.sampling.vocabulary import Vocabulary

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
    """A chosen token's log-probability, before any mix, penalty or filter."""

    token_id: int
    logprob: float
    top: list[tuple[int, float]]
    """The likeliest ids and their log-probabilities, best first."""


@dataclass(frozen=True)
class Completion:
    """One finished sample."""

    text: str
    """The answer, without any reasoning or tool calls."""
    token_ids: list[int]
    """All its tokens, those of reasoning too, but not the one that stopped it."""
    finish_reason: Literal["stop", "length", "content_filter"]
    """`stop` at an end token or a stop string; `length` at `max_tokens` or the context's end;
    `content_filter` where it found no way around the bans."""
    seed: int | None = None
    interventions: list[Intervention] = field(default_factory=list)
    """Filled in with `explain=True`."""
    xtc: XtcCounts = XtcCounts()
    """Filled in with `explain=True`."""
    logprobs: list[TokenLogprob] = field(default_factory=list)
    """With the option `logprobs`, one for each of `token_ids`."""
    reasoning: str = ""
    """What the model thought before it answered."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """With the option `tools`, the functions that the model asks to have called."""
    unanswered: bool = False
    """Whether it ended while the model was still thinking, so that `text` is empty."""
    duplicate: bool = False
    """With `distinct`, whether it repeats another sample, since nothing new was likely enough."""


@dataclass(frozen=True)
class EncodedPrompt:
    """A prompt's tokens, known to fit the model."""

    tokens: Sequence[int]
    max_tokens: int
    continued: bool = True
    """Whether the sample carries on the prompt's text, or is a reply to it."""
    reply_format: ReplyFormat | None = None
    """How a chat reply divides. Any other sample is all answer."""
    messages: tuple[str, ...] = ()
    """For `distinct`: the text of a chat's messages, with the user's at the end."""

    @staticmethod
    def checked(
        model: Model,
        tokens: Sequence[int],
        options: Generation,
        name: str,
        continued: bool = True,
        reply_format: ReplyFormat | None = None,
    ) -> "EncodedPrompt":
        """Refuse tokens that are empty or leave no room. Errors call the prompt `name`."""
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
        return EncodedPrompt(array("i", tokens), max_tokens, continued, reply_format)


class Request:
    """One sample being decoded.

    It has one or more contexts, which share each chosen token. With several, `mix` weighs them.
    """

    steered = False
    starts_with = 1
    """How many requests, this and the next ones, should join the batch in the same step."""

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
        self._end_ids = model.eos_ids
        self._answer: list[str] = []
        self._answer_length = 0  # kept only for `explain`
        self._reasoning_taken = 0
        first, vocabulary = prompts[0], model.protection.vocabulary
        reply_format = first.reply_format or UNDIVIDED
        self._detokenizer = Detokenizer(vocabulary, first.tokens if first.continued else ())
        self._splitter = ReplySplitter(reply_format, options.stop)
        closings = (section.closing for section in reply_format.openings.values())
        marks = (*options.stop, *reply_format.openings, *closings)
        # Special tokens are left out of the text, unless they matter to how it is read.
        every = options.tools or not options.skip_special_tokens
        self._marks = vocabulary.special_names if every else _named_in(vocabulary, marks)
        sampler.begin(self.contexts[0].tokens, first.continued, first.reply_format)
        sampler.watched = options.explain

    @property
    def started(self) -> bool:
        return bool(self._tokens)

    @property
    def finished(self) -> bool:
        return self.completion is not None or self.error is not None

    @property
    def has_new_reasoning(self) -> bool:
        """Whether a streamed request has something for `take_reasoning`."""
        return self._streamed and len(self._splitter.reasoning) > self._reasoning_taken

    def at_dead_end(self) -> bool:
        """Whether having no token to draw is something for `advance` to deal with."""
        return False

    def take_reasoning(self) -> str:
        """Return the reasoning written since the last call. It comes before `advance`'s text."""
        pieces, taken = self._splitter.reasoning, self._reasoning_taken
        self._reasoning_taken = len(pieces)
        return "".join(pieces[taken:])

    def advance(
        self, token: int, logprob: TokenLogprob | None = None, piece: str | None = None
    ) -> str:
        """Take the chosen token, and return the part of the answer that is now safe to show.

        A request that is not streamed returns all of its text at its end. `piece` is the token's
        text, if that is known.
        """
        self.mixed, text = None, ""
        watched, splitter = self.sampler.watched, self._splitter
        start = self._answer_length + splitter.held if watched else 0
        stopped = token in self._end_ids or (self.may_stop and token in self.options.stop_token_ids)
        if not stopped:
            if token in self._marks:
                text = splitter.add(self._detokenizer.read(final=True), self.may_stop)
                hidden = self.options.skip_special_tokens
                text += splitter.add(self._marks[token], self.may_stop, special=hidden)
            elif self.needs_text:
                text = splitter.add(self._detokenizer.add(token, piece), self.may_stop)
            else:
                self._detokenizer.unread.append(token)
            stopped = splitter.section is STOPPED
        if watched:
            self._answer_length += len(text)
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
        if text:
            self._answer.append(text)
        if not stopped and self.remaining:
            return text if self._streamed else ""
        rest = self._finish(stopped)
        return text + rest if self._streamed else "".join(self._answer)

    def _finish(self, stopped: bool) -> str:
        """Make the completion, and return the end of the answer that was held back."""
        splitter, calls = self._splitter, list[ToolCall]()
        rest = splitter.add(self._detokenizer.read(final=True), may_stop=False) + splitter.finish()
        if splitter.calls:
            written = self._model.prompt_tokenizer.template.call_format(self.options)
            assert written is not None
            calls, other_text = written.parse("".join(splitter.calls), self.options.tools)
            rest += other_text
        self._answer.append(rest)
        text = "".join(self._answer)
        self.completion = Completion(
            text,
            self._tokens,
            "stop" if stopped else "length",
            self.options.seed,
            self._interventions,
            self._xtc,
            self.logprobs,
            "".join(splitter.reasoning),
            calls,
            unanswered=splitter.thought and not (text or calls),
        )
        return rest

    def _intervention(self, token: int, start: int) -> Intervention:
        decode = partial(self._model.tokenizer.decode, clean_up_tokenization_spaces=False)
        excluded = [(decode([other]), share) for other, share in self.sampler.excluded.items()]
        end = max(start, self._answer_length + self._splitter.held)
        return Intervention(len(self._tokens), start, end, decode([token]), excluded)


@lru_cache(maxsize=16)
def _named_in(vocabulary: Vocabulary, texts: tuple[str, ...]) -> dict[int, str]:
    """The special tokens whose names occur in the texts."""
    joined = "\n".join(texts)
    return {token: name for token, name in vocabulary.special_names.items() if name in joined}

"""The options of `generate` and `patch`. No torch here, so that `--help` is instant."""

import datetime
import re
import secrets
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from unprior.options import Options, Strings, UseChat, brief, one_or_more
from unprior.sampling.bans import as_ban, compiled_bans
from unprior.sampling.grammar import grammar_of

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
Dtype = Literal["float32", "bfloat16", "float16", "int8"]
Site = Literal[
    "resid_pre",
    "query",
    "key",
    "value",
    "head",
    "attn_out",
    "resid_mid",
    "neuron",
    "mlp_out",
    "resid_post",
]
Direction = Literal["denoising", "noising"]
PatchMethod = Literal["exact", "attribution"]
Numbers = Annotated[tuple[int, ...], BeforeValidator(one_or_more)]
FIXED_DATE = datetime.date(2025, 1, 1)


def _unstored(default: Any) -> Any:
    """A field that is dumped only when it is changed, so that run folders without it resume."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Generation(Options):
    """How many samples to make, how their prompt is formatted, and where they end."""

    n: int = Field(default=1, ge=1)
    """Samples for each prompt."""
    max_tokens: int = Field(default=256, ge=1)
    """The most tokens in a sample."""
    min_tokens: int = Field(default=0, ge=0)
    """Neither the model nor a stop string ends a sample before this many tokens."""
    stop: Strings = ()
    """Strings that end a sample's answer, and are left out of it."""
    stop_token_ids: tuple[NonNegativeInt, ...] = _unstored(())
    """Tokens that end a sample, besides the model's own end tokens."""
    distinct: bool = _unstored(False)
    """Make a prompt's samples avoid each other's openings, names and worn words. The command
    line's default preset turns this on."""
    distinct_from: Strings = _unstored(())
    """Earlier answers, which distinct samples avoid too."""
    ban: Strings = _unstored(())
    """Phrases that an answer may not hold, in any case. Put `word:` before one to match only whole
    words, or `regex:` to make it a pattern."""
    json_schema: dict[str, Any] | None = _unstored(None)
    """A JSON schema that every finished answer follows."""
    seed: int | None = None
    """Makes the samples repeatable. Without it, a fresh one is drawn and reported."""
    chat: UseChat = True
    system: str | None = None
    """A system prompt."""
    thinking: bool | None = _unstored(False)
    """Let a reasoning model think before it answers."""
    date: datetime.date = _unstored(FIXED_DATE)
    """The day that a chat template gives as today's. It is fixed, so that a seed repeats."""
    tools: tuple[dict[str, Any], ...] = _unstored(())
    """Functions that the model may call, each as a JSON schema in OpenAI's format."""
    chat_template_kwargs: dict[str, Any] = _unstored({})
    """More variables for the chat template. They take precedence over `thinking`."""
    continue_final_message: bool = _unstored(False)
    """Carry on the assistant's last message, and do not start a new one."""
    add_bos_token: bool = _unstored(True)
    """Put the tokenizer's start token before a prompt that goes through no chat template."""
    skip_special_tokens: bool = _unstored(True)
    """Leave special tokens out of the text. The token that ends a sample is never shown."""
    explain: bool = False
    """Record each token where XTC stepped in, and what it excluded."""
    logprobs: int | None = Field(default=None, ge=0, le=20)
    """Record each token's log-probability under the unmodified model, and this many rivals'."""

    @field_validator("ban", mode="before")
    @classmethod
    def _as_strings(cls, bans: Any) -> Any:
        bans = [bans] if isinstance(bans, re.Pattern) else bans
        if isinstance(bans, list | tuple):
            return [as_ban(ban) if isinstance(ban, re.Pattern) else ban for ban in bans]
        return bans

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError(
                f"min_tokens ({self.min_tokens}) should not be above max_tokens ({self.max_tokens})"
            )
        if self.system is not None and not self.chat:
            raise ValueError("a system prompt needs the chat template: drop it, or turn chat on")
        for name in ("thinking", "tools", "chat_template_kwargs", "continue_final_message"):
            if getattr(self, name) and not self.chat:
                raise ValueError(f"{name} needs the chat template: drop it, or turn chat on")
        if self.distinct_from and not self.distinct:
            raise ValueError("distinct_from needs distinct: turn that on, or drop it")
        if self.ban:
            compiled_bans(self.ban)
        if self.json_schema is not None:
            grammar_of(self.json_schema)
            for name in ("stop", "stop_token_ids", "min_tokens", "tools", "continue_final_message"):
                if getattr(self, name):
                    raise ValueError(
                        f"json_schema decides where an answer starts and ends: drop {name}"
                    )
        return self

    def __hash__(self) -> int:
        return hash((self.n, self.max_tokens, self.stop, self.seed))  # not the dicts, which cannot

    def seeded(self) -> Self:
        """Return these options, with a fresh seed if they have none."""
        fresh = {"seed": secrets.randbits(32)} if self.seed is None else {}
        return self.model_copy(update=fresh)


class Patching(Options):
    """What a grid patches, and what it measures. Negative numbers count from the end."""

    site: Site = "resid_pre"
    """What is replaced. The grid's columns are its heads or neurons, or else positions."""
    layers: Numbers | None = None
    """Patch only these layers."""
    positions: Annotated[tuple[Numbers, ...], BeforeValidator(one_or_more)] | None = None
    """Patch only these positions. A list among them is patched together."""
    heads: Numbers | None = None
    """Patch only these heads."""
    neurons: Numbers | None = None
    """Patch only these neurons."""
    direction: Direction = "denoising"
    """Denoising puts clean activations into the corrupted run, and noising does the reverse."""
    metric: Literal["margin", "kl"] = "margin"
    """log P(target) - log P(distractor), or the next token's KL divergence from the clean run."""
    method: PatchMethod = "exact"
    """Attribution estimates the whole grid from one backward pass for each pair."""
    confirm: NonNegativeInt = 0
    """After attribution, patch this many of the largest cells exactly."""
    receivers: tuple[tuple[str] | tuple[str, int] | tuple[str, int, Numbers], ...] = ()
    """Patch only the paths to these: `logits`, or a site, a layer and perhaps its heads."""

    @field_validator("receivers", mode="before")
    @classmethod
    def _as_tuples(cls, given: Any) -> Any:
        listed = [] if given is None else one_or_more(given)
        if listed[1:] and isinstance(listed[0], str) and isinstance(listed[1], Integral):
            listed = [listed]
        for each in listed:
            is_placed = isinstance(each, list | tuple) and 2 <= len(each) <= 3
            if not (is_placed or each in ("logits", ["logits"], ("logits",))):
                raise ValueError(
                    f"a receiver should be 'logits' or such as ('query', 9, 6), got {brief(each)}"
                )
        return [(each,) if each == "logits" else each for each in listed]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "exact" and self.confirm:
            raise ValueError("confirm checks estimates: use it with the method attribution")
        if self.method == "attribution" and self.receivers:
            raise ValueError(
                "path patching is exact: drop the method attribution, or the receivers"
            )
        if (self.method, self.metric, self.direction) == ("attribution", "kl", "noising"):
            raise ValueError(
                "the KL divergence has no gradient at the clean run, so attribution would give "
                "zeros: use denoising, or the exact method"
            )
        return self

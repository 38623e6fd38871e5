"""The sampling options and their presets. No torch here, so that `--help` is instant."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from unprior.errors import UsageError
from unprior.options import Options, Strings

MIN_P = 0.02
"""The min-p that is added to a preset wherever unprior picks the settings."""
DEFAULT_PRESET = f"distinct,min_p={MIN_P}"
"""The label that `unprior generate` samples by, and that every sweep tries."""
XTC_PRESET = f"medium,min_p={MIN_P}"
"""The default where XTC is asked about, and in the run folders of 0.1.0."""

PRESETS: dict[str, dict[str, Any]] = {
    "off": {},
    "baseline": {},  # as a sweep calls it
    "light": {"xtc_probability": 0.25},
    "medium": {"xtc_probability": 0.5},
    "strong": {"xtc_probability": 1.0},
    "hot": {"xtc_probability": 0.75, "xtc_threshold": 0.05, "temperature": 1.3},
}
SWITCHES = {
    "pause": {"xtc_pause_in_code": True},
    "no_pause": {"xtc_pause_in_code": False},
    "distinct": {"distinct": True},
}
SYMBOLS = {"xtc_probability": "ρ", "xtc_threshold": "τ", "temperature": "T"}
"""How reports shorten an option's name in a label."""

TRUNCATIONS = ("top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "eta_cutoff")

# How the options that vLLM lacks begin. They reach our plug-in through its `extra_args`.
PLUGIN_OPTIONS = (
    *("xtc_", "dry_", "top_n_sigma", "typical_p", "eta_cutoff"),
    *("temperature_last", "protected_words"),
)

Bias = tuple[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=-100, le=100)]]


def _unstored(default: float, **limits: Any) -> Any:
    """A field that is dumped only when it is changed, so that run folders without it resume."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class Sampling(Options):
    """How a token is chosen. The defaults are plain sampling at temperature 1."""

    temperature: float = Field(default=1.0, ge=0)
    """Divides the logits; 0 is greedy."""
    top_n_sigma: float = _unstored(0.0, ge=0)
    """Keep tokens whose logit is within this many standard deviations of the best; 0 is off."""
    top_k: int = Field(default=0, ge=0)
    """Keep the k likeliest tokens; 0 is off."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """Keep the likeliest tokens that together hold this much probability; 1 is off."""
    min_p: float = Field(default=0.0, ge=0, le=1)
    """Keep tokens at least this fraction as likely as the best; 0 is off."""
    typical_p: float = Field(default=1.0, gt=0, le=1)
    """Keep the most typical tokens that together hold this much probability; 1 is off."""
    eta_cutoff: float = Field(default=0.0, ge=0, lt=1)
    """Eta sampling's floor, such as 0.0003; 0 is off."""
    repetition_penalty: float = Field(default=1.0, gt=0)
    """Above 1, discourages tokens already in the prompt or the sample."""
    presence_penalty: float = Field(default=0.0, ge=-2, le=2)
    """Taken off the logit of each token already in the sample."""
    frequency_penalty: float = Field(default=0.0, ge=-2, le=2)
    """Taken off a token's logit for each time that it is in the sample."""
    logit_bias: tuple[Bias, ...] = ()
    """A token id, and a number from -100 to 100 to add to its logit."""
    dry_multiplier: float = Field(default=0.0, ge=0)
    """DRY's penalty on carrying on a run of tokens seen before, such as 0.8; 0 is off."""
    dry_base: float = Field(default=1.75, ge=1)
    """How many times the penalty grows with each further token of the run."""
    dry_allowed_length: int = Field(default=2, ge=1)
    """The longest run that may be repeated for free."""
    dry_penalty_last_n: int = Field(default=-1, ge=-1)
    """How many of the latest tokens DRY searches; -1 or 0 is all."""
    dry_sequence_breakers: Strings = ("\n", ":", '"', "*")
    """Strings that end a run."""
    xtc_probability: float = Field(default=0.0, ge=0, le=1)
    """The chance that XTC acts at a step; 0 is off."""
    xtc_threshold: float = Field(default=0.1, ge=0, le=1)
    """Of the tokens at least this likely, XTC keeps only the least likely."""
    xtc_pause_in_code: bool = True
    """XTC rests inside fenced code blocks."""
    protected_words: Strings = ()
    """Words that XTC never excludes, besides line breaks and control tokens."""
    temperature_last: bool = False
    """Apply the temperature after truncation and XTC, as llama.cpp does."""
    adaptive_target: float = _unstored(0.0, ge=0, le=1)
    """Adaptive-p prefers tokens of about this probability, such as 0.5; 0 is off."""
    adaptive_decay: float = _unstored(0.9, ge=0, le=0.99)
    """Adaptive-p steers by the latest 1 / (1 - decay) tokens or so."""

    @field_validator("logit_bias", mode="before")
    @classmethod
    def _as_pairs(cls, bias: Any) -> Any:
        if isinstance(bias, Mapping):
            return tuple(bias.items())
        if isinstance(bias, list | tuple) and all(isinstance(word, str) for word in bias):
            return tuple(zip_longest(bias[::2], bias[1::2]))  # as the command line gives them
        return () if bias is None else bias

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_xtc(self.xtc_threshold, self.xtc_probability)
        if self.adaptive_target and self.temperature and not self._truncates():
            raise ValueError(
                "adaptive_target weighs all unlikely tokens alike, and so writes nonsense unless "
                "they are cut off first: add min_p, such as 0.05"
            )
        return self

    def _truncates(self) -> bool:
        return any(
            getattr(self, name) != Sampling.model_fields[name].default for name in TRUNCATIONS
        )

    def truncation_order(self) -> tuple[str, ...]:
        """The order of the truncations. Only a request to the server can name another."""
        return TRUNCATIONS

    def penalty_range(self) -> int:
        """How many of the latest tokens the penalties see; 0 is all."""
        return 0

    def check_ids(self, vocab: int) -> None:
        for token, _ in self.logit_bias:
            if token >= vocab:
                raise UsageError(f"logit_bias ids should be from 0 to {vocab - 1}, got {token}")

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """Return the setting that a label names, with any option changed or added.

        A label is a preset, options, or both: `medium`, `temperature=1.1`, `strong,min_p=0.02`.
        """
        options = label_options(name)
        if "distinct" in options and "distinct" not in cls.model_fields:
            raise UsageError(
                f"distinct is an option of generate: take it out of {name!r}, and give generate "
                "distinct=True"
            )
        return cls(**options | changes)


class Preset(Sampling):
    """All that a label can set. That includes `distinct`, which the engine takes as an option."""

    distinct: bool = False

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(exclude={"distinct"}))


def label_options(label: str) -> dict[str, Any]:
    """Return the options that a label sets. Their values are not checked yet."""
    if not isinstance(label, str):
        raise UsageError(f"a preset should be a name such as 'medium', got {type(label).__name__}")
    parts = label_parts(label)
    if sum(part in PRESETS for part in parts) > 1:
        raise UsageError(f"{label!r} names several presets: give one, or put spaces between them")
    named: dict[str, Any] = {}
    written: dict[str, Any] = {}
    for part in parts:
        option, equals, value = part.partition("=")
        if option in written:
            raise UsageError(f"{label!r} sets {option} twice: give it one value")
        if equals:
            written[option] = value.split("|") if option == "protected_words" else value
        elif part in PRESETS | SWITCHES:
            named |= (PRESETS | SWITCHES)[part]
        else:
            raise UsageError(
                f"unknown preset {part!r}: choose from {', '.join(PRESETS)}, distinct, "
                "or write options as in xtc_probability=0.5,temperature=1.1"
            )
    return named | written


def label_parts(label: str) -> list[str]:
    """Split a label at its commas, and spell each part in the one usual way."""
    options = {symbol.lower(): option for option, symbol in SYMBOLS.items()}
    parts = []
    for part in label.split(","):
        name, equals, value = part.partition("=")
        name = name.strip().lower().replace("-", "_")
        parts.append(options.get(name, name) + equals + value.strip() if equals else name)
    return parts


def check_xtc(threshold: float, probability: float) -> None:
    for name, value in (("threshold", threshold), ("probability", probability)):
        if not 0 <= value <= 1:
            raise UsageError(f"the XTC {name} should be from 0 to 1, got {value!r}")
    if threshold == 0 and probability > 0:
        raise UsageError(
            "an XTC threshold of 0 would keep only the least likely token of the vocabulary: "
            "give a threshold above 0, such as 0.1"
        )


GREEDY = Sampling(temperature=0)

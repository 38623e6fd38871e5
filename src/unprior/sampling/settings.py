"""The sampling options and their presets. No torch here, so that `--help` is instant."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from unprior.errors import UsageError
from unprior.options import Options, Strings

Preset = Literal["off", "light", "medium", "strong", "hot"]

PRESETS: dict[Preset, dict[str, Any]] = {
    "off": {},
    "light": {"xtc_probability": 0.25},
    "medium": {"xtc_probability": 0.5},
    "strong": {"xtc_probability": 1.0},
    "hot": {"xtc_probability": 0.75, "xtc_threshold": 0.05, "temperature": 1.3},
}


class Sampling(Options):
    """How a token is chosen. The defaults are plain sampling at temperature 1."""

    temperature: float = Field(default=1.0, ge=0)
    """Divides the logits; 0 is greedy."""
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
    xtc_probability: float = Field(default=0.0, ge=0, le=1)
    """The chance that XTC acts at a step; 0 is off."""
    xtc_threshold: float = Field(default=0.1, ge=0, le=1)
    """Of the tokens at least this likely, XTC keeps only the least likely."""
    protected_words: Strings = ()
    """Words that XTC never excludes, besides line breaks and control tokens."""
    temperature_last: bool = False
    """Apply the temperature after truncation and XTC, as llama.cpp does."""

    @model_validator(mode="after")
    def _check_xtc(self) -> Self:
        check_xtc(self.xtc_threshold, self.xtc_probability)
        return self

    @classmethod
    def preset(cls, name: Preset, **changes: Any) -> Self:
        """One of the XTC paper's settings, with any option changed or added."""
        if name not in PRESETS:
            raise UsageError(f"unknown preset {name!r}: choose from {', '.join(PRESETS)}")
        return cls(**PRESETS[name] | changes)


def check_xtc(threshold: float, probability: float) -> None:
    for name, value in (("threshold", threshold), ("probability", probability)):
        if not 0 <= value <= 1:
            raise UsageError(f"the XTC {name} should be from 0 to 1, got {value!r}")
    if threshold == 0 and probability > 0:
        raise UsageError(
            "an XTC threshold of 0 would keep only the least likely token of the vocabulary: "
            "give a threshold above 0, such as 0.1"
        )

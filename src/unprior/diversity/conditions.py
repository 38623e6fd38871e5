"""The sampler settings that an evaluation compares, by name. Imports nothing heavy."""

from collections.abc import Iterable, Sequence
from typing import Any

from unprior.errors import UsageError
from unprior.sampling.settings import PRESETS, Sampling

BASELINE = "baseline"
PAUSE = "pause"
SYMBOLS = {"xtc_probability": "ρ", "xtc_threshold": "τ", "temperature": "T"}
NAMED: dict[str, dict[str, Any]] = {
    BASELINE: {},
    **{name: values for name, values in PRESETS.items() if values},
    PAUSE: {"xtc_pause_in_code": True},
}


def grid(probabilities: Sequence[float], thresholds: Sequence[float]) -> list[str]:
    return [
        f"xtc_probability={probability:g},xtc_threshold={threshold:g}"
        for threshold in thresholds
        for probability in probabilities
    ]


PROBABILITIES, THRESHOLDS = (0.25, 0.5, 1.0), (0.05, 0.1, 0.2)
GROUPS = {
    "presets": ["light", "medium", "strong"],
    "grid": grid(PROBABILITIES, THRESHOLDS),
    "comparators": [
        "temperature=1.1",
        "temperature=1.3",
        "top_p=0.95",
        "typical_p=0.95",
        "repetition_penalty=1.05",
        "eta_cutoff=0.0003",
        "min_p=0.1",
    ],
    "composed": ["medium,temperature=1.1", "hot"],
}


def parse_conditions(names: Iterable[str]) -> dict[str, Sampling]:
    """Name -> setting, in order. Groups are spelled out; equal settings keep the first name."""
    found: dict[Sampling, str] = {}
    for given in names:
        for name in GROUPS.get(given.strip().lower(), [given]):
            found.setdefault(parse_condition(name), ",".join(_parts(name)))
    return {name: sampling for sampling, name in found.items()}


def parse_condition(name: str) -> Sampling:
    """Such as `medium`, `temperature=1.15` or `medium,min_p=0.02`.

    XTC is the paper's plain operator, which does not rest in code, unless `pause` is a part.
    """
    values: dict[str, Any] = {"xtc_pause_in_code": False}
    parts = _parts(name)
    if sum(part in NAMED and part != PAUSE for part in parts) > 1:
        raise UsageError(f"condition {name!r} names several presets: put spaces between conditions")
    changes: dict[str, Any] = {}
    for part in parts:
        option, equals, value = part.partition("=")
        if option in changes:
            raise UsageError(f"condition {name!r} sets {option} twice: make two conditions of it")
        if equals:
            changes[option] = value.split("|") if option == "protected_words" else value
        elif part in NAMED:
            values |= NAMED[part]
        else:
            raise UsageError(
                f"unknown condition {part!r}: choose from {', '.join([*NAMED, *GROUPS])}, "
                "or write options as in xtc_probability=0.5,temperature=1.1"
            )
    try:
        sampling = Sampling(**values | changes)
    except UsageError as error:
        raise UsageError(f"condition {name!r}: {error}") from None
    if not sampling.xtc_probability and (PAUSE in parts or "xtc_threshold" in changes):
        raise UsageError(f"condition {name!r} leaves XTC off: add a preset or an xtc_probability")
    return sampling


def label(name: str) -> str:
    """A condition's name, short enough for a table or a plot."""
    for option, symbol in SYMBOLS.items():
        name = name.replace(f"{option}=", f"{symbol}=")
    return name


def _parts(name: str) -> list[str]:
    pieces = (part.partition("=") for part in name.split(","))
    return [
        option.strip().lower().replace("-", "_") + equals + value.strip()
        for option, equals, value in pieces
    ]

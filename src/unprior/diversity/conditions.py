"""The sampler settings that a study compares, by label. Imports nothing heavy."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unprior.errors import UsageError
from unprior.sampling.settings import MIN_P, SYMBOLS, Preset, label_options, label_parts

BASELINE = "baseline"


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
    "rivals": [
        f"distinct,min_p={MIN_P}",
        "top_n_sigma=1,temperature=1.5",
        f"adaptive_target=0.5,min_p={MIN_P}",
    ],
}


def parse_conditions(names: Iterable[str], pause: bool = True) -> dict[str, Preset]:
    """Return each label's setting, in order. Of equal settings, the first label is kept.

    A group stands for its members: `presets,min_p=0.02` is three conditions.
    """
    found: dict[Preset, str] = {}
    for given in names:
        first, *rest = label_parts(given)
        for member in GROUPS.get(first, [first]):
            name = ",".join([member, *rest])
            found.setdefault(parse_condition(name, pause), name)
    return {name: sampling for sampling, name in found.items()}


def parse_condition(name: str, pause: bool = True) -> Preset:
    """Return `Preset.preset(name)`, unless the label sets XTC up and leaves it off.

    `pause` is whether XTC rests in code where the label does not say: see `has_old_presets`.
    """
    try:
        options = label_options(name)
        unsaid: dict[str, Any] = {"xtc_pause_in_code": pause}
        sampling = Preset(**unsaid | options)
    except UsageError as error:
        groups = f" (groups: {', '.join(GROUPS)})" if "unknown preset" in str(error) else ""
        raise UsageError(f"condition {name!r}: {error}{groups}") from None
    if not sampling.xtc_probability and options.keys() & {"xtc_pause_in_code", "xtc_threshold"}:
        raise UsageError(f"condition {name!r} leaves XTC off: add a preset or an xtc_probability")
    return sampling


def recommended_preset(summary: Mapping[str, Any]) -> str:
    """Return the label of a sweep's recommendation. Where it has none, that is plain sampling."""
    if not (name := summary["recommendation"]["setting"]):
        return "off"
    measured = Preset(**summary["conditions"][name]["sampling"])
    paused = Preset.preset(name).xtc_pause_in_code
    return f"{name},no_pause" if paused and not measured.xtc_pause_in_code else name  # as in 0.1.0


def label(name: str) -> str:
    """Return a condition's name, short enough for a table or a plot."""
    for option, symbol in SYMBOLS.items():
        name = name.replace(f"{option}=", f"{symbol}=")
    return name

"""What a sweep will ask, checked before any model loads."""

from dataclasses import dataclass
from pathlib import Path

from unprior.diversity.conditions import (
    BASELINE,
    PROBABILITIES,
    THRESHOLDS,
    grid,
    parse_conditions,
)
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping.tasks import Task, read_tasks
from unprior.errors import UsageError
from unprior.runs.prompts import read_prompts
from unprior.sampling.settings import Sampling

BUNDLED = Path(__file__).parents[1] / "data"
EVERYTHING = ("presets", "grid", "comparators", "composed", "strong,pause")
MAX_CONDITIONS = 200


@dataclass(frozen=True)
class Plan:
    conditions: dict[str, Sampling]
    match: str | None
    prompts: list[str]
    tasks: list[Task]


def plan_sweep(options: SweepOptions) -> Plan:
    conditions = parse_conditions([BASELINE, *_names(options)])
    match = _match(conditions, options.match)
    if not 1 < len(conditions) <= MAX_CONDITIONS:
        raise UsageError(
            f"a sweep takes 1 to {MAX_CONDITIONS - 1} conditions besides the baseline, "
            f"got {len(conditions) - 1}: change --conditions"
        )
    encodings = [options.encoding if path else None for path in (options.prompts, options.tasks)]
    prompts = read_prompts(options.prompts or BUNDLED / "prompts.csv", encodings[0])
    tasks = read_tasks(options.tasks or BUNDLED / "tasks.jsonl", encodings[1])
    return Plan(conditions, match, list(dict.fromkeys(prompts)), tasks)


def _names(options: SweepOptions) -> list[str]:
    names = [
        part
        for name in options.conditions
        for part in (EVERYTHING if name.strip().lower() == "all" else [name.strip()])
    ]
    if not (options.probabilities or options.thresholds):
        return names
    probabilities = [each for each in options.probabilities or PROBABILITIES if each]
    cells = grid(probabilities, options.thresholds or THRESHOLDS)  # at ρ 0 it is the baseline
    return [name for name in names if name.lower() != "grid"] + cells


def _match(conditions: dict[str, Sampling], wanted: str | None) -> str | None:
    """The condition to match. One that `conditions` lacks is added to it."""
    if wanted is None:
        with_xtc = [name for name, each in conditions.items() if each.xtc_probability]
        return "medium" if "medium" in with_xtc else next(iter(with_xtc), None)
    if wanted.strip().lower() == "none":
        return None
    (name, sampling), *others = parse_conditions([wanted]).items()
    if others or not sampling.xtc_probability:
        raise UsageError(f"--match should be one setting with XTC, such as medium, got {wanted!r}")
    name = name_in(conditions, sampling) or name
    conditions[name] = sampling
    return name


def name_in(conditions: dict[str, Sampling], sampling: Sampling) -> str | None:
    return next((name for name, each in conditions.items() if each == sampling), None)

"""What a sweep will ask, checked before any model loads."""

from dataclasses import dataclass
from pathlib import Path

from unprior.client.requests import ChatPrompt, prompt_text
from unprior.diversity.conditions import (
    BASELINE,
    GROUPS,
    PROBABILITIES,
    THRESHOLDS,
    grid,
    parse_conditions,
)
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping.tasks import Task, read_tasks
from unprior.errors import UsageError
from unprior.runs.prompts import read_prompts
from unprior.runs.tables import TableSource
from unprior.sampling.settings import DEFAULT_PRESET, Preset, label_parts

BUNDLED = Path(__file__).parents[1] / "data"
MAX_CONDITIONS = 200


@dataclass(frozen=True)
class SweepPlan:
    """A sweep's conditions, the one to match a temperature to, and its inputs."""

    conditions: dict[str, Preset]
    match: str | None
    prompts: list[ChatPrompt]
    tasks: list[Task]
    default: str | None
    """The condition that is the default of `unprior generate`."""


def plan_sweep(
    options: SweepOptions,
    prompts: TableSource | None = None,
    tasks: TableSource | None = None,
    old: bool = False,
) -> SweepPlan:
    """Parse the conditions and read the inputs. The bundled ones stand in for None.

    An `old` sweep, which 0.1.0 began, keeps the conditions that it had then.
    """
    conditions = parse_conditions([BASELINE, *_names(options, old)], pause=not old)
    match = _match(conditions, options.match, pause=not old)
    default = None
    if not old and not (default := name_in(conditions, Preset.preset(DEFAULT_PRESET))):
        default = DEFAULT_PRESET
        conditions[default] = Preset.preset(default)
    if len(conditions) > MAX_CONDITIONS:
        raise UsageError(
            f"a sweep takes up to {MAX_CONDITIONS - 1} conditions besides the baseline, "
            f"got {len(conditions) - 1}: change --conditions"
        )

    def given_or(source: TableSource | None, bundled: str) -> tuple[TableSource, str | None]:
        return (BUNDLED / bundled, None) if source is None else (source, options.encoding)

    read = read_prompts(*given_or(prompts, "prompts.csv"), conversations=True)
    distinct: list[ChatPrompt] = list({prompt_text(prompt): prompt for prompt in read}.values())
    checked = read_tasks(*given_or(tasks, "tasks.jsonl"))
    return SweepPlan(conditions, match, distinct, checked, default)


def _names(options: SweepOptions, old: bool) -> list[str]:
    everything = [group for group in GROUPS if not (old and group == "rivals")]
    everything.append("strong,pause" if old else "strong,no_pause")
    names = [
        ",".join(label_parts(part))
        for name in options.conditions
        for part in (everything if label_parts(name) == ["all"] else [name])
    ]
    if not (options.probabilities or options.thresholds):
        return names
    probabilities = [each for each in options.probabilities or PROBABILITIES if each]
    cells = grid(probabilities, options.thresholds or THRESHOLDS)  # at ρ 0 it is the baseline
    grids = [name for name in names if label_parts(name)[0] == "grid"]
    own = [each.replace("grid", cell, 1) for each in grids or ["grid"] for cell in cells]
    return [name for name in names if name not in grids] + own


def _match(conditions: dict[str, Preset], wanted: str | None, pause: bool) -> str | None:
    """The condition to match. One that `conditions` lacks is added to it."""
    if wanted is None:
        with_xtc = [name for name, each in conditions.items() if each.xtc_probability]
        return "medium" if "medium" in with_xtc else next(iter(with_xtc), None)
    if wanted.strip().lower() == "none":
        return None
    (name, sampling), *others = parse_conditions([wanted], pause).items()
    if others or not sampling.xtc_probability:
        raise UsageError(f"--match should be one setting with XTC, such as medium, got {wanted!r}")
    name = name_in(conditions, sampling) or name
    conditions[name] = sampling
    return name


def name_in(conditions: dict[str, Preset], sampling: Preset) -> str | None:
    return next((name for name, each in conditions.items() if each == sampling), None)

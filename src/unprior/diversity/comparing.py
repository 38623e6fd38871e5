"""Sweeps of several models, sizes or quantisations, in one report."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.reporting import (
    GAIN_HEADING,
    INTERVALS,
    Result,
    condition_rows,
    gain_of,
    p_text,
    points_of,
    value_text,
)
from unprior.diversity.sweeping.plots import ACCURACY, comparison_plot
from unprior.diversity.texts import SWEEP_COMMAND
from unprior.errors import UsageError
from unprior.runs.folder import Record, RunFolder, fingerprint, read_summary
from unprior.runs.report import Report, Table
from unprior.runs.statistics import Estimate, mean_interval, sign_flip_test

COMMAND = "diversity compare"
SIZES = {"n": "-n", "max_tokens": "--max-tokens", "task_tokens": "--task-tokens"}

Sweeps = Mapping[str, Record]


def compare(folders: Sequence[str | Path], out: str | Path) -> Result:
    """Set finished sweeps side by side. Differences are tested against the first."""
    paths = list(dict.fromkeys(Path(folder).resolve() for folder in folders))
    if len(paths) < 2:
        raise UsageError("a comparison needs two or more sweeps: name their folders")
    stored = [read_summary(path, SWEEP_COMMAND) for path in paths]
    sweeps = dict(zip(_names(paths, stored), map(_revive, stored), strict=True))
    results = _aligned(sweeps)
    summary = {
        "sweeps": {
            name: {key: sweep[key] for key in ("model", "settings", "recommendation", "matched")}
            for name, sweep in sweeps.items()
        },
        "conditions": {
            setting: {name: _without_prompts(result) for name, result in row.items()}
            for setting, row in results.items()
        },
        "differences": (differences := _differences(sweeps)),
        "gain_minus_first": {} if differences else _gaps(results, next(iter(sweeps))),
    }
    report = _report(sweeps, summary)
    with RunFolder(out, COMMAND, settings={}, inputs=stored) as run:
        run.begin()
        rows = [
            {"sweep": name} | row
            for name, sweep in sweeps.items()
            for row in condition_rows(sweep["conditions"])
        ]
        run.write_csv("conditions.csv", rows)
        run.finish(summary, report.html())
    return Result(summary, report)


def _revive(value: Any) -> Any:
    """A summary's estimates, back from JSON."""
    if not isinstance(value, dict):
        return value
    if set(value) == {"mean", "low", "high"}:
        return Estimate(**{key: math.nan if each is None else each for key, each in value.items()})
    return {key: _revive(each) for key, each in value.items()}


def _names(paths: Sequence[Path], sweeps: Sequence[Record]) -> list[str]:
    """The shortest labels that tell the sweeps apart."""
    models = [(Path(each["model"]["name"]).name, each["model"]["dtype"]) for each in sweeps]
    choices = (
        [name for name, _ in models],
        [f"{name}, {dtype}" for name, dtype in models],
        [f"{name} ({path.name})" for (name, _), path in zip(models, paths, strict=True)],
        [str(path) for path in paths],
    )
    return next(names for names in choices if len(set(names)) == len(names))


def _aligned(sweeps: Sweeps) -> dict[str, dict[str, Record]]:
    """Results by setting, then sweep. Equal settings meet, whatever each sweep called them."""
    names: dict[str, str] = {}
    results: dict[str, dict[str, Record]] = {}
    for sweep_name, sweep in sweeps.items():
        for name, result in sweep["conditions"].items():
            if name in sweep["settings"]["conditions"]:
                shared = names.setdefault(fingerprint(result["sampling"]), name)
                results.setdefault(shared, {})[sweep_name] = result
    for sweep_name, sweep in sweeps.items():
        if matched := sweep["matched"]:
            row = results.setdefault(f"temperature matched to {matched['xtc']}", {})
            row[sweep_name] = sweep["conditions"][matched["condition"]]
    return results


def _without_prompts(result: Record) -> Record:
    return {key: value for key, value in result.items() if key != "gain_by_prompt"}


def _differences(sweeps: Sweeps) -> list[str]:
    """What besides the model differs between the sweeps, and moves the metrics."""
    found = {"prompts or tasks": {each["input_hash"] for each in sweeps.values()}}
    found |= {
        flag: {each["settings"][key] for each in sweeps.values()} for key, flag in SIZES.items()
    }
    return [what for what, values in found.items() if len(values) > 1]


def _gaps(results: Mapping[str, Mapping[str, Record]], first: str) -> dict[str, Record]:
    gaps: dict[str, Record] = {}
    for setting, row in results.items():
        for name in row if first in row and setting != BASELINE else ():
            ours, theirs = row[name]["gain_by_prompt"], row[first]["gain_by_prompt"]
            paired = [ours[prompt] - theirs[prompt] for prompt in ours if prompt in theirs]
            if name != first:
                gap = {"difference": mean_interval(paired), "p": sign_flip_test(paired)}
                gaps.setdefault(setting, {})[name] = gap
    return gaps


def _report(sweeps: Sweeps, summary: Record) -> Report:
    changes = {
        setting: {name: result["change"] for name, result in row.items()}
        for setting, row in summary["conditions"].items()
        if setting != BASELINE
    }

    def table(title: str, read: Callable[[Record], Estimate]) -> Table:
        rows = [
            {"Setting": label(setting)}
            | {name: f"{read(row[name]):+.1f}" if name in row else "" for name in sweeps}
            for setting, row in changes.items()
        ]
        return Table(title, rows, "Each sweep's change from its own baseline.")

    notes = [INTERVALS]
    if summary["differences"]:
        differences = ", ".join(summary["differences"])
        notes.insert(
            0, f"The sweeps also differ in {differences}, so not every gap is the model's."
        )
    details = [
        table("Distinct-2, %", lambda change: gain_of(change, "distinct_2")),
        table("Repeat trigram rate, %", lambda change: gain_of(change, "repeat_trigram_rate")),
        table("Self-BLEU-4, %", lambda change: gain_of(change, "self_bleu_4")),
        _gap_table(summary["gain_minus_first"], next(iter(sweeps))),
    ]
    return Report(
        title="Sampler sweeps compared",
        finding=" ".join(_verdict(name, each["recommendation"]) for name, each in sweeps.items()),
        notes=notes,
        plots=[comparison_plot(changes)],
        tables=[_baselines(sweeps), table(GAIN_HEADING, gain_of), table(ACCURACY, points_of)],
        details=[each for each in details if each.rows],
        facts={name: "{name}, {dtype}".format(**each["model"]) for name, each in sweeps.items()},
    )


def _verdict(name: str, verdict: Record) -> str:
    budget = f"for a budget of {verdict['budget']:g} points"
    if verdict["setting"]:
        return f"On {name}, use {label(verdict['setting'])} {budget}."
    return f"On {name}, the data single out no setting {budget}."


def _baselines(sweeps: Sweeps) -> Table:
    rows = []
    for name, sweep in sweeps.items():
        baseline, matched = sweep["conditions"][BASELINE], sweep["matched"]
        rows.append(
            {
                "Sweep": name,
                "Distinct-2": value_text(baseline, "distinct_2"),
                "Words": f"{baseline['words'].mean:.0f}",
                "Tasks passed": value_text(baseline, "accuracy"),
                "Matched temperature": matched and matched["temperature"],
            }
        )
    return Table("Baselines", rows)


def _gap_table(gaps: Mapping[str, Record], first: str) -> Table:
    rows = [
        {"Setting": label(setting)}
        | {name: f"{gap['difference']:+.3f}, p {p_text(gap['p'])}" for name, gap in row.items()}
        for setting, row in gaps.items()
    ]
    caption = "In Distinct-2 at equal length, paired by prompt; p is not adjusted."
    return Table(f"Gain, less the gain on {first}", rows, caption)

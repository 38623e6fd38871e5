"""Sweeps of several models, sizes or quantisations, in one report."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.metrics.scores import GAIN, MEANINGS
from unprior.diversity.reporting import (
    INTERVALS,
    condition_rows,
    gain_heading,
    gain_of,
    heading,
    points_of,
    value_text,
    with_p,
)
from unprior.diversity.resuming import has_old_presets
from unprior.diversity.sweeping.plots import ACCURACY, comparison_plot
from unprior.diversity.texts import SWEEP_COMMAND, SweepResult
from unprior.errors import UsageError
from unprior.options import one_or_more
from unprior.runs.folder import Out, Record, RunFolder, fingerprint, read_summary
from unprior.runs.report import Report, Table
from unprior.runs.result import StudyResult
from unprior.runs.statistics import Estimate, mean_interval, sign_flip_test
from unprior.runs.storage import to_json
from unprior.studies import study

COMMAND = "diversity compare"
SIZES = {
    "n": "-n",
    "max_tokens": "--max-tokens",
    "task_tokens": "--task-tokens",
    "thinking": "--thinking",
}

Sweeps = Mapping[str, Record]


@study()
def compare(folders: Iterable[str | Path | SweepResult], out: Out = None) -> StudyResult:
    """Set sweeps side by side, given as results or folders. Each is tested against the first.

    The table has a row for each sweep, condition and metric.
    """
    found = _read_sweeps(folders)
    stored = list(found.values())
    sweeps = dict(zip(_names(list(found), stored), map(_revive, stored), strict=True))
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
    return StudyResult(summary=summary, report=report, records=rows, out=run.out)


def _read_sweeps(sweeps: object) -> dict[Path, Record]:
    """Each sweep's summary as JSON holds it, by its folder or by a name in place of one."""
    found = {}
    for number, sweep in enumerate(one_or_more(sweeps), start=1):
        if isinstance(sweep, SweepResult):
            path = sweep.out.resolve() if sweep.out else Path(f"sweep {number}")
            found[path] = json.loads(to_json(sweep.summary))
        elif isinstance(sweep, str | os.PathLike):
            found[Path(sweep).resolve()] = read_summary(Path(sweep), SWEEP_COMMAND)
        else:
            raise UsageError(f"a sweep should be a result or a folder, got {type(sweep).__name__}")
    if len(found) < 2:
        raise UsageError("a comparison needs two or more sweeps: name their folders")
    return found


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
    """Results by setting, then sweep. Equal settings share a row, whatever their labels."""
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
        flag: {each["settings"].get(key) for each in sweeps.values()} for key, flag in SIZES.items()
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

    counted = all(MEANINGS in each["conditions"][BASELINE] for each in sweeps.values())
    gains = [MEANINGS, GAIN] if counted else [GAIN]
    lead, *other = (table(gain_heading(each), partial(gain_of, metric=each)) for each in gains)
    notes = [INTERVALS]
    if summary["differences"]:
        differences = ", ".join(summary["differences"])
        notes.insert(
            0, f"The sweeps also differ in {differences}, so not every gap is the model's."
        )
    unpaused = [name for name, each in sweeps.items() if has_old_presets(each["settings"])]
    if 0 < len(unpaused) < len(sweeps):
        notes.insert(
            0,
            f"{' and '.join(unpaused)}: made by unprior 0.1.0, where XTC paused in code only if a "
            "setting said `pause`. The same setting may lose more accuracy on code there.",
        )
    details = [
        *other,
        table("Distinct-2, %", lambda change: gain_of(change, "distinct_2")),
        table("Repeat trigram rate, %", lambda change: gain_of(change, "repeat_trigram_rate")),
        table("Self-BLEU-4, %", lambda change: gain_of(change, "self_bleu_4")),
        _gap_table(summary["gain_minus_first"], next(iter(sweeps))),
    ]
    return Report(
        title="Sampler sweeps compared",
        finding=" ".join(_verdict(name, each["recommendation"]) for name, each in sweeps.items()),
        notes=notes,
        plots=[comparison_plot(changes, gains[0])],
        tables=[_baselines(sweeps), lead, table(ACCURACY, points_of)],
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
                **(
                    {heading(MEANINGS): value_text(baseline, MEANINGS)}
                    if MEANINGS in baseline
                    else {}
                ),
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
        | {name: with_p(f"{gap['difference']:+.3f}", gap["p"]) for name, gap in row.items()}
        for setting, row in gaps.items()
    ]
    caption = "In Distinct-2 at equal length, paired by prompt; p is not adjusted."
    return Table(f"Gain, less the gain on {first}", rows, caption)

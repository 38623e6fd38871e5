"""The mechanism study of one model, from stimuli to a finished run folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from unprior.engine import Model, rounding_noise
from unprior.errors import UsageError
from unprior.runs.folder import Progress, Record, RunFolder, Task
from unprior.runs.report import Report
from unprior.runs.workers import perform_one
from unprior.stroop.mechanism.alignment import Examinee
from unprior.stroop.mechanism.choice import Chooser, halves
from unprior.stroop.mechanism.controls import Controls
from unprior.stroop.mechanism.maps import heat_maps
from unprior.stroop.mechanism.recovery import Sample
from unprior.stroop.mechanism.report import mechanism_report
from unprior.stroop.mechanism.selection import (
    named_example,
    require_enough,
    select,
    typical_example,
)
from unprior.stroop.mechanism.settings import PatchOptions
from unprior.stroop.mechanism.stream import stream_points
from unprior.stroop.mechanism.summary import depth_curves, summarise, trial_table
from unprior.stroop.mechanism.sweep import obstacle, sweep
from unprior.stroop.prompts import chat_of
from unprior.stroop.settings import NOT_SETTINGS
from unprior.stroop.stimuli import Stimuli, load_stimuli, origin_of
from unprior.stroop.trials import Trial, example_tokens, plan_trials

COMMAND = "stroop patch"


@dataclass(frozen=True)
class Mechanism:
    trials: pd.DataFrame
    curves: pd.DataFrame
    summary: Record
    report: Report


def trace(
    model: Model | Callable[[], Model],
    out: str | Path,
    options: PatchOptions | None = None,
    stimuli: Stimuli | None = None,
    progress: Progress | None = None,
) -> Mechanism:
    """Run the study into the run folder `out`. The arguments are those of `behaviour.measure`."""
    options = options or PatchOptions()
    origin = origin_of(options, stimuli)
    offered = stimuli or load_stimuli(options.model_copy(update={"per_family": None}))
    example = named_example(options, offered)
    stimuli = stimuli or select(options, offered)
    require_enough(len(stimuli.items), "add items, or give one pair of prompts to unprior.patch")
    trials = plan_trials(stimuli, distances=[0], sentences=[])
    settings = options.model_dump(exclude={*NOT_SETTINGS, "example"})

    with RunFolder(out, COMMAND, settings, inputs=trials) as run:
        loaded = model() if callable(model) else model
        examinee = Examinee(loaded, chat_of(loaded, options.chat))
        points = perform_one(loaded, partial(stream_points, loaded))
        chooser = Chooser(points, options.from_layer)
        usable, left_out = _screen(examinee, trials)
        if example and (reason := obstacle(examinee, example)):
            raise UsageError(f"--example {options.example} cannot be patched: {reason}")
        run.begin(loaded, example_tokens(loaded, examinee.chat, usable))
        stages = _Stages(run, progress, total=len(usable) + len(usable) // 2 + 1)

        rows = stages.complete("sweep.jsonl", usable, partial(sweep, examinee, points))
        sample = Sample(rows, perform_one(loaded, partial(rounding_noise, loaded)))
        discovery, held_out = halves(sample, np.random.default_rng(options.seed))
        choice = chooser.choose(discovery)
        stages.total = len(usable) + len(held_out.rows) + 1

        point = chooser.points[choice.at]
        measure = Controls(examinee, point, usable, held_out.rows, options.seed).measure
        keys = {f"{row['id']} | {point}": row["id"] for row in held_out.rows}
        controls = dict(
            zip(keys.values(), stages.complete("controls.jsonl", keys, measure), strict=True)
        )
        example = example or usable[typical_example(rows)]
        shown = {f"{example.item.id} | {example.style.name}": example}
        [maps] = stages.complete("maps.jsonl", shown, partial(heat_maps, examinee))

        summary = {
            "model": run.manifest["model"],
            "chat": examinee.chat is not None,
            "stimuli": origin,
            "offered": {"items": len(offered.items), "styles": len(offered.styles)},
            "left_out": left_out,
            **summarise(sample, held_out, controls, chooser, choice, options.seed),
        }
        table, curves = trial_table(sample, held_out, choice), depth_curves(sample, chooser.points)
        report = mechanism_report(summary, curves, maps)
        run.write_csv("trials.csv", table.to_dict("records"))
        run.write_csv("recovery.csv", curves.to_dict("records"))
        run.finish(summary, report.html())
    return Mechanism(table, curves, summary, report)


def _screen(
    examinee: Examinee, trials: Mapping[str, Trial]
) -> tuple[dict[str, Trial], list[Record]]:
    """The trials that can be patched, and the others with the reason for each."""
    usable, left_out = {}, []
    for key, trial in trials.items():
        if reason := obstacle(examinee, trial):
            left_out.append({"item": trial.item.id, "style": trial.style.name, "reason": reason})
        else:
            usable[key] = trial
    if left_out:
        require_enough(len({trial.item for trial in usable.values()}), left_out[0]["reason"])
    return usable, left_out


@dataclass
class _Stages:
    """Files of rows that are filled one after another, under one count of progress."""

    run: RunFolder
    progress: Progress | None
    total: int
    done: int = 0

    def complete(
        self, name: str, tasks: Mapping[str, Task], work: Callable[[Task], Record]
    ) -> list[Record]:
        def report(done: int, _: int) -> None:
            if self.progress:
                self.progress(self.done + done, self.total)

        rows = self.run.complete(name, tasks, partial(map, work), 1, report)
        self.done += len(rows)
        return rows

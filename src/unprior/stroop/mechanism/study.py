"""`trace`: the activation-patching study of one model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unprior.engine import rounding_noise
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder, TaskT
from unprior.runs.result import StudyResult
from unprior.runs.workers import perform_one
from unprior.stroop.mechanism.alignment import PromptedModel
from unprior.stroop.mechanism.controls import Controls
from unprior.stroop.mechanism.recovery import SiteChooser, SweepSample, halves
from unprior.stroop.mechanism.report import mechanism_report
from unprior.stroop.mechanism.settings import DEFAULT_ITEMS, PatchOptions
from unprior.stroop.mechanism.sites import stream_points
from unprior.stroop.mechanism.summary import depth_curves, summarise, trial_table
from unprior.stroop.mechanism.sweep import heat_maps, obstacle, sweep
from unprior.stroop.precision import scoring_model
from unprior.stroop.prompts import chat_of
from unprior.stroop.settings import NOT_SETTINGS
from unprior.stroop.stimuli import Stimuli, load_stimuli, origin_of, sample_items, split_tables
from unprior.stroop.trials import Trial, example_tokens, plan_trials
from unprior.studies import ModelSource, study

COMMAND = "stroop patch"
FEWEST_ITEMS = 4  # two in each half, so that a held-out item has a donor


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MechanismResult(StudyResult):
    """What `trace` returns. Its table has a row for each item and style."""

    curves: pd.DataFrame
    """The recovery of each group of positions, at each depth."""

    @property
    def trials(self) -> pd.DataFrame:
        return self.table


@study(PatchOptions)
def trace(
    model: ModelSource,
    out: Out = None,
    options: PatchOptions | None = None,
    stimuli: Stimuli | None = None,
    progress: Progress | None = None,
    *,
    dtype: Dtype | None = "float32",
    device: str | None = None,
    **keywords: Any,
) -> MechanismResult:
    """Find where the model resolves the conflict, by activation patching: `unprior stroop patch`.

    The arguments are those of `measure`, and `keywords` are the fields of `PatchOptions`.
    """
    load = scoring_model(model, dtype, device)
    tables, keywords = split_tables(keywords)
    options = merge_options(PatchOptions, options, keywords)
    origin = origin_of(options, tables, stimuli)
    offered = stimuli or load_stimuli(options.model_copy(update={"per_family": None}), tables)
    example = named_example(options, offered)
    stimuli = stimuli or select(options, offered)
    require_enough(len(stimuli.items), "add items, or give one pair of prompts to unprior.patch")
    trials = plan_trials(stimuli, distances=[0], sentences=[])
    settings = options.model_dump(exclude={*NOT_SETTINGS, "example"})

    with RunFolder(out, COMMAND, settings, inputs=trials) as run:
        loaded = load()
        prompted = PromptedModel(loaded, chat_of(loaded, options.chat))
        points = perform_one(loaded, partial(stream_points, loaded))
        chooser = SiteChooser(points, options.from_layer)
        usable, left_out = _screen(prompted, trials)
        if example and (reason := obstacle(prompted, example)):
            raise UsageError(f"--example {options.example} cannot be patched: {reason}")
        run.begin(loaded, example_tokens(loaded, prompted.chat, usable))
        stages = _Stages(run, progress, total=len(usable) + len(usable) // 2 + 1)

        rows = stages.complete("sweep.jsonl", usable, partial(sweep, prompted, points))
        sample = SweepSample(rows, perform_one(loaded, partial(rounding_noise, loaded)))
        discovery, held_out = halves(sample, np.random.default_rng(options.seed))
        choice = chooser.choose(discovery)
        stages.total = len(usable) + len(held_out.rows) + 1

        point = chooser.points[choice.at]
        measure = Controls(prompted, point, usable, held_out.rows, options.seed).measure
        keys = {f"{row['id']} | {point}": row["id"] for row in held_out.rows}
        controls = dict(
            zip(keys.values(), stages.complete("controls.jsonl", keys, measure), strict=True)
        )
        example = example or usable[typical_example(rows)]
        shown = {f"{example.item.id} | {example.style.name}": example}
        [maps] = stages.complete("maps.jsonl", shown, partial(heat_maps, prompted))

        summary = {
            "model": run.manifest["model"],
            "chat": prompted.chat is not None,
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
    return MechanismResult(
        summary=summary, report=report, records=table, curves=curves, out=run.out
    )


patch = trace
"""The same study, under its command's name."""


def _screen(
    prompted: PromptedModel, trials: Mapping[str, Trial]
) -> tuple[dict[str, Trial], list[Record]]:
    """The trials that can be patched, and the others with the reason for each."""
    usable, left_out = {}, []
    for key, trial in trials.items():
        if reason := obstacle(prompted, trial):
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
        self, name: str, tasks: Mapping[str, TaskT], work: Callable[[TaskT], Record]
    ) -> list[Record]:
        def report(done: int, _: int) -> None:
            if self.progress:
                self.progress(self.done + done, self.total)

        rows = self.run.complete(name, tasks, partial(map, work), 1, report)
        self.done += len(rows)
        return rows


def select(options: PatchOptions, offered: Stimuli) -> Stimuli:
    """Choose the stimuli: few by default, since a trial takes hundreds of patched runs."""
    families = len({item.family for item in offered.items})
    per_family = options.per_family or (
        None if options.all else math.ceil(DEFAULT_ITEMS / families)
    )
    styles = offered.styles if options.all or options.only_style else offered.styles[:1]
    return Stimuli(sample_items(offered.items, per_family), styles)


def require_enough(items: int, advice: str) -> None:
    if items < FEWEST_ITEMS:
        raise UsageError(
            f"the study needs {FEWEST_ITEMS} items that can be patched, and has {items}: {advice}"
        )


def named_example(options: PatchOptions, stimuli: Stimuli) -> Trial | None:
    """Return the trial that `example` names. Its item need not be in the study's sample."""
    if options.example is None:
        return None
    for item in stimuli.items:
        if options.example in (item.word, item.id):
            return Trial(item, stimuli.styles[0], distance=0, filler="")
    raise UsageError(
        f"no item has the word {options.example!r}: give --example one from the items, "
        f"such as {stimuli.items[0].word!r}"
    )


def typical_example(rows: Sequence[Record]) -> str:
    """The id of the trial with the median interference."""
    return sorted(rows, key=lambda row: row["interference"])[len(rows) // 2]["id"]

"""`measure`: the behavioural Stroop test of one model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from unprior.engine.settings import Dtype
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, RunFolder
from unprior.runs.result import StudyResult
from unprior.stroop.behaviour.effects import effects_of, summarise
from unprior.stroop.behaviour.regression import regress, with_scoring
from unprior.stroop.behaviour.report import behaviour_report
from unprior.stroop.precision import scoring_model
from unprior.stroop.prompts import chat_of
from unprior.stroop.settings import NOT_SETTINGS, MeasureOptions
from unprior.stroop.stimuli import Stimuli, load_stimuli, origin_of, split_tables
from unprior.stroop.trials import (
    check_fit,
    example_tokens,
    plan_trials,
    read_sentences,
    score_trials,
)
from unprior.studies import ModelSource, study

COMMAND = "stroop measure"
SCORES = "scores.jsonl"
# A batch is large enough to share prefixes, and small enough that a kill loses little.
BATCH_WORDS = 1200
PROMPT_WORDS = 25


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class InterferenceResult(StudyResult):
    """What `measure` returns. Its table has a row for each item, style and distance."""

    @property
    def effects(self) -> pd.DataFrame:
        return self.table


@study(MeasureOptions)
def measure(
    model: ModelSource,
    out: Out = None,
    options: MeasureOptions | None = None,
    stimuli: Stimuli | None = None,
    progress: Progress | None = None,
    *,
    dtype: Dtype | None = "float32",
    device: str | None = None,
    **keywords: Any,
) -> InterferenceResult:
    """Measure how much each word's usual meaning interferes with its definition.

    `model` is a model or its name, and is scored in `dtype`; None takes it as it is. With `out`,
    the study writes a run folder there, or resumes it. `keywords` are the fields of
    `MeasureOptions`, such as `per_family=4`; `items`, `styles` and `pool` may also be lists or
    DataFrames. `stimuli` takes the place of the items and styles that the options would select.
    """
    load = scoring_model(model, dtype, device)
    tables, keywords = split_tables(keywords)
    options = merge_options(MeasureOptions, options, keywords)
    origin = origin_of(options, tables, stimuli)
    stimuli = stimuli or load_stimuli(options, tables)
    distances = sorted({0, *options.distance}, reverse=True)
    trials = plan_trials(stimuli, distances, read_sentences(options.filler, options.encoding))
    first_item = [trial for trial in trials.values() if trial.item == stimuli.items[0]]
    for trial in first_item:
        trial.prompts(None)  # refuses a style with no room for filler
    settings = options.model_dump(exclude=NOT_SETTINGS) | {"distance": distances[::-1]}

    with RunFolder(out, COMMAND, settings, inputs=trials) as run:
        loaded = load()
        chat = chat_of(loaded, options.chat)
        check_fit(loaded, chat, trials.values())
        run.begin(loaded, example_tokens(loaded, chat, trials))
        batch_size = max(1, BATCH_WORDS // (PROMPT_WORDS + distances[0]))
        rows = run.complete(
            SCORES, trials, partial(score_trials, loaded, chat), batch_size, progress
        )
        effects = effects_of(rows)
        summary = {
            "model": run.manifest["model"],
            "model_identity": run.manifest["model_identity"],
            "chat": chat is not None,
            "tuning": options.tuning or ("instruct" if loaded.has_chat_template else "base"),
            "stimuli": origin,
            "styles_quoting_target": [each.name for each in stimuli.styles if each.quotes_target],
            **summarise(effects),
            "regression": regress(with_scoring(effects, "sum")),
        }
        example = next(trial for trial in first_item if trial.distance == 0)
        report = behaviour_report(effects, summary, example.prompts(chat))
        run.write_csv("effects.csv", effects.to_dict("records"))
        run.finish(summary, report.html())
    return InterferenceResult(summary=summary, report=report, records=effects, out=run.out)

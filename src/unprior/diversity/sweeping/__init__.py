"""The sweep: many sampler settings on one model, and a recommendation."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from unprior.client.endpoint import Endpoint
from unprior.client.sampling import (
    ChatModel,
    ChatModelSource,
    check_prompts,
    example_of,
)
from unprior.diversity.conditions import BASELINE
from unprior.diversity.endpoint import Support, check_support, source_loader
from unprior.diversity.metrics.embedding import embedding_distance, load_embedder
from unprior.diversity.metrics.model_based import add_metric
from unprior.diversity.metrics.scores import Scores, prompt_rows, summarise
from unprior.diversity.reporting import condition_rows
from unprior.diversity.resuming import (
    embedder_of,
    has_old_presets,
    newer_settings,
    refuse_old_thinking,
    stored_settings,
)
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping.collecting import Collector
from unprior.diversity.sweeping.matching import gain_per_point, match_temperature
from unprior.diversity.sweeping.plan import SweepPlan, name_in, plan_sweep
from unprior.diversity.sweeping.recommendation import criteria, pareto_front, recommend
from unprior.diversity.sweeping.report import sweep_report
from unprior.diversity.texts import SAMPLES, SWEEP_COMMAND, SweepResult, Text
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.tables import TableSource
from unprior.runs.workers import perform_one
from unprior.sampling.settings import Preset
from unprior.studies import study

# The budget is not among them: it changes no sample, and another can be tried on a finished sweep.
SETTINGS = {"n", "max_tokens", "task_samples", "task_tokens", "confirm_samples", "seed"}


@study(SweepOptions)
def sweep(
    model: ChatModelSource,
    out: Out = None,
    options: SweepOptions | None = None,
    progress: Progress | None = None,
    *,
    prompts: TableSource | None = None,
    tasks: TableSource | None = None,
    dtype: Dtype | None = None,
    device: str | None = None,
    **keywords: Any,
) -> SweepResult:
    """Try sampler settings on a model, and recommend the most varied one within a loss budget.

    `model` is a model, its name, a server's URL or what `connect` returns. `prompts` and `tasks`
    are files, lists or DataFrames, and the keywords are the fields of `SweepOptions`. The run
    folder `out` keeps the samples, and resumes. The table has a row for each condition and metric.
    """
    load = source_loader(model, dtype, device)
    options = merge_options(SweepOptions, options, keywords)
    prompts = options.prompts if prompts is None else prompts
    tasks = options.tasks if tasks is None else tasks
    stored = stored_settings(out, SWEEP_COMMAND)
    old, embedder = has_old_presets(stored), embedder_of(options, stored)
    plan = plan_sweep(options, prompts, tasks, old)
    settings = options.model_dump(include=SETTINGS) | {
        "conditions": list(plan.conditions),
        "match": plan.match,
        "embedder": embedder,
        **newer_settings(stored, options.thinking),
    }
    with RunFolder(out, SWEEP_COMMAND, settings, inputs=[plan.prompts, plan.tasks]) as run:
        if old:
            refuse_old_thinking(run.path / SAMPLES)
        source = load()
        support = _support(source, plan)
        if embedder:
            perform_one(source, partial(_check_embedder, embedder))
        run.begin(source, example_of(source, plan.prompts[0]))

        conditions = {n: each for n, each in plan.conditions.items() if n not in support.left_out}
        counting = None if old else embedder  # an old sweep ends by the criteria that it began with
        collector = Collector(run, source, plan, options, support.likelihood, progress, counting)
        scores, matched, discarded = _sample(collector, conditions)
        collector.add_meanings(scores)
        if embedder:
            add_metric(run, embedding_distance(embedder), scores)
        verdict = recommend(scores, options, partial(collector.resample, conditions))
        results = _results(conditions, scores)
        summary = {
            "model": run.manifest["model"],
            "settings": settings,
            "input_hash": run.manifest["input_hash"],
            "prompts": len(plan.prompts),
            "tasks": len(plan.tasks),
            "bundled": {"prompts": prompts is None, "tasks": tasks is None},
            "generated_tokens": collector.tokens,
            "default": plan.default,
            "recommendation": verdict,
            "matched": matched and _matched(scores, conditions, *matched),
            "pauses": _pauses(scores, conditions),
            "pareto_front": _front(results),
            "conditions": results,
            "left_out": support.left_out,
            "discarded": discarded,
        }
        report = sweep_report(summary, scores)
        run.write_csv("conditions.csv", rows := condition_rows(results))
        run.write_csv("prompts.csv", prompt_rows(scores))
        run.finish(summary, report.html())
    texts = [
        Text(prompt, name, number, text)
        for name, each in scores.items()
        for prompt, several in each.texts.items()
        for number, text in enumerate(several)
    ]
    return SweepResult(summary=summary, report=report, records=rows, out=run.out, texts=texts)


def _check_embedder(name: str) -> None:
    """Load the embedder, so that a wrong name fails before any sampling."""
    load_embedder(name)


def _support(source: ChatModel, plan: SweepPlan) -> Support:
    if not isinstance(source, Endpoint):
        check_prompts(source, [*plan.prompts, *(task.prompt for task in plan.tasks)])
        return Support({})
    support = check_support(source, plan.conditions)
    if plan.match in support.left_out or len(support.left_out) == len(plan.conditions) - 1:
        fields = " and ".join(dict.fromkeys(support.left_out.values()))
        raise UsageError(
            f"{source.connection.url} is not known to obey {fields}: choose other conditions, "
            "or use a local model"
        )
    return support


def _sample(
    collector: Collector, conditions: dict[str, Preset]
) -> tuple[dict[str, Scores], tuple[str, str] | None, list[str]]:
    """Scores, the matched pair, and temperatures tried in vain. The match joins `conditions`."""
    collector.expect(len(conditions) + bool(collector.plan.match))
    scores = collector.creative({BASELINE: conditions[BASELINE]})
    counted = collector.embedder and scores[BASELINE].values["distinct_1"]
    if not (counted or scores[BASELINE].values["distinct_2"]):
        raise UsageError(
            "the model's replies have under two words each: if it thinks first, raise "
            "--max-tokens and --task-tokens until it can answer, and choose another --out; "
            "for answers of one word, leave out --no-embedding"
        )
    scores |= collector.creative({n: each for n, each in conditions.items() if n != BASELINE})
    tried: dict[str, Scores] = {}

    def at(temperature: float) -> tuple[str, Preset]:
        sampling = conditions[BASELINE].model_copy(update={"temperature": temperature})
        return name_in(conditions, sampling) or f"temperature={temperature:g}", sampling

    def distinct_at(temperature: float) -> float:
        name, sampling = at(temperature)
        tried.update(collector.creative({name: sampling}))
        return tried[name].mean("distinct_2")

    matched = None
    xtc = collector.plan.match
    if xtc and all(scores[name].values["distinct_2"] for name in (BASELINE, xtc)):
        known = {
            each.temperature: scores[name].mean("distinct_2")
            for name, each in conditions.items()
            if each == at(each.temperature)[1]
        }
        name, sampling = at(match_temperature(scores[xtc].mean("distinct_2"), known, distinct_at))
        if name in tried:
            conditions[name], scores[name] = sampling, tried.pop(name)
        matched = xtc, name
    collector.add_accuracy(scores, conditions)
    return scores, matched, list(tried)


def _results(conditions: Mapping[str, Preset], scores: Mapping[str, Scores]) -> dict[str, Record]:
    results = summarise(scores, BASELINE)
    for name, result in results.items():
        result["sampling"] = conditions[name].model_dump(exclude_defaults=True)
        if not conditions[name].xtc_probability:
            result["sampling"].pop("xtc_pause_in_code", None)
        pairs = scores[name].equal_length(scores[BASELINE])
        result["gain_by_prompt"] = {prompt: ours - base for prompt, (ours, base) in pairs.items()}
    return results


def _matched(
    scores: Mapping[str, Scores], conditions: Mapping[str, Preset], xtc: str, heated: str
) -> Record:
    def rate(name: str) -> object:
        versus = partial(scores[name].against, scores[BASELINE])
        return gain_per_point(versus("distinct_2"), versus("accuracy"))

    return {
        "xtc": xtc,
        "condition": heated,
        "temperature": conditions[heated].temperature,
        "gain_per_point": {name: rate(name) for name in (xtc, heated)},
        "xtc_minus_temperature": {
            metric: scores[xtc].against(scores[heated], metric).change()
            for metric in ("distinct_2", "accuracy", "logprob")
        },
    }


def _pauses(scores: Mapping[str, Scores], conditions: dict[str, Preset]) -> dict[str, Record]:
    """What the pause changes, for each condition that the sweep also has without it."""
    pauses = {}
    for name, sampling in conditions.items():
        plain = name_in(conditions, sampling.model_copy(update={"xtc_pause_in_code": False}))
        if plain and plain != name:
            kinds = [metric for metric in scores[name].values if metric.startswith("accuracy")]
            change = {kind: scores[name].against(scores[plain], kind).change() for kind in kinds}
            pauses[name] = {"plain": plain, "change": change}
    return pauses


def _front(results: Mapping[str, Record]) -> list[str]:
    gain = criteria(results[BASELINE])[0]
    points = {
        name: (change[gain]["relative"].mean, -change["accuracy"]["difference"].mean)
        for name, result in results.items()
        if gain in (change := result["change"])
    }
    return pareto_front({BASELINE: (0.0, 0.0)} | points)

"""`measure`: the diversity metrics of texts from anywhere."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from unprior.client.sampling import example_of
from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.metrics.embedding import embedding_distance, load_embedder, unread_note
from unprior.diversity.metrics.lexical import text_metrics
from unprior.diversity.metrics.likelihood import likelihood
from unprior.diversity.metrics.meanings import distinct_meanings
from unprior.diversity.metrics.model_based import ModelMetric, add_metric
from unprior.diversity.metrics.scores import GAIN, MEANINGS, Scores, prompt_rows, summarise
from unprior.diversity.reporting import (
    INTERVALS,
    METRICS,
    condition_rows,
    heading,
    tests_table,
    value_text,
)
from unprior.diversity.resuming import embedder_of, stored_settings
from unprior.diversity.settings import MAX_SAMPLES, MetricOptions
from unprior.diversity.texts import (
    Groups,
    TextSource,
    find_condition,
    grouped,
    read_texts,
)
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.inputs.tables.row import folded
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.report import Report, Table
from unprior.runs.result import StudyResult
from unprior.studies import ModelSource, model_loader, study

COMMAND = "diversity measure"
TESTED = [MEANINGS, GAIN, "repeat_trigram_rate", "self_bleu_4", "embedding_distance"]
WIDEST_TABLE = 3  # conditions


@study(MetricOptions)
def measure(
    texts: TextSource,
    out: Out = None,
    options: MetricOptions | None = None,
    model: "ModelSource | None" = None,
    progress: Progress | None = None,
    *,
    dtype: Dtype | None = None,
    device: str | None = None,
    **keywords: Any,
) -> StudyResult:
    """Measure the diversity of texts, and test any conditions among them against a baseline.

    `texts` is a file or DataFrame with `prompt`, `text` and maybe `condition`; `{prompt: texts}`;
    one prompt's texts; or a sweep. A `model` or its name adds their likelihood. The keywords are
    the fields of `MetricOptions`. The table has a row for each condition and metric.
    """
    load = None if model is None else model_loader(model, dtype=dtype, device=device)
    options = merge_options(MetricOptions, options, keywords)
    groups = _checked(grouped(read_texts(texts, options.encoding)))
    baseline = _baseline(groups, options.baseline)
    embedder = embedder_of(options, stored_settings(out, COMMAND))
    settings = {"baseline": baseline, "embedder": embedder}
    with RunFolder(out, COMMAND, settings, inputs=groups) as run:
        loaded = load() if load else None
        metrics = [likelihood(loaded)] if loaded else []
        if embedder:
            load_embedder(embedder)
            metrics[:0] = distinct_meanings(embedder), embedding_distance(embedder)
        run.begin(loaded, loaded and example_of(loaded, next(iter(groups[baseline]))))
        scores = _score(run, groups, metrics, progress)
        results = summarise(scores, baseline)
        for name, result in results.items():
            result |= _counts(groups[name])
        summary = {"conditions": results, "baseline": baseline, "model": run.manifest["model"]}
        if len(results) == 1:
            summary = {name: each for name, each in results[baseline].items() if name != "change"}
        report = _report(results, baseline, unread_note(scores))
        run.write_csv("conditions.csv", rows := condition_rows(results))
        run.write_csv("prompts.csv", prompt_rows(scores))
        run.finish(summary, report.html())
    return StudyResult(summary=summary, report=report, records=rows, out=run.out)


def _checked(groups: Groups) -> Groups:
    for prompt, several in (each for group in groups.values() for each in group.items()):
        if len(several) > MAX_SAMPLES:
            raise UsageError(
                f"the prompt {prompt[:40]!r} has over {MAX_SAMPLES:,} texts, and Self-BLEU "
                "compares every pair: measure a random part of them"
            )
    return groups


def _score(
    run: RunFolder, groups: Groups, metrics: Sequence[ModelMetric], progress: Progress | None
) -> dict[str, Scores]:
    """`progress` counts each text once for the lexical metrics, and once for each of `metrics`."""
    cells = [(name, prompt) for name, group in groups.items() for prompt in group]
    count = sum(len(groups[name][prompt]) for name, prompt in cells)

    def report(stage: int, done: int, _: int = 0) -> None:
        if progress:
            progress(stage * count + done, (1 + len(metrics)) * count)

    scores, done = {name: Scores(group) for name, group in groups.items()}, 0
    report(0, done)
    for name, prompt in cells:
        scores[name].add(prompt, text_metrics(texts := groups[name][prompt]))
        report(0, done := done + len(texts))
    for stage, metric in enumerate(metrics, start=1):
        add_metric(run, metric, scores, partial(report, stage))
    return scores


def _baseline(groups: Groups, wanted: str | None) -> str:
    if wanted is not None:
        return find_condition(wanted, list(groups), "--baseline")
    return next((name for name in groups if folded(name) == BASELINE), next(iter(groups)))


def _counts(texts: Mapping[str, list[str]]) -> dict[str, int]:
    return {
        "prompts": len(texts),
        "texts": sum(map(len, texts.values())),
        "empty_texts": sum(not text.strip() for each in texts.values() for text in each),
        "prompts_with_one_text": sum(len(each) == 1 for each in texts.values()),
    }


def _report(results: dict[str, Record], baseline: str, notes: list[str]) -> Report:
    first, names = results[baseline], list(results)
    finding = (
        f"Distinct-2 is {value_text(first, 'distinct_2')}, at {first['words'].mean:.0f} words a "
        f"text (texts: {first['texts']:,}; prompts: {first['prompts']:,})."
    )
    if MEANINGS in first:
        finding = (
            f"A prompt's {first['texts'] / first['prompts']:.3g} texts have "
            f"{value_text(first, MEANINGS)} distinct meanings. {finding}"
        )
    tables = [
        Table(
            "Metrics",
            [
                {"Metric": heading(metric)}
                | {label(name): value_text(results[name], metric) for name in some}
                for metric in METRICS
                if metric in first
            ],
        )
        for some in (names[at : at + WIDEST_TABLE] for at in range(0, len(names), WIDEST_TABLE))
    ]
    if len(results) > 1:
        finding = f"{label(baseline)}: {finding}"
        tables += [table for table in [tests_table(results, TESTED, baseline)] if table.rows]
    return Report("Diversity of texts", finding, _notes(results, baseline) + notes, tables=tables)


def _notes(results: dict[str, Record], baseline: str) -> list[str]:
    notes = [
        "Distinct-n falls as a prompt's texts get longer or more, and nonsense maximises it. "
        + INTERVALS
    ]
    cautions = {
        "empty_texts": "Empty texts, which count as having no words",
        "prompts_with_one_text": "Prompts with one text, left out of the pairwise metrics",
    }
    for count, caution in cautions.items():
        if total := sum(result[count] for result in results.values()):
            notes.append(f"{caution}: {total:,}.")
    if apart := [name for name, each in results.items() if name != baseline and not each["change"]]:
        notes.append(f"No prompt in common with {baseline}, so no test: {'; '.join(apart)}.")
    additions = {MEANINGS: "--embedding", "logprob": "--model"}
    missing = [
        f"{flag} adds {heading(metric).lower()}"
        for metric, flag in additions.items()
        if metric not in results[baseline]
    ]
    return [*notes, "; ".join(missing) + "."] if missing else notes

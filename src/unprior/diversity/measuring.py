"""The sweep's metrics, for texts from anywhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from unprior.client.sampling import as_given, example_of
from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.metrics.embedding import add_embedding_distance, load_embedder
from unprior.diversity.metrics.scores import GAIN, Scores, add_by_prompt, prompt_rows, summarise
from unprior.diversity.reporting import (
    INTERVALS,
    METRICS,
    Result,
    condition_rows,
    heading,
    tests_table,
    value_text,
)
from unprior.diversity.settings import MAX_SAMPLES, MetricOptions
from unprior.diversity.texts import UNNAMED, Groups, Text, find_condition, grouped, read_texts
from unprior.errors import UsageError
from unprior.inputs.tables.row import folded
from unprior.runs.folder import Progress, Record, RunFolder
from unprior.runs.report import Report, Table

if TYPE_CHECKING:
    from unprior.engine import Model

COMMAND = "diversity measure"
TESTED = [GAIN, "repeat_trigram_rate", "self_bleu_4", "embedding_distance"]
WIDEST_TABLE = 3  # conditions


def measure(
    texts: str | Path | Iterable[Text] | Mapping[str, Iterable[str]],
    out: str | Path,
    options: MetricOptions | None = None,
    model: "Model | Callable[[], Model] | None" = None,
    progress: Progress | None = None,
) -> Result:
    """Measure a table, a sweep's folder, or `{prompt: texts}`. A `model` adds their likelihood."""
    options = options or MetricOptions()
    groups = _checked_groups(
        read_texts(texts, options.encoding) if isinstance(texts, str | Path) else texts
    )
    baseline = _baseline(groups, options.baseline)
    settings = {"baseline": baseline, "embedder": options.embedder if options.embedding else None}
    with RunFolder(out, COMMAND, settings, inputs=groups) as run:
        loaded = model() if callable(model) else model
        if options.embedding:
            load_embedder(options.embedder)
        run.begin(loaded, loaded and example_of(loaded, next(iter(groups[baseline]))))
        scores = {name: Scores.of_texts(each) for name, each in groups.items()}
        if options.embedding:
            add_embedding_distance(run, options.embedder, scores, progress)
        if loaded:
            work = partial(_likelihood_rows, loaded)
            add_by_prompt(run, "likelihood.jsonl", scores, work, progress)
        results = summarise(scores, baseline)
        for name, result in results.items():
            result |= _counts(groups[name])
        summary = {"conditions": results, "baseline": baseline, "model": run.manifest["model"]}
        if len(results) == 1:
            summary = {name: each for name, each in results[baseline].items() if name != "change"}
        report = _report(results, baseline)
        run.write_csv("conditions.csv", condition_rows(results))
        run.write_csv("prompts.csv", prompt_rows(scores))
        run.finish(summary, report.html())
    return Result(summary, report)


def _checked_groups(texts: Iterable[Text] | Mapping[str, Iterable[str]]) -> Groups:
    if isinstance(texts, Mapping):
        if any(isinstance(each, str) for each in texts.values()):
            raise UsageError("each prompt should have a list of texts, not one string")
        texts = [Text(prompt, UNNAMED, 0, text) for prompt in texts for text in texts[prompt]]
    groups = grouped(texts)
    for prompt, several in (each for group in groups.values() for each in group.items()):
        if len(several) > MAX_SAMPLES:
            raise UsageError(
                f"the prompt {prompt[:40]!r} has over {MAX_SAMPLES:,} texts, and Self-BLEU "
                "compares every pair: measure a random part of them"
            )
    if not groups:
        raise UsageError("there are no texts to measure: give at least one")
    return groups


def _baseline(groups: Groups, wanted: str | None) -> str:
    if wanted is not None:
        return find_condition(wanted, list(groups), "--baseline")
    return next((name for name in groups if folded(name) == BASELINE), next(iter(groups)))


def _likelihood_rows(model: "Model", batch: list[tuple[str, Sequence[str]]]) -> list[Record]:
    from unprior.engine import score

    chat = model.has_chat_template
    replies = [[text if chat else " " + text for text in texts if text] for _, texts in batch]
    contexts = [as_given(model, prompt) for prompt, _ in batch]
    pairs = [
        (context, each) for context, own in zip(contexts, replies, strict=True) for each in own
    ]
    means = (
        total / len(model.tokenizer.encode(reply, add_special_tokens=False))
        for total, (_, reply) in zip(score(model, pairs, chat_formatted=chat), pairs, strict=True)
    )
    return [{"logprob": fmean(islice(means, len(own))) if own else None} for own in replies]


def _counts(texts: Mapping[str, list[str]]) -> dict[str, int]:
    return {
        "prompts": len(texts),
        "texts": sum(map(len, texts.values())),
        "empty_texts": sum(not text.strip() for each in texts.values() for text in each),
        "prompts_with_one_text": sum(len(each) == 1 for each in texts.values()),
    }


def _report(results: dict[str, Record], baseline: str) -> Report:
    first, names = results[baseline], list(results)
    finding = (
        f"Distinct-2 is {value_text(first, 'distinct_2')}, at {first['words'].mean:.0f} words a "
        f"text (texts: {first['texts']:,}; prompts: {first['prompts']:,})."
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
    return Report("Diversity of texts", finding, _notes(results, baseline), tables=tables)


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
    additions = {"embedding_distance": "--embedding", "logprob": "--model"}
    missing = [
        f"{flag} adds {heading(metric).lower()}"
        for metric, flag in additions.items()
        if metric not in results[baseline]
    ]
    return [*notes, "; ".join(missing) + "."] if missing else notes

"""Works out a metric that needs a model in batches of texts, and saves each in the run folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from unprior.client.sampling import requests_in_batch
from unprior.diversity.batching import by_size, split_samples
from unprior.diversity.metrics.scores import Numbers, Scores
from unprior.runs.folder import Progress, Record, RunFolder, read_rows

PromptTexts = tuple[str, Sequence[str]]


@dataclass(frozen=True)
class ModelMetric:
    """A metric of a prompt's texts that follows from a sum over them, so it can be had in parts."""

    name: str
    file: str
    values: Callable[[list[PromptTexts]], list[Numbers]]
    """For each prompt, an array with a row for each of its texts that counts."""
    from_sum: Callable[[Numbers, int], float | None]
    """The metric, from the sum of those rows and their number."""
    in_parts: bool = True
    """False if `values` must see all of a prompt's texts together."""


def add_metric(
    run: RunFolder,
    metric: ModelMetric,
    conditions: Mapping[str, Scores],
    progress: Progress | None = None,
) -> None:
    """Add the metric to each condition's scores. `progress` counts texts."""
    stored = {row["id"] for row in read_rows(run.path / metric.file)}
    tasks: dict[str, tuple[PromptTexts, bool]] = {}
    cells = []
    for name, scores in conditions.items():
        for number, (prompt, texts) in enumerate(scores.texts.items()):
            key = f"{name} {number}"
            parts = split_samples(key, len(texts), stored if metric.in_parts else [key])
            whole = len(parts) == 1
            tasks |= {
                key: ((prompt, texts[at.start : at.stop]), whole) for key, at in parts.items()
            }
            cells.append((scores, prompt, parts))
    sizes = [len(texts) for (_, texts), _ in tasks.values()]
    batch_size = requests_in_batch(max(sizes))
    done = run.complete(
        metric.file, tasks, partial(_rows, metric), batch_size, by_size(progress, sizes)
    )
    rows = {row["id"]: row for row in done}
    for scores, prompt, parts in cells:
        scores.add(prompt, {metric.name: _joined(metric, [rows[key] for key in parts])})


def _rows(metric: ModelMetric, batch: list[tuple[PromptTexts, bool]]) -> list[Record]:
    """A whole prompt's row holds the metric, and a part's holds its sum."""
    found = metric.values([texts for texts, _ in batch])
    return [
        {metric.name: metric.from_sum(values.sum(0), len(values))}
        if whole
        else {"sum": values.sum(0).tolist(), "count": len(values)}
        for values, (_, whole) in zip(found, batch, strict=True)
    ]


def _joined(metric: ModelMetric, rows: Sequence[Record]) -> float | None:
    if len(rows) == 1:
        return rows[0][metric.name]
    sums = [row["sum"] for row in rows if row["count"]]
    return metric.from_sum(np.sum(sums, axis=0), sum(row["count"] for row in rows))

"""Splits one prompt's many samples into parts, so that a run saves and reports as it goes."""

from collections.abc import Container, Sequence
from itertools import accumulate

from unprior.client import sampling
from unprior.runs.folder import Progress

PARTS_IN_BATCH = 4


def split_samples(key: str, count: int, stored: Container[str] = ()) -> dict[str, range]:
    """Return the samples' numbers by row id: `key` for all of them, or `key.1`, `key.2` and so on.

    They stay together if they fit in a batch, or if the folder has `stored` them together.
    """
    if count <= sampling.BATCH_SAMPLES or key in stored:
        return {key: range(count)}
    size = sampling.BATCH_SAMPLES // PARTS_IN_BATCH
    return {
        f"{key}.{part}": range(start, min(start + size, count))
        for part, start in enumerate(range(0, count, size), start=1)
    }


def by_size(progress: Progress | None, sizes: Sequence[int]) -> Progress | None:
    """Turn a count of rows, which have these sizes, into a count of their samples."""
    totals = [0, *accumulate(sizes)]
    return progress and (lambda done, _: progress(totals[done], totals[-1]))

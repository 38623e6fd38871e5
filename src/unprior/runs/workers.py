"""Runs a study's model work where the model is: in this process, or on remote workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Protocol, TypeVar

TaskT = TypeVar("TaskT")
RowT = TypeVar("RowT")
Work = Callable[[list[TaskT]], Iterable[RowT]]
"""Gives one row for each task of a batch."""


class Workers(Protocol):
    """Processes that each hold a copy of a model."""

    def map(
        self, work: Work[Any, RowT], batches: Sequence[list[Any]]
    ) -> Iterator[tuple[int, RowT]]:
        """Each row once, in any order, with its task's place among those of all the batches."""


def workers_of(model: object) -> Workers | None:
    """Return the workers of a remote model, or None for a model in this process."""
    return getattr(model, "workers", None)


def perform(
    model: object, tasks: Mapping[str, TaskT], work: Work[TaskT, RowT], batch_size: int
) -> Iterator[tuple[str, RowT]]:
    """Yield each task's key and row as it is done. The batches are the same wherever they run."""
    keys, listed = list(tasks), list(tasks.values())
    batches = [listed[start : start + batch_size] for start in range(0, len(keys), batch_size)]
    if workers := workers_of(model):
        return ((keys[place], row) for place, row in workers.map(work, batches))
    return zip(keys, chain.from_iterable(rows_of(work, batch) for batch in batches), strict=True)


def perform_one(model: object, job: Callable[[], RowT]) -> RowT:
    """Call `job` where the model is, for work that leaves no row in a run folder."""
    [(_, result)] = perform(model, {"": job}, lambda batch: [batch[0]()], 1)
    return result


def rows_of(work: Work[TaskT, RowT], batch: list[TaskT]) -> Iterable[RowT]:
    """Do a batch, and check that each task gets a row. A list stays a list, and the rest lazy."""
    rows = work(batch)
    checked = (row for _, row in zip(batch, rows, strict=True))
    return list(checked) if isinstance(rows, list) else checked


def by_keys(keys: Iterable[str], keyed: Iterable[tuple[str, RowT]]) -> Iterator[RowT]:
    """Yield the rows in the order of `keys`, each as soon as all before it have come."""
    coming = iter(keyed)
    early: dict[str, RowT] = {}
    for key in keys:
        while key not in early:
            early.update([next(coming)])
        yield early.pop(key)
    early.update(coming)  # lets the source finish

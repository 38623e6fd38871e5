"""A pool of Ray actors, each of which loads the model once and then does batches."""

import pickle
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import ray
from ray import cloudpickle
from ray._private.state import available_resources_per_node

from unprior.distributed.resources import WorkerResources, divide
from unprior.errors import UsageError
from unprior.runs.workers import RowT, Work, rows_of

ATTEMPTS = 3  # at one batch, or at loading, by workers that die
RELEASE_SECONDS = 5  # for the workers of a command that has just ended to go
WATCH_SECONDS = 2


def has_gpus() -> bool:
    return "GPU" in ray.cluster_resources()


class PoolWorker:
    """The actor. It loads and works on one thread: a second team of OpenMP threads slows torch."""

    def __init__(self) -> None:
        self._unpack = lru_cache(maxsize=1)(pickle.loads)  # so that work keeps its own caches
        bytes(31 * 2**20)  # makes glibc keep freed memory, as `cli.process` does and explains

    def run(self, work: bytes, tasks: bytes) -> Iterator[bytes | Exception]:
        """Yield lists of rows as they are made. An error is yielded too, or Ray would wrap it."""
        try:
            rows = rows_of(self._unpack(work), pickle.loads(tasks))
            for part in [rows] if isinstance(rows, list) else ([row] for row in rows):
                yield cloudpickle.dumps(part)
        except UsageError as error:
            yield UsageError(str(error))
        except Exception:
            yield RuntimeError(f"a worker failed:\n{traceback.format_exc()}")


@dataclass
class _Batch:
    """Tasks for one worker, and how far they have come."""

    work: bytes
    tasks: list[Any]
    start: int = 0
    """The place of its first task among all those of a `map`."""
    received: int = 0
    """Rows from the present attempt."""
    delivered: int = 0
    """Rows passed on, which a later attempt must not pass on again."""
    deaths: int = 0


class Pool:
    """Workers that each call `prepare` as they start. For one thread, and one `map` at a time."""

    def __init__(self, prepare: Callable[[], object], workers: int | None, gpus: int) -> None:
        def load(_: object) -> list[None]:
            prepare()
            return [None]

        self.size, self._resources = _divide_free(workers, gpus)
        self._load = cloudpickle.dumps(load)
        self._idle: deque[Any] = deque()
        self._busy: dict[Any, tuple[Any, _Batch]] = {}  # a stream of rows: its worker and batch
        self._failure: Exception | None = None
        for _ in range(self.size):
            self._start_worker(deaths=0)

    def close(self) -> None:
        """Stop the workers, even in mid-batch."""
        self._failure = UsageError("the workers have stopped: use the model inside its `with`")
        for worker in [*self._idle, *(worker for worker, _ in self._busy.values())]:
            ray.kill(worker)
        self._idle.clear()
        self._busy.clear()

    def map(
        self, work: Work[Any, RowT], batches: Sequence[list[Any]]
    ) -> Iterator[tuple[int, RowT]]:
        """Yield each row once, with its task's place, as it arrives."""
        packed = cloudpickle.dumps(work)
        starts = accumulate(map(len, batches), initial=0)
        waiting = deque(_Batch(packed, *each) for each in zip(batches, starts, strict=False))
        # Workers may still be busy with the batches of an earlier call that was given up.
        while not self._failure:
            if not waiting and all(batch.work is not packed for _, batch in self._busy.values()):
                return
            while waiting and self._idle:
                self._send(self._idle.popleft(), waiting.popleft())
            if ready := ray.wait(list(self._busy), timeout=WATCH_SECONDS)[0]:
                yield from self._receive(ready[0], packed, waiting)
            elif not sum(self._resources.places(_living_nodes())):
                raise UsageError(
                    "the cluster has lost every machine that can hold a worker: "
                    "add one, and repeat the command to resume"
                )
        raise self._failure

    def _start_worker(self, deaths: int) -> None:
        """Ray holds the worker back until a machine has room, and the others go on meanwhile."""
        needs = {"num_cpus": self._resources.cpus, "num_gpus": self._resources.gpus}
        worker = ray.remote(PoolWorker).options(**needs).remote()
        self._send(worker, _Batch(self._load, [None], deaths=deaths))

    def _send(self, worker: Any, batch: _Batch) -> None:
        batch.received = 0
        self._busy[worker.run.remote(batch.work, cloudpickle.dumps(batch.tasks))] = worker, batch

    def _receive(self, stream: Any, work: bytes, waiting: deque[_Batch]) -> list[tuple[int, Any]]:
        """Take what is next in a stream, and return the rows in it that are new, if of `work`."""
        worker, batch = self._busy[stream]
        try:
            reply = ray.get(next(stream))
        except StopIteration:
            self._idle.append(self._busy.pop(stream)[0])
            return []
        except ray.exceptions.RayError as error:
            del self._busy[stream]
            self._replace(worker, batch, error)
            if batch.work is work:
                if batch.deaths == ATTEMPTS:
                    raise _died("one batch", error) from error
                waiting.appendleft(batch)
            return []
        if isinstance(reply, Exception) and batch.work is self._load:
            self._failure = reply
        if batch.work is not work:
            return []
        if isinstance(reply, Exception):
            raise reply
        rows = list(enumerate(pickle.loads(reply), batch.start + batch.received))
        new = rows[batch.delivered - batch.received :]
        batch.received += len(rows)
        batch.delivered += len(new)
        return new

    def _replace(self, worker: Any, batch: _Batch, error: Exception) -> None:
        ray.kill(worker)  # it may only be out of reach
        batch.deaths += 1
        if batch.work is not self._load:
            self._start_worker(deaths=0)
        elif batch.deaths < ATTEMPTS:
            self._start_worker(batch.deaths)
        else:
            self._failure = _died("loading the model", error)


def _divide_free(workers: int | None, gpus: int) -> tuple[int, WorkerResources]:
    """Divide the free resources. What can never fit is refused at once; what is in use may go."""
    whole = divide(_living_nodes(), workers, gpus)
    deadline = time.monotonic() + RELEASE_SECONDS
    while time.monotonic() < deadline:
        with suppress(UsageError):
            if divide(list(available_resources_per_node().values()), workers, gpus) == whole:
                return whole
        time.sleep(0.2)
    return divide(list(available_resources_per_node().values()), workers, gpus)


def _living_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _died(what: str, error: Exception) -> UsageError:
    if getattr(error, "actor_init_failed", False):
        cause = str(error).strip().splitlines()[-1].strip()[:200]
        return UsageError(f"a worker cannot start ({cause}): install unprior on every machine")
    return UsageError(
        f"a worker died {ATTEMPTS} times on {what}, as happens when memory runs out: "
        "use fewer --workers, or a smaller model or dtype"
    )

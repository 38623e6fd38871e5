"""The two stages of a pool's dataset: the feed of jobs, and the workers that do them."""

import pickle
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import ray
from ray import cloudpickle

from unprior.distributed.job_queue import Job, Reply
from unprior.errors import UsageError
from unprior.runs.workers import rows_of

ATTEMPTS = 3  # Ray would try for ever

Block = dict[str, Any]


def feed(desk: Any, _: Any) -> Iterator[Block]:
    if ray.get(desk.attempt.remote("feed")) > 1:  # Ray would drop as many jobs as it has had
        raise RuntimeError("the process that hands out batches died")
    while True:
        yield {"job": [pickle.dumps(ray.get(desk.next_job.remote()))]}


class Worker:
    """Replies go by the desk, since a dataset passes on only ten blocks a second from a worker.

    So do errors, which Ray would bury in its own.
    """

    def __init__(self, desk: Any, prepare: Callable[[], object]) -> None:
        self._desk = desk
        self._unpack = lru_cache(maxsize=1)(pickle.loads)  # so that work keeps its own caches
        self._failure: Exception | None = None
        context = ray.get_runtime_context()
        desk.enlist.remote(context.current_actor)
        try:
            with self._attempt(context.get_actor_id(), "loading the model"):
                prepare()
        except Exception as error:
            self._failure = error

    def __call__(self, block: Block) -> Block:
        for job in map(pickle.loads, block["job"]):
            try:
                with self._attempt((job.call, job.start), "one batch"):
                    ray.get([self._desk.reply.remote(reply) for reply in self._replies(job)])
            except Exception as error:
                ray.get(self._desk.reply.remote(Reply(job.call, job.start, error=_portable(error))))
        return {"done": [True]}

    def _replies(self, job: Job) -> Iterator[Reply]:
        if self._failure:
            raise self._failure
        rows = rows_of(self._unpack(job.work), pickle.loads(job.tasks))
        parts = [rows] if isinstance(rows, list) else ([row] for row in rows)
        for start, part in enumerate(parts, job.start):
            yield Reply(job.call, start, cloudpickle.dumps(part))

    @contextmanager
    def _attempt(self, key: Hashable, what: str) -> Iterator[None]:
        if ray.get(self._desk.attempt.remote(key)) > ATTEMPTS:
            raise UsageError(
                f"a worker died {ATTEMPTS} times on {what}, as happens when memory runs out: "
                "use fewer --workers, or a smaller model or dtype"
            )
        yield
        ray.get(self._desk.ended.remote(key))


def _portable(error: Exception) -> Exception:
    if isinstance(error, UsageError):
        return UsageError(str(error))
    return RuntimeError("a worker failed:\n" + "".join(traceback.format_exception(error)))

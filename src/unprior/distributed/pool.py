"""Workers on Ray Data, which places them, gives them batches and replaces those that die.

An actor pool lasts only as long as its dataset, and a command's later stages depend on the results
of its earlier ones. So that each worker loads its model once, there is one dataset for the whole
command, with no end: its rows are the jobs that the driver submits.
"""

import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, count, islice
from typing import Any

import ray
import ray.data
from ray import cloudpickle
from ray._private.state import available_resources_per_node

from unprior.distributed.job_queue import Desk, Job, Reply
from unprior.distributed.pool_worker import Worker, feed
from unprior.distributed.shares import Share, divide
from unprior.errors import UsageError
from unprior.runs.workers import Row, Work

JOBS_PER_WORKER = 3  # one at work, one waiting beside it and one on the way
RELEASE_SECONDS = 5  # for the workers of a command that has just ended to go
WATCH_SECONDS = 2
CLOSE_SECONDS = 10


def has_gpus() -> bool:
    return "GPU" in ray.cluster_resources()


class Pool:
    """Each worker calls `prepare` as it starts. For one thread, and one `map` at a time."""

    def __init__(self, prepare: Callable[[], object], workers: int | None, gpus: int) -> None:
        self.size, self._share = _divide_free(workers, gpus)
        self._nodes, self._calls = _living_nodes(), count()
        self._failure: UsageError | None = None
        # On the driver's machine, so that the run outlives any other.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._desk: Any = ray.remote(Desk).options(num_cpus=0, label_selector=here).remote()
        jobs = _seed().map_batches(partial(feed, self._desk), num_cpus=0, label_selector=here)
        dataset = jobs.map_batches(
            Worker,
            fn_constructor_args=[self._desk, prepare],
            batch_size=1,
            # One call at a time still, but on the thread that loaded the model: with a second team
            # of OpenMP threads, torch is much slower.
            compute=ray.data.ActorPoolStrategy(size=self.size, enable_true_multi_threading=True),
            num_cpus=self._share.cpus,
            num_gpus=gpus,
        )
        self._runner = threading.Thread(target=self._run, args=[dataset], daemon=True)
        self._runner.start()

    def close(self) -> None:
        """Stops the workers, even in mid-batch."""
        workers = []
        with suppress(ray.exceptions.RayError):
            workers = ray.get(self._desk.workers.remote(), timeout=CLOSE_SECONDS)
        ray.kill(self._desk)  # fails the dataset, which would otherwise replace them
        self._runner.join(CLOSE_SECONDS)
        for worker in workers:
            ray.kill(worker)
        self._failure = UsageError("the workers have stopped: use the model inside its `with`")

    def map(self, work: Work[Any, Row], batches: Sequence[list[Any]]) -> Iterator[tuple[int, Row]]:
        call, packed = next(self._calls), cloudpickle.dumps(work)
        unsent = zip(accumulate(map(len, batches), initial=0), batches, strict=False)
        awaited: dict[int, Job] = {}  # by each task's place, since a job may be done twice
        while not self._failure:
            room = JOBS_PER_WORKER * self.size - len(set(awaited.values()))
            for start, batch in islice(unsent, room):
                self._desk.submit.remote(job := Job(call, start, packed, cloudpickle.dumps(batch)))
                awaited |= dict.fromkeys(range(start, start + len(batch)), job)
            if not awaited:
                return
            for reply in self._replies(awaited.values()):
                if reply.call != call:  # an earlier call was given up
                    continue
                if reply.error:
                    raise reply.error
                for place, row in enumerate(pickle.loads(reply.rows), reply.start):
                    if awaited.pop(place, None):
                        yield place, row
        raise self._failure

    def _replies(self, awaited: Iterable[Job]) -> list[Reply]:
        try:
            replies: list[Reply] = ray.get(self._desk.replies.remote(WATCH_SECONDS))
        except ray.exceptions.RayActorError as error:
            raise _stopped(error) from error
        if not replies and self._lost_machine():  # Ray holds its jobs until another replaces it
            for job in dict.fromkeys(awaited):
                self._desk.submit.remote(job)
        return replies

    def _lost_machine(self) -> bool:
        before, self._nodes = self._nodes, _living_nodes()
        if not sum(self._share.places(list(self._nodes.values()))):
            raise UsageError(
                "the cluster has lost every machine that can hold a worker: "
                "add one, and repeat the command to resume"
            )
        if lost := bool(before.keys() - self._nodes.keys()):
            time.sleep(WATCH_SECONDS)  # for Ray Data to notice too
        return lost

    def _run(self, dataset: ray.data.Dataset) -> None:
        try:
            for _ in dataset.iter_internal_ref_bundles():
                pass
        except Exception as error:
            self._failure = _stopped(error)


def _divide_free(workers: int | None, gpus: int) -> tuple[int, Share]:
    """Refuses at once what can never fit. Waits a little for what is in use, then does without."""
    whole = divide(list(_living_nodes().values()), workers, gpus)
    deadline = time.monotonic() + RELEASE_SECONDS
    while time.monotonic() < deadline:
        with suppress(UsageError):
            if divide(list(available_resources_per_node().values()), workers, gpus) == whole:
                return whole
        time.sleep(0.2)
    return divide(list(available_resources_per_node().values()), workers, gpus)


def _living_nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def _seed() -> ray.data.Dataset:
    dataset = ray.data.from_items([0])
    context = dataset.context
    context.target_max_block_size = 1  # each job moves on at once, and by itself
    # All jobs come from one machine, whose workers would each get two before others got one.
    context.execution_options._actor_locality_enabled = False
    context.execution_no_progress_timeout_s = -1  # a large model is slow to load
    context.memory_usage_poll_interval_s = None  # it walks a worker's pages every second
    context.issue_detectors_config.detectors = []  # they ask the dashboard about long batches
    context.enable_progress_bars = context.print_on_execution_start = False
    return dataset


def _stopped(error: Exception) -> UsageError:
    *_, cause = type(error).__name__, *filter(str.strip, str(error).splitlines())
    return UsageError(
        f"the workers stopped ({cause.strip()[:200]}): check that the cluster is up and that each "
        "machine has unprior, and repeat the command to resume"
    )

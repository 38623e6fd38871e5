"""How a cluster's processors are divided among workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unprior.errors import UsageError

CPUS_BESIDE_GPUS = 4  # a worker on GPUs has little use for more

Nodes = Sequence[Mapping[str, float]]
"""Each machine's resources, as Ray names them."""


@dataclass(frozen=True)
class WorkerResources:
    """What one worker takes. Ray gives it a thread for each CPU."""

    cpus: int
    gpus: int

    def places(self, nodes: Nodes) -> list[int]:
        """How many such workers each machine can hold."""
        needs = {"CPU": self.cpus, "GPU": self.gpus}
        return [
            int(min(node.get(name, 0) // need for name, need in needs.items() if need))
            for node in nodes
        ]


def divide(nodes: Nodes, workers: int | None, gpus: int) -> tuple[int, WorkerResources]:
    """The number of workers, and the largest share that leaves room for all of them."""
    places = WorkerResources(1, gpus).places(nodes)
    workers = workers or max(1, sum(places) if gpus else sum(map(bool, places)))
    if workers > sum(places):
        free = {name: int(sum(node.get(name, 0) for node in nodes)) for name in ("CPU", "GPU")}
        raise UsageError(
            f"the cluster has room for {sum(places)} of {workers} workers (free CPUs: "
            f"{free['CPU']}, free GPUs: {free['GPU']}; a worker takes a CPU and {gpus} of one "
            "machine's GPUs): lower --workers or --gpus-per-worker, or add machines"
        )
    most = CPUS_BESIDE_GPUS if gpus else int(max(node.get("CPU", 0) for node in nodes))
    shares = (WorkerResources(cpus, gpus) for cpus in range(most, 0, -1))
    return workers, next(share for share in shares if sum(share.places(nodes)) >= workers)

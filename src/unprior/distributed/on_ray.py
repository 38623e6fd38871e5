"""`on_ray`: a model that is loaded on the workers of a Ray cluster, and not in this process."""

import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from unprior.distributed.cluster import connected
from unprior.distributed.settings import Scaling
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.engine import Model


@dataclass(frozen=True)
class Replica:
    """What each worker loads."""

    name: str
    on_disk: bool
    device: str | None
    dtype: str | None
    release: str


@contextmanager
def on_ray(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    address: str = "local",
    *,
    workers: int | None = None,
    gpus_per_worker: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
) -> Iterator["Model"]:
    """Load a model once on each worker, and give a remote model that lasts until the block ends.

    A study that gets it has its model work done by the workers, and writes its run
    folder here. `address` is `local`, `auto` or HOST:PORT. A folder must be on every machine that
    holds a worker, at the same path.
    """
    Scaling(ray=address, workers=workers, gpus_per_worker=gpus_per_worker)
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would rewrite a hub id on Windows)
    on_disk = Path(name).exists()
    # Workers have other working directories. The name as given stays at the end of the path.
    base = f"{Path.cwd()}{os.sep}" if on_disk and not Path(name).is_absolute() else ""
    with connected(address):
        from unprior.distributed.pool import Pool, has_gpus

        gpus = int(device != "cpu" and has_gpus()) if gpus_per_worker is None else gpus_per_worker
        device = device or {0: "cpu", 1: None}.get(gpus, "all")
        replica = Replica(base + name, on_disk, device, dtype, version("unprior"))
        with closing(Pool(partial(_loaded, replica), workers, gpus)) as pool:
            from unprior.distributed.remote_model import (  # slow, so while they load
                RemoteModel,
                outline,
            )

            [(_, facts)] = pool.map(lambda _: [outline(_loaded(replica))], [[None]])
            facts["name"] = facts["name"].removeprefix(base)
            resident = partial(
                _resident, replica, facts["_revision"], str(facts["_dtype"]), facts["_identity"]
            )
            yield RemoteModel(facts, pool, resident)


@cache
def _identity(replica: Replica) -> object:
    return _loaded(replica).identity


@cache
def _loaded(replica: Replica) -> "Model":
    """Load the model on a worker, once."""
    from unprior.engine import load

    if (release := version("unprior")) != replica.release:
        raise UsageError(
            f"{socket.gethostname()} has unprior {release}, not {replica.release}: "
            "install the same release on every machine"
        )
    if replica.on_disk and not Path(replica.name).exists():
        raise UsageError(
            f"{socket.gethostname()} has no {replica.name}: copy the model to that path on every "
            "machine, or name one on the Hugging Face hub"
        )
    return load(replica.name, device=replica.device, dtype=replica.dtype)


def _resident(replica: Replica, revision: str, dtype: str, identity: object) -> "Model":
    """Return a worker's own model, after checking that it is the one that the run records."""
    model = _loaded(replica)
    if (model.revision, str(model.dtype)) != (revision, dtype):
        raise UsageError(
            f"{replica.name} is {model.revision} in {model.dtype} on {socket.gethostname()}, and "
            f"{revision} in {dtype} on another worker: give every machine the same files"
        )
    if _identity(replica) != identity:
        raise UsageError(
            f"{replica.name} has another configuration, tokenizer or chat template on "
            f"{socket.gethostname()} than on another worker: give every machine the same files"
        )
    return model

"""Where a command's model runs. Imports nothing heavy, so that `--help` is quick."""

import re
from typing import Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from unprior.options import Options


class Scaling(Options):
    """The options for Ray. They do not change results, so no run records them."""

    ray: str | None = None
    """Run the model on Ray: `local` starts it on this machine, HOST:PORT or `auto` joins a
    cluster. By default, the model runs in this process."""
    workers: PositiveInt | None = None
    """Copies of the model. By default, as many as the GPUs allow, or one on each machine."""
    gpus_per_worker: NonNegativeInt | None = None
    """GPUs that each copy is spread over. By default 1, if there are GPUs."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ray is None:
            if self.workers is not None or self.gpus_per_worker is not None:
                raise ValueError(
                    "--workers and --gpus-per-worker are for Ray: add --ray local or --ray ADDRESS"
                )
        elif self.ray.startswith("ray://"):
            raise ValueError(
                "unprior does not run over ray://: run this command on a machine of the cluster, "
                "with --ray auto"
            )
        elif not re.fullmatch(r"local|auto|[^\s/]+:\d{1,5}", self.ray):
            raise ValueError(f"--ray should be local, auto or HOST:PORT, got {self.ray!r}")
        return self

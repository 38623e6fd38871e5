"""`unprior serve`: an OpenAI-compatible API."""

import gc
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from unprior.cli.common import ModelOptions, note
from unprior.cli.sampling import PRESET, Changes, SamplingChanges, preset_of
from unprior.extras import require
from unprior.server.settings import ServerOptions

if TYPE_CHECKING:
    from unprior.distill.student import Student
    from unprior.engine import Model

# oneDNN and torch each keep a kernel for every shape of batch: up to 1,024, and hundreds of MiB.
KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")


def serve(
    *,
    options: Annotated[ServerOptions, Parameter(name="*", group="Server")] = ServerOptions(),
    model: ModelOptions = ModelOptions(),
    memory: Annotated[
        int | None, Parameter(group="Model", validator=validators.Number(gte=1))
    ] = None,
    preset: Annotated[str, PRESET] = "off",
    changes: Changes = SamplingChanges(),
) -> None:
    """Serve a model through an OpenAI-compatible API, with the XTC and DRY samplers.

    The preset and the sampling options are defaults, for whatever a request leaves out.
    A student from `distill` answers chat requests with its rationale, answer and probabilities.

    Parameters
    ----------
    memory
        MiB for the KV cache, which holds running requests and the prompts of earlier ones.
    """
    defaults = preset_of(preset, changes)
    for module in ("fastapi", "uvicorn"):
        require(module, "serve")

    from unprior.server.auth import listen, read_key, url_of

    key = read_key()
    for variable in KERNEL_CACHES:
        os.environ.setdefault(variable, "32")
    with listen(options, key) as listener:
        from unprior.server.launcher import Server

        server = Server(_load(model, memory and memory * 2**20), defaults, options, key)
        gc.freeze()  # a full collection of what is loaded would halt every stream
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        access = "with the API key" if key else "to this machine"
        note(f"Serving {model.model} {access} at {url_of(listener)}/v1 (Ctrl-C stops it)")
        server.run(listener)


def _load(model: ModelOptions, memory: int | None) -> "Model | Student":
    from unprior.distill.student import Student
    from unprior.distill.student_folder import find_student, holds_student

    if not holds_student(Path(model.model)):
        return model.load(memory, pack=True)
    folder, config = find_student(model.model)
    return Student(model.model_copy(update={"model": str(folder)}).load(memory, pack=True), config)

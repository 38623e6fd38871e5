"""`unprior serve`: an OpenAI-compatible API."""

import gc
import os
import signal
from typing import Annotated

from cyclopts import Parameter, validators

from unprior.cli.common import ModelOptions, note
from unprior.extras import require
from unprior.sampling.settings import MIN_P, Preset, Sampling
from unprior.server.address import listen, read_key, url_of
from unprior.server.settings import ServerOptions

# oneDNN and torch each keep a kernel for every shape of batch: up to 1,024, and hundreds of MiB.
KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")


def serve(
    *,
    options: Annotated[ServerOptions, Parameter(name="*", group="Server")] = ServerOptions(),
    model: ModelOptions = ModelOptions(),
    memory: Annotated[
        int | None, Parameter(group="Model", validator=validators.Number(gte=1))
    ] = None,
    preset: Annotated[Preset, Parameter(group="Sampling")] = "off",
    sampling: Annotated[
        Sampling, Parameter(name="*", group="Sampling", show_default=False)
    ] = Sampling(),
) -> None:
    """Serve an OpenAI-compatible API, with XTC and DRY.

    Parameters
    ----------
    memory
        MiB for cached keys and values, which hold the batch and earlier turns of chats.
    preset
        For whatever a request leaves out, as are the options below. The presets are those of
        `generate`; all but off stand behind min-p 0.02.
    """
    floor = {} if preset == "off" else {"min_p": MIN_P}
    defaults = Sampling.preset(preset, **floor | sampling.model_dump(exclude_unset=True))
    key = read_key()
    for variable in KERNEL_CACHES:
        os.environ.setdefault(variable, "32")
    with listen(options, key) as listener:
        for module in ("fastapi", "uvicorn"):
            require(module, "serve")

        from unprior.server.running import Server

        server = Server(model.load(memory and memory * 2**20), defaults, options, key)
        gc.freeze()  # a full collection of what is loaded would halt every stream
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        access = "with the API key" if key else "to this machine"
        note(f"Serving {model.model} {access} at {url_of(listener)}/v1 (Ctrl-C stops it)")
        server.run(listener)

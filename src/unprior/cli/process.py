"""Tuning of the whole process: the garbage collector, glibc's allocator and the exit.

A library must leave these to its host program, so nothing here acts until `run_as_process`.
"""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

WARM_BYTES = 31 * 2**20  # just under the largest block that glibc adapts to
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # see mallopt(3)

_owns_process = False


def run_as_process(command: Callable[[], int]) -> NoReturn:
    """Run the command, then the exit handlers, and end the process with the command's status.

    Python's own shutdown is skipped. It is slow to collect torch's modules, and if they are
    frozen instead, Triton reports them as leaks.
    """
    global _owns_process
    _owns_process = True
    # glibc returns freed memory to the system, unless it has seen a block this large freed.
    # Keeping it saves a seventh of a batched CPU step, which otherwise goes to page faults.
    bytes(WARM_BYTES)
    status = 1
    try:
        status = command()
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        status = stop.code or 0
    except Exception:
        sys.excepthook(*sys.exc_info())
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


@contextmanager
def uncollected(*, freeze: bool = False) -> Iterator[None]:
    """Pause the garbage collector for work that keeps the many objects it makes, as imports do.

    With `freeze`, later collections skip those objects too.
    """
    pause = _owns_process and gc.isenabled()
    if pause:
        gc.disable()
    try:
        yield
    finally:
        if pause:
            if freeze:
                gc.freeze()
            gc.enable()


def reuse_memory() -> None:
    """Let freed blocks of any size serve the next training step, which saves an eighth of it."""
    if _owns_process and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)

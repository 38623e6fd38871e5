"""Spares a training step on a CPU its page faults, which take about an eighth of it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from unprior.engine.heap import release_freed

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # see mallopt(3)
REUSING = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1}
# glibc cannot be asked for its settings. These are what it has after the engine's `keep_warm`.
USUAL = {M_MMAP_MAX: 65536, M_MMAP_THRESHOLD: 31 * 2**20, M_TRIM_THRESHOLD: 62 * 2**20}


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Freed gradients and logits serve the next step. glibc would hand them back to the system."""
    _set(REUSING)
    try:
        yield
    finally:
        _set(USUAL)
        release_freed()


def _set(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting in settings.items():
            ctypes.CDLL(None).mallopt(*setting)

"""Hints to glibc's allocator. Other allocators need none, and are not affected."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

WARM_BYTES = 31 * 2**20  # just under the most that glibc will learn from
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # see mallopt(3)
REUSING = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1}
# glibc cannot be asked for its settings. These are what it has after `keep_warm`.
USUAL = {M_MMAP_MAX: 65536, M_MMAP_THRESHOLD: WARM_BYTES, M_TRIM_THRESHOLD: 2 * WARM_BYTES}


def release_freed() -> None:
    """Hand back the holes that replaced weights leave, which can add up to a second model."""
    _call("malloc_trim", 0)


def keep_warm() -> None:
    """Saves a seventh of a batched CPU step, which otherwise goes to page faults.

    glibc hands freed memory back to the system, unless it has seen a block this large freed.
    """
    torch.empty(WARM_BYTES, dtype=torch.uint8, device="cpu")


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Freed blocks of any size serve the next training step, which saves an eighth of it."""
    for setting in REUSING.items():
        _call("mallopt", *setting)
    try:
        yield
    finally:
        for setting in USUAL.items():
            _call("mallopt", *setting)
        release_freed()


def _call(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)

"""Two hints to glibc's allocator. Other allocators need neither, and are not affected."""

import ctypes
import platform

import torch


def release_freed() -> None:
    """Hand back the holes that replaced weights leave, which can add up to a second model."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def keep_warm() -> None:
    """Saves a seventh of a batched CPU step, which otherwise goes to page faults.

    glibc hands freed memory back to the system, unless it has seen a block this large freed.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")

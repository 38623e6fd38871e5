"""Returns freed memory to the system. Only glibc's allocator needs to be asked."""

import ctypes
import platform


def release_freed() -> None:
    """Hand back the holes that replaced weights leave, which can add up to a second model."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

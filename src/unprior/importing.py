"""A quicker start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY = 100_000  # objects; importing torch makes more
ALWAYS_FROZEN = 1_000  # Python 3.12 starts with some


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes many objects and no garbage worth searching for, such as imports."""
    if enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY and gc.get_freeze_count() < ALWAYS_FROZEN:
            gc.freeze()  # and back, as old objects, which the next collection does not search
            gc.unfreeze()
        if enabled:
            gc.enable()

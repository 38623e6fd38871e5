"""Helpers for how the package is imported."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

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


def make_callable(module: str, function: str) -> None:
    """Let calling a module call its study, where the two have one name.

    Python binds `unprior.distill.train` to the module, whatever the package exports. `function`
    is `package.module:name`, and is imported on first use.
    """

    class CallableModule(ModuleType):
        @property
        def __wrapped__(self) -> Callable[..., Any]:  # gives `inspect` the study's signature
            return resolve_name(function)

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return self.__wrapped__(*args, **kwargs)

    sys.modules[module].__class__ = CallableModule

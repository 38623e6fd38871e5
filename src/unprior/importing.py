"""Modules that can be called, for a study that has the name of its module."""

import sys
from collections.abc import Callable
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


def make_callable(module: str, function: str) -> None:
    """Let calling a module call its study, where the two have one name.

    Python binds `unprior.distill.train` to the module, whatever the package exports. `function`
    is `package.module:name`, and is imported on first use.
    """

    class CallableModule(ModuleType):
        @property
        def __wrapped__(self) -> Callable[..., Any]:  # gives `inspect` the study's signature
            return resolve_name(function)

        @property
        def __doc__(self) -> str | None:  # type: ignore[override]  # and `help` its docstring
            return self.__wrapped__.__doc__

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return self.__wrapped__(*args, **kwargs)

    sys.modules[module].__class__ = CallableModule

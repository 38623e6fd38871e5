"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from unprior.errors import UsageError


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs the package {error.name}: install the extra `{extra}`, with "
            f"pip install '.[{extra}]' in unprior's folder"
        ) from error

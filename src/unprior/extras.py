"""Libraries that only some features need."""

import shlex
import sys
from importlib import import_module
from typing import Any

from unprior.errors import UsageError


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to install it.

    Asked for an extra of a package that it has installed, from anywhere, pip adds only the extra.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs the package {error.name}: install the extra `{extra}`, with "
            f"{shlex.quote(sys.executable)} -m pip install 'unprior[{extra}]'"
        ) from error

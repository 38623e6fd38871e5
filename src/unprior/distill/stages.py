"""Progress through work that has several stages."""

from collections.abc import Callable

from unprior.runs.folder import Progress

Stages = Callable[[str], Progress | None]
"""Told each stage's name as it starts; gives the callback for that stage."""


def silent(_: str) -> None:
    return None

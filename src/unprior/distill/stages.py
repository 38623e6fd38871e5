"""The stages of `distill run`: their folders, and progress through them."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from unprior.runs.folder import Progress

Stages = Callable[[str], Progress | None]
"""Told each stage's name as it starts; gives the callback for that stage."""


def stage_folder(path: str | Path, stage: Literal["rationales", "training", "evaluation"]) -> Path:
    """`path` is that stage's own run folder, or the whole run's."""
    return Path(path) / stage if (Path(path) / stage).is_dir() else Path(path)


def silent(_: str) -> None:
    return None

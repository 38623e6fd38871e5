"""The stages of `distill run`: their folders, and progress through them."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from unprior.runs.folder import Progress

Stages = Callable[[str], Progress | None]
"""Called with each stage's name as it starts. Returns that stage's progress callback, or None."""


def stage_folder(path: str | Path, stage: Literal["rationales", "training", "evaluation"]) -> Path:
    """Return a stage's run folder. `path` is that folder, or the whole run's."""
    return Path(path) / stage if (Path(path) / stage).is_dir() else Path(path)


def silent(_: str) -> None:
    return None

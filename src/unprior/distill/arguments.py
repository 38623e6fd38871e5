"""The arguments that the stages share: models, earlier results or their folders, and progress."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from unprior import engine
from unprior.errors import UsageError
from unprior.runs.folder import Progress
from unprior.runs.manifest import describe_model
from unprior.runs.result import StudyResult
from unprior.studies import ModelSource, dtype_name, model_loader

if TYPE_CHECKING:
    from unprior.engine import Model

RunSource = str | os.PathLike[str] | StudyResult
"""An earlier stage's folder, or the result that it returned."""
Stages = Callable[[str], Progress | None]
"""Called with each stage's name as it starts. Returns that stage's progress callback, or None."""


def silent(_: str) -> None:
    """The `Stages` that shows nothing."""


def folder_of(source: object) -> Path:
    """Return the path itself, or the folder that a result was saved in."""
    if isinstance(source, StudyResult):
        if source.out is None:
            raise UsageError("this result was not saved: repeat the call that made it with out=")
        return source.out
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"expected a path or an earlier stage's result, got {type(source).__name__}"
        )
    return Path(source)


def stage_folder(source: object, stage: Literal["rationales", "training", "evaluation"]) -> Path:
    """Return a stage's run folder, given that stage or the whole run."""
    folder = folder_of(source)
    return folder / stage if (folder / stage).is_dir() else folder


def name_or_model(model: ModelSource) -> "str | Model":
    """Return a name or path as text, without loading it, and anything else as a checked model."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model_loader(model)()


def name_of(model: "str | Model") -> str:
    return model if isinstance(model, str) else describe_model(model)["name"]


def checkpoint_name(student: ModelSource) -> str:
    """Return the name from which to load a student for training.

    A loaded model is never altered, so its checkpoint is trained instead, if that is the same.
    """
    model = name_or_model(student)
    if isinstance(model, str):
        return model
    if model.name:
        dtype = dtype_name(model.dtype)
        network, tokenizer, commit = engine.load_network(
            model.name, "cpu", "float32" if dtype == "int8" else dtype
        )
        if model.revision in (commit, engine.Model(network, tokenizer, fast=False).revision):
            return model.name
    raise UsageError(
        "the student's weights are not those of a saved checkpoint, and training starts from one: "
        "save the model and its tokenizer with save_pretrained, and give that folder"
    )

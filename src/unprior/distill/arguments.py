"""The arguments that the stages share: models, earlier results or their folders, and progress."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from unprior import engine
from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint, find_endpoint
from unprior.distill.settings import RecipeOptions
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import MANIFEST, Out, checked_out
from unprior.runs.manifest import describe_model
from unprior.runs.result import StudyResult
from unprior.studies import ModelSource, dtype_name, model_loader

if TYPE_CHECKING:
    from unprior.engine import Model

RunSource = str | os.PathLike[str] | StudyResult
"""An earlier stage's folder, or the result that it returned."""
StageOptions = TypeVar("StageOptions", bound=RecipeOptions)


def silent(_: str) -> None:
    """The `Stages` that shows nothing."""


def stage_options(
    group: type[StageOptions], options: object, keywords: Mapping[str, Any], out: Out
) -> StageOptions:
    """Merge a stage's options. A folder that release 0.1.0 began goes on with its defaults."""
    merged = merge_options(group, options, keywords)
    if "recipe" not in merged.model_fields_set and (folder := checked_out(out)):
        with suppress(OSError, ValueError, LookupError, TypeError):  # `RunFolder` reports these
            stored = json.loads((folder / MANIFEST).read_bytes())["settings"]
            if not any(name.endswith("recipe") for name in stored):
                return merge_options(group, merged, {"recipe": "0.1"})
    return merged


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


def served_or_local(teacher: Any) -> Any:
    """Return the served model for a URL, and any other teacher as it is."""
    is_url = isinstance(teacher, str) and "://" in teacher
    return find_endpoint(Connection(teacher)) if is_url else teacher


def checked_teacher(teacher: object) -> "str | Model | Endpoint":
    """As `name_or_model`, but also for a served model or its URL."""
    teacher = served_or_local(teacher)
    return teacher if isinstance(teacher, Endpoint) else name_or_model(teacher)


def name_or_model(model: ModelSource) -> "str | Model":
    """Return a name or path as text, without loading it, and anything else as a checked model."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model_loader(model)()


def name_of(model: "str | Model | Endpoint") -> str:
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

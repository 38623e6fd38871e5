"""What `run.json` says of a run, and how two runs differ."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from unprior.errors import UsageError
from unprior.runs.storage import Record

FORMAT_VERSION = 1
MANIFEST = "run.json"
SUMMARY = "summary.json"
LIBRARIES = ("unprior", "torch", "transformers", "numpy")


class NamedModel(Protocol):
    """What a run records about its model. `unprior.Model` has all of it."""

    @property
    def name(self) -> str: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def architecture(self) -> str: ...
    @property
    def parameter_count(self) -> int: ...
    @property
    def dtype(self) -> object: ...


def read_manifest(folder: Path, command: str) -> Record:
    """The `run.json` of a folder that `command` wrote."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found_version, found_command = manifest["format_version"], manifest["command"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{folder} is not a run folder (no valid {MANIFEST}): name another folder"
        ) from None
    if found_version != FORMAT_VERSION:
        raise UsageError(
            f"{folder} has format version {found_version} and this unprior reads "
            f"{FORMAT_VERSION}: use the release that wrote it, or name another folder"
        )
    if found_command != command:
        raise UsageError(
            f"{folder} holds a run of `{found_command}`, not `{command}`: name another folder"
        )
    return manifest


def read_summary(folder: Path, command: str) -> Record:
    """The `summary.json` of a finished run of `command`."""
    read_manifest(folder, command)
    try:
        return json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        raise UsageError(
            f"{folder} holds an unfinished run: repeat its command to finish it"
        ) from None


def describe_model(model: NamedModel) -> Record:
    return {
        "name": model.name or f"unnamed {model.architecture}",
        "revision": model.revision,
        "architecture": model.architecture,
        "parameter_count": model.parameter_count,
        "dtype": str(model.dtype).removeprefix("torch."),
    }


def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}


def differences(stored: Record, wanted: Record) -> list[str]:
    """Describe how two manifests differ. The models are compared once `wanted` has one."""
    changes = [] if stored.get("input_hash") == wanted["input_hash"] else ["the inputs differ"]
    changes += _changes(stored.get("settings") or {}, wanted["settings"])
    if "model" in wanted:
        before, now = stored.get("model") or {}, wanted["model"] or {}
        if now.get("revision") and now["revision"] == before.get("revision"):
            now = now | {"name": before["name"]}  # the same weights, by another path
        changes += _changes(before, now) or identity_changes(
            stored.get("model_identity") or {}, wanted.get("model_identity") or {}
        )
        if not changes and stored.get("example_hash") != wanted["example_hash"]:
            changes.append("the model's chat template or tokenizer differs")
    return changes


def identity_changes(stored: Record, wanted: Record) -> list[str]:
    """Say how the model differs, in the facts that both have: earlier releases recorded fewer."""
    changes = []
    for fact in stored:
        before, now = stored[fact], wanted.get(fact, stored[fact])
        if isinstance(before, dict) and isinstance(now, dict):
            changes += [f"the model's {change}" for change in _changes(before, now)]
        elif before != now:
            changes.append(f"the model's {fact} changed")
    return changes


def _changes(stored: Record, wanted: Record) -> list[str]:
    return [
        f"{key} is {stored.get(key)!r} there and {wanted.get(key)!r} here"
        for key in stored | wanted
        if stored.get(key) != wanted.get(key)
    ]

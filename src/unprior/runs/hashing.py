"""Hashes that tell one run's inputs from another's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from unprior.runs.manifest import SUMMARY
from unprior.runs.storage import to_json


def fingerprint(value: object) -> str:
    """Hash parsed content, so that saving a file in another format does not change the hash."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()


def default_folder(label: str, *choices: object) -> Path:
    """Name the folder of a command with no `--out`, after its choices and their files' content."""
    return Path("runs") / f"{label}-{fingerprint([*map(_content, choices)])[:8]}"


def _content(choice: object) -> object:
    if isinstance(choice, Mapping):
        return {name: _content(value) for name, value in choice.items()}
    if (
        isinstance(choice, Path)
        and (file := choice / SUMMARY if choice.is_dir() else choice).is_file()
    ):
        return _file_digest(file)
    return choice


def folder_digest(folder: Path) -> str:
    """A hash of the files directly in a folder, hidden ones aside."""
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    return fingerprint({file.name: _file_digest(file) for file in files})


def _file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

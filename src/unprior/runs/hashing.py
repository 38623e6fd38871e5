"""Hashes that tell one run's inputs from another's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from unprior.runs.manifest import SUMMARY
from unprior.runs.writing import to_json


def fingerprint(value: object) -> str:
    """A hash of parsed content, so that saving a file in another format does not change it."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()


def default_folder(label: str, *choices: object) -> Path:
    """For a command given no `--out`: the same folder while its choices and their files are."""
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

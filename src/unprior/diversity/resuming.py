"""The choices that a resumed run takes from its folder, so that it ends as it began."""

from pathlib import Path

from unprior.diversity.settings import EMBEDDER, TextOptions
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, Out, Record, checked_out, read_manifest, read_rows
from unprior.sampling.reasoning import split_reply

PRESETS_VERSION = "presets_version"
"""The stored setting that the folders of 0.1.0 lack, whose presets varied with the command."""


def stored_settings(out: Out, command: str) -> Record | None:
    """Return the settings of the run in `out`, or None if it holds none yet."""
    folder = checked_out(out)
    if folder is None or not (folder / MANIFEST).exists():
        return None
    return read_manifest(folder, command).get("settings") or {}


def has_old_presets(stored: Record | None) -> bool:
    """Whether 0.1.0 wrote the folder. Its `generate` added min-p, and its studies never paused."""
    return stored is not None and PRESETS_VERSION not in stored


def refuse_old_thinking(file: Path) -> None:
    """Refuse samples from 0.1.0 in which a model thought, since later ones would not match them.

    The prompt's hash misses a served model, and one that thinks whatever its prompt says.
    """
    for row in read_rows(file):
        for sample in row.get("samples") or row.get("completions", ()):
            old = "unanswered" not in sample
            if old and (sample.get("reasoning") or split_reply(sample["text"]).reasoning):
                raise UsageError(
                    f"{file.parent} holds a model's thinking from an earlier release, which "
                    "sampled and scored it differently: name another folder"
                )


def embedder_of(options: TextOptions, stored: Record | None) -> str | None:
    """Return the embedding model that was named, or the folder's, or the default."""
    if not options.embedding:
        return None
    return options.embedder or (stored or {}).get("embedder") or EMBEDDER


def newer_settings(stored: Record | None, thinking: bool = False) -> Record:
    """Return the settings that 0.1.0 did not store, except where its folders must lack them."""
    version = {} if has_old_presets(stored) else {PRESETS_VERSION: 2}
    return version | ({"thinking": True} if thinking else {})

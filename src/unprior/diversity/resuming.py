"""The choices that a resumed run takes from its folder, so that it ends as it began."""

from pathlib import Path

from unprior.diversity.settings import EMBEDDER, TextOptions
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, Out, Record, checked_out, read_manifest, read_rows
from unprior.sampling.reasoning import split_reply

PAUSES = "pause_in_code"
"""The stored setting that marks a folder whose labels mean what presets mean."""


def stored_settings(out: Out, command: str) -> Record | None:
    """Return the settings of the run in `out`, or None if it holds none yet."""
    folder = checked_out(out)
    if folder is None or not (folder / MANIFEST).exists():
        return None
    return read_manifest(folder, command).get("settings") or {}


def pauses_by_default(stored: Record | None) -> bool:
    """Whether a label's XTC rests in code. In the folders of 0.1.0, only `pause` made it."""
    return stored is None or PAUSES in stored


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


def sampling_settings(pause: bool, thinking: bool) -> Record:
    """Return what a folder stores of these two. It leaves out either one that is off."""
    return {name: True for name, on in ((PAUSES, pause), ("thinking", thinking)) if on}

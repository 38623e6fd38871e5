"""Notices a file written over in place, which changes any weights that are still mapped from it.

Saving to the folder is harmless: that makes new files, and the old ones last while they are open.
"""

from pathlib import Path

WEIGHT_SUFFIXES = (".safetensors", ".bin")


class CheckpointFiles:
    """A model's weight files, as they were at loading. The hub's files never change."""

    def __init__(self, *names: str) -> None:
        self._names = names
        folders = [Path(name) for name in names if name and Path(name).is_dir()]
        files = [file for folder in folders for file in folder.iterdir()]
        self._stamps = {
            file.absolute(): _stamp(file) for file in files if file.suffix in WEIGHT_SUFFIXES
        }

    def overwritten(self) -> Path | None:
        for file, before in self._stamps.items():
            if before and (now := _stamp(file)) and now[0] == before[0] and now != before:
                return file
        return None

    def changed(self) -> bool:
        """Whether the folders have other weight files by now, however they came there."""
        return CheckpointFiles(*self._names)._stamps != self._stamps


def _stamp(file: Path) -> tuple[int, int, int] | None:
    """A file's inode, size and time of change."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns

"""A folder that one process holds at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unprior.errors import UsageError
from unprior.runs.writing import is_full, write_error

LOCK = ".lock"
HARMLESS = {LOCK, ".DS_Store"}


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder if need be. The system frees it when this process dies."""
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(
            f"another process is working in {folder}: wait for it, or choose another --out"
        ) from None
    except OSError as error:
        if is_full(error):
            raise write_error(folder, error) from error
        raise UsageError(f"cannot use {folder} ({error.strerror}): choose another --out") from None
    try:
        with resumable(folder):
            yield
    finally:
        lock.release()


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Notes on a Ctrl-C that nothing is lost. An outer folder's note comes last."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"stopped; {folder} keeps what is done: repeat the command to resume")
        raise

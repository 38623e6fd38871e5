"""A run folder's files on disk: whole writes, appended rows, the lock, and the JSON and CSV."""

import csv
import errno
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import to_json as serialise

from unprior.errors import UsageError

PARTIAL_SUFFIX = ".partial"
FORMULA_STARTS = ("=", "+", "-", "@")
LOCK = ".lock"
HARMLESS = {LOCK, ".DS_Store"}

Record = dict[str, Any]


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """Replace the file in one step, so that a reader or a kill never meets a part of it."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    with writing(path):
        try:
            with partial.open("wb") as stream:
                stream.writelines(map(str.encode, [text] if isinstance(text, str) else text))
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a `UsageError`."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from error


def write_error(what: object, error: OSError) -> UsageError:
    fix = "free some space" if is_full(error) else "check that it is writable and not in use"
    return UsageError(f"cannot write {what} ({error.strerror}): {fix}, and repeat the command")


def is_full(error: OSError) -> bool:
    """Whether the error is a full disk, a quota, or a limit on a file's size."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def read_rows(file: Path) -> list[Record]:
    """Return the whole lines of a run's JSON Lines file; none if it does not exist yet."""
    return [row for _, row in placed_rows(file)]


def placed_rows(file: Path) -> Iterator[tuple[int, Record]]:
    """The same one at a time, since they can be large, each with where its line starts."""
    for number, (place, line) in enumerate(_whole_lines(file), start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict) or "id" not in row:
            raise UsageError(
                f"{file}, line {number} is damaged: delete that line and repeat the run's command"
            )
        yield place, row


def row_at(file: Path, place: int) -> Record:
    with file.open("rb") as stream:
        stream.seek(place)
        return json.loads(stream.readline())


def append_rows(file: Path, rows: Iterable[Record], sync_every: int) -> Iterator[Record]:
    """Store each row as it comes, and then yield it as a later reader would get it."""
    with writing(file), file.open("ab") as stream:
        stream.truncate(sum(len(line) for _, line in _whole_lines(file)))
    for count, row in enumerate(rows, 1):
        line = json.dumps(row) + "\n"
        _append(file, line, sync=count % sync_every == 0)
        yield json.loads(line)
    _append(file, "", sync=True)


def sort_rows(file: Path, keys: Iterable[str]) -> None:
    """Put the rows of `keys` in that order, since workers finish in any. Other rows stay put."""
    ranks = {key: rank for rank, key in enumerate(keys)}
    lines = [(ranks.get(row["id"]), place) for place, row in placed_rows(file)]
    ours = iter(sorted(line for line in lines if line[0] is not None))
    ordered = (place if rank is None else next(ours)[1] for rank, place in lines)
    write_atomically(file, (json.dumps(row_at(file, place)) + "\n" for place in ordered))


def _whole_lines(file: Path) -> Iterator[tuple[int, bytes]]:
    if file.exists():
        with file.open("rb") as stream:
            for line in stream:
                if line.endswith(b"\n"):  # a fault can tear the last
                    yield stream.tell() - len(line), line


def _append(file: Path, text: str, sync: bool) -> None:
    with writing(file), file.open("ab") as stream:
        stream.write(text.encode())
        if sync:
            stream.flush()
            os.fsync(stream.fileno())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and lock it. The system unlocks it if this process dies."""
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
    """Add a note to a Ctrl-C that says how to resume. An outer folder's note comes last."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"stopped; {folder} keeps what is done: repeat the command to resume")
        raise


def to_json(value: object) -> str:
    """Return strict JSON, also of dataclasses and numpy values. NaN and infinity become null."""
    compact = serialise(value, inf_nan_mode="null", fallback=lambda array: array.tolist())
    return json.dumps(json.loads(compact), indent=2, ensure_ascii=False)


def to_csv(rows: Sequence[Mapping[Any, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS):
        return "'" + cell
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell

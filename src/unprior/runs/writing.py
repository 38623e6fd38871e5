"""Result files: strict JSON, CSV that is safe in a spreadsheet, and writes that never tear."""

import csv
import errno
import io
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json as serialise

from unprior.errors import UsageError

PARTIAL_SUFFIX = ".partial"
FORMULA_STARTS = ("=", "+", "-", "@")


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a kill, finds the old file or the new one and never a part of either."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    with writing(path):
        try:
            with partial.open("wb") as stream:
                stream.write(text.encode())
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal into one line."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from error


def write_error(what: object, error: OSError) -> UsageError:
    fix = "free some space" if is_full(error) else "check that it is writable and not in use"
    return UsageError(f"cannot write {what} ({error.strerror}): {fix}, and repeat the command")


def is_full(error: OSError) -> bool:
    """The disk, a quota, or a limit on a file's size."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def to_json(value: object) -> str:
    """Takes dataclasses, options and numpy values too. NaN and infinity become null."""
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
    """Spreadsheets run text that starts like a formula, unless an apostrophe leads it."""
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS):
        return "'" + cell
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell

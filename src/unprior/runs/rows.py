"""A run's JSON Lines files, which have a line for each finished task."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.runs.writing import write_atomically, writing

Record = dict[str, Any]


def read_rows(file: Path) -> list[Record]:
    """The whole lines of a run's JSON Lines file; none if it does not exist yet."""
    if not file.exists():
        return []
    *lines, _torn = file.read_bytes().split(b"\n")
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict) or "id" not in row:
            raise UsageError(
                f"{file}, line {number} is damaged: delete that line and repeat the run's command"
            )
        rows.append(row)
    return rows


def append_rows(file: Path, rows: Iterable[Record], sync_every: int) -> Iterator[Record]:
    """Stores each row as it comes, and then gives it as a later reader would get it."""
    with writing(file), file.open("ab") as stream:
        stream.truncate(file.read_bytes().rfind(b"\n") + 1)  # a fault can tear the last line
    for count, row in enumerate(rows, 1):
        line = json.dumps(row) + "\n"
        _append(file, line, sync=count % sync_every == 0)
        yield json.loads(line)
    _append(file, "", sync=True)


def sort_rows(file: Path, keys: Iterable[str]) -> None:
    """Workers finish in any order, and later commands read the file. Other tasks' rows stay put."""
    rows, places = read_rows(file), {key: place for place, key in enumerate(keys)}
    ours = iter(sorted((row for row in rows if row["id"] in places), key=lambda r: places[r["id"]]))
    ordered = (next(ours) if row["id"] in places else row for row in rows)
    write_atomically(file, "".join(json.dumps(row) + "\n" for row in ordered))


def _append(file: Path, text: str, sync: bool) -> None:
    with writing(file), file.open("ab") as stream:
        stream.write(text.encode())
        if sync:
            stream.flush()
            os.fsync(stream.fileno())

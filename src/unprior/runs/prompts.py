"""Prompts from a user's file."""

import os
import re
from pathlib import Path

from unprior.errors import UsageError
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.tables.columns import Columns
from unprior.inputs.tables.json import JSON_SUFFIXES
from unprior.runs.tables import Row, TableSource, read_table

_PLAIN_TEXT_SUFFIXES = {".txt", ".text", ""}  # a pipe such as /dev/stdin has no suffix


def read_prompts(path: TableSource, encoding: str | None = None) -> list[str]:
    """Return the prompts of a file, a DataFrame, a Series, or a list of strings or dicts."""
    if isinstance(path, str | os.PathLike):
        return parse_prompts(read_bytes(Path(path)), Path(path), encoding)
    return [row.exact("prompt") for row in read_table(path, ["prompt"], name="prompts")]


def parse_prompts(data: bytes, path: Path, encoding: str | None = None) -> list[str]:
    """Return a prompt for each line of plain text, or for each row of a table's `prompt` column."""
    suffix = path.suffix.lower()
    if suffix in _PLAIN_TEXT_SUFFIXES and not _has_header(text := decode(data, path, encoding)):
        return _lines(text, path)
    rows = read_table(path, ["prompt"], encoding=encoding, data=data)
    # A space inside a JSON string is meant, and it changes what a base model writes next.
    return [row.exact("prompt") if suffix in JSON_SUFFIXES else row["prompt"] for row in rows]


def _has_header(text: str) -> bool:
    """As when a spreadsheet saves a table as text. In a sentence, a space follows a comma."""
    first = text.lstrip()[:1000].partition("\n")[0]
    return Columns(["prompt"]).is_header(re.split(r"\t|[,;](?! )", first))


def _lines(text: str, path: Path) -> list[str]:
    lines = enumerate(text.split("\n"), start=1)
    rows = (Row(f"{path}, line {number}", {"prompt": line}) for number, line in lines)
    prompts = [prompt for row in rows if (prompt := row["prompt"])]
    if not prompts:
        raise UsageError(f"{path} has no prompts; write one on each line")
    return prompts

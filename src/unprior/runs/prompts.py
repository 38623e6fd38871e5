"""Prompts from a user's file."""

from pathlib import Path

from unprior.errors import UsageError
from unprior.runs.files import read_text
from unprior.runs.table_json import JSON_SUFFIXES
from unprior.runs.table_row import cell_text
from unprior.runs.tables import read_table

_PLAIN_TEXT_SUFFIXES = {".txt", ".text", ""}  # a pipe such as /dev/stdin has no suffix


def read_prompts(path: Path, encoding: str | None = None) -> list[str]:
    """One prompt for each line of a text file, or for each row of a table's `prompt` column."""
    suffix = path.suffix.lower()
    if suffix in _PLAIN_TEXT_SUFFIXES:
        return _read_lines(path, encoding)
    rows = read_table(path, ["prompt"], encoding=encoding)
    # A space inside a JSON string is meant, and it changes what a base model writes next.
    return [row.exact("prompt") if suffix in JSON_SUFFIXES else row["prompt"] for row in rows]


def _read_lines(path: Path, encoding: str | None) -> list[str]:
    lines = read_text(path, encoding).split("\n")
    prompts = [prompt for line in lines if (prompt := cell_text(line))]
    if not prompts:
        raise UsageError(f"{path} has no prompts; write one on each line")
    return prompts

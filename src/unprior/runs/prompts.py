"""Prompts from a user's file."""

from pathlib import Path

from unprior.errors import UsageError
from unprior.runs.tables import read_table, read_text

_PLAIN_TEXT_SUFFIXES = {".txt", ".text", ""}  # a pipe such as /dev/stdin has no suffix


def read_prompts(path: Path, encoding: str | None = None) -> list[str]:
    """One prompt for each line of a text file, or for each row of a table's `prompt` column."""
    if path.suffix.lower() not in _PLAIN_TEXT_SUFFIXES:
        return [row["prompt"] for row in read_table(path, ["prompt"], encoding=encoding)]
    lines = read_text(path, encoding).split("\n")
    prompts = [prompt for line in lines if (prompt := line.strip())]
    if not prompts:
        raise UsageError(f"{path} has no prompts; write one on each line")
    return prompts

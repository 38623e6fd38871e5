"""Prompts from a user's file, from standard input or from a table in memory."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, overload

from unprior.errors import UsageError
from unprior.inputs.conversations import Messages, prompt_messages
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.tables.columns import HEADER_SEARCH_ROWS, Columns
from unprior.inputs.tables.json import is_json
from unprior.inputs.tables.parquet import is_parquet
from unprior.inputs.tables.row import is_empty
from unprior.inputs.tables.workbook import is_workbook
from unprior.runs.tables import Row, TableSource, read_list, table_rows, without_fence

_PLAIN_TEXT_SUFFIXES = {".txt", ".text", ""}  # a pipe such as /dev/stdin has no suffix
_CONVERSATIONS = ["messages", "conversations", "conversation", "turns"]
_SEPARATOR = re.compile(r"[,;\t|]")
_OTHER_HEADER = re.compile(r'"?[A-Za-z_]*"?([,;\t]"?[A-Za-z_]\w*"?)+')
_COLUMNS = Columns(["prompt"], alternatives=_CONVERSATIONS)


@overload
def read_prompts(
    path: TableSource, encoding: str | None = None, *, data: bytes | None = None
) -> list[str]: ...
@overload
def read_prompts(
    path: TableSource,
    encoding: str | None = None,
    *,
    data: bytes | None = None,
    conversations: Literal[True],
) -> list[str | Messages]: ...
def read_prompts(
    path: TableSource,
    encoding: str | None = None,
    *,
    data: bytes | None = None,
    conversations: bool = False,
) -> list[Any]:
    """Return the prompts of a file, a DataFrame, a Series, or a list of strings or dicts.

    `data` is a file's content, if that is already read, as standard input's is. A conversation of
    one message gives its text. A longer one gives its messages, if `conversations` allows that.
    """
    exact = True
    if isinstance(path, str | os.PathLike):
        path = Path(path)
        data = read_bytes(path) if data is None else data
        if not is_prompt_table(data, path, encoding):
            if not (prompts := read_list(path, encoding, data=data)):
                raise UsageError(f"{path} has no prompts; write one on each line")
            return prompts
        exact = _keeps_spaces(data, path, encoding)
    rows = table_rows(path, _COLUMNS, encoding, name="prompts", data=data)
    return [_prompt(row, exact, conversations) for row in rows]


def is_prompt_table(data: bytes, path: Path, encoding: str | None = None) -> bool:
    """Whether a prompt file is a table. Where its name says plain text, its content decides."""
    if path.suffix.lower() not in _PLAIN_TEXT_SUFFIXES:
        return True
    if is_workbook(data) or is_parquet(data, path):
        return True
    text = without_fence(decode(data, path, encoding)).lstrip()
    first = text.partition("\n")[0].rstrip()
    if is_json(text, path):
        with suppress(ValueError, RecursionError):  # a prompt may quote JSON, and then go on
            return json.JSONDecoder().raw_decode(first)[1] == len(first)
        return True
    lines = [line[:1000] for line in text[:100_000].split("\n") if line.strip()]
    if Columns(["prompt"]).is_header([first[:1000].strip('"')]):
        return True
    if not path.suffix and len(lines) > 1 and _OTHER_HEADER.fullmatch(first):
        return True  # to be refused for its missing column, and not read as prompts
    return any(map(_is_header, lines[:HEADER_SEARCH_ROWS], [*lines[1:], ""]))


def _is_header(line: str, below: str) -> bool:
    """Whether a line names several columns, and is no sentence with `prompt` between commas."""
    names = [name.strip(' "') for name in _SEPARATOR.split(line)]
    if len(names) < 2 or not _COLUMNS.is_header(names):
        return False
    is_spaced = re.search("[,;] ", line) is not None
    has_phrases = any(" " in name for name in names)
    return not is_spaced or (not has_phrases and len(_SEPARATOR.split(below)) >= len(names))


def _keeps_spaces(data: bytes, path: Path, encoding: str | None) -> bool:
    """Whether prompts keep their outer spaces, as they do in a format that programs write.

    There a space is meant, and it changes what a base model says.
    """
    if is_parquet(data, path):
        return True
    return not is_workbook(data) and is_json(without_fence(decode(data, path, encoding)), path)


def _prompt(row: Row, exact: bool, conversations: bool) -> str | Messages:
    """A conversation comes first: a `prompt` beside it often lacks its system message."""
    lists = [name for name in _CONVERSATIONS if isinstance(row.nested(name), list)]
    column = next((name for name in [*lists, *_COLUMNS.names] if not is_empty(row.raw(name))), None)
    if column is None:
        raise row.empty_error(next(iter(row.cells), "prompt"))
    if column == "prompt" and not isinstance(row.raw(column), list):
        return row.exact(column) if exact else row[column]
    messages = prompt_messages(row, column)
    if len(messages) == 1:
        return messages[0]["content"]
    if not conversations:
        raise UsageError(
            f"{row.where(column)} has a system message or earlier turns, and this command takes "
            "single prompts; keep only the user's message"
        )
    return messages

"""Tasks whose answers a program can check. A reply's code is parsed, and never run."""

import ast
import builtins
import json
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from unprior.diversity.metrics.words import words_of
from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, cell_text, plain_number
from unprior.runs.tables import Row, TableSource, read_table
from unprior.sampling.reasoning import split_reply

_LIST_ITEM = re.compile(r"^[ \t]*(\d+[.)]|[-*•])[ \t]+\S", re.MULTILINE)
_FENCED = re.compile(r"```[^\n`]*\n(.*?)(```|\Z)", re.DOTALL)
_SIGNATURE = re.compile(r"(\w+)\(([\w\s,]*)\)")
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Task:
    """A reply passes if it is not empty and meets every check that is filled in."""

    prompt: str
    kind: str = "task"
    contains: tuple[str, ...] = ()
    omits: tuple[str, ...] = ()
    starts: str = ""
    ends: str = ""
    max_words: int | None = None
    items: int | None = None
    json: dict[str, Any] | None = None
    defines: str = ""

    def passes(self, reply: str, cut_off: bool = False) -> bool:
        reply = split_reply(reply).text
        words = _phrase(reply)
        return bool(
            words.strip()
            and all(_phrase(phrase) in words for phrase in self.contains)
            and not any(_phrase(phrase) in words for phrase in self.omits)
            and (not self.starts or words.startswith(_phrase(self.starts)))
            and (not self.ends or words.endswith(_phrase(self.ends)))
            and (self.max_words is None or len(words.split()) <= self.max_words)
            and (self.items is None or len(_LIST_ITEM.findall(reply)) == self.items)
            and (self.json is None or _holds_object(reply, self.json))
            and (not self.defines or _defines(_code_of(reply, cut_off), self.defines))
        )


CHECKS = [field.name for field in fields(Task)][2:]


def read_tasks(path: TableSource, encoding: str | None = None) -> list[Task]:
    tasks: dict[str, Task] = {}
    rows = read_table(path, ["prompt"], ["kind", *CHECKS], encoding, name="tasks")
    kinds = as_first_spelled([row["kind"].lower() or Task.kind for row in rows])
    for row, kind in zip(rows, kinds, strict=True):
        task = _task(row, kind)
        if tasks.setdefault(task.prompt, task) != task:
            raise UsageError(f"{row.place} repeats a prompt with other checks; join the two rows")
    return list(tasks.values())


def _task(row: Row, kind: str) -> Task:
    task = Task(
        prompt=row["prompt"],
        kind=kind,
        contains=tuple(row.list("contains")),
        omits=tuple(row.list("omits")),
        starts=row["starts"],
        ends=row["ends"],
        max_words=_count(row, "max_words"),
        items=_count(row, "items"),
        json=_object(row),
        defines=row["defines"],
    )
    if task == Task(task.prompt, task.kind):
        raise UsageError(f"{row.place} has no check; fill in one of {', '.join(CHECKS)}")
    if task.defines and not _SIGNATURE.fullmatch(task.defines):
        raise UsageError(f"{row.where('defines')} is not a signature; write it as add(a, b)")
    for phrase in (*task.contains, *task.omits, task.starts, task.ends):
        if phrase and not words_of(phrase):
            raise UsageError(f"{row.place}: {phrase!r} holds no word; checks ignore punctuation")
    return task


def _count(row: Row, column: str) -> int | None:
    if not row[column]:
        return None
    if not re.fullmatch(r"\d{1,9}", digits := plain_number(row[column])):
        raise UsageError(
            f"{row.where(column)} holds {row[column][:30]!r}; put a whole number there, as in 1200"
        )
    return int(digits)


def _object(row: Row) -> dict[str, Any] | None:
    value = row.nested("json")
    if isinstance(value, dict) or (value is None and not row["json"]):
        return value
    raise UsageError(f'{row.where("json")} is not a JSON object; write it as {{"age": 34}}')


def _phrase(text: str) -> str:
    return f" {' '.join(words_of(text))} "


def _holds_object(reply: str, expected: dict[str, Any]) -> bool:
    """The first object has the expected values. Letter case and 34 against "34" are forgiven."""
    try:
        found, _ = json.JSONDecoder().raw_decode(reply, reply.index("{"))
    except _UNPARSABLE:
        return False
    return all(
        key in found and cell_text(found[key]).casefold() == cell_text(value).casefold()
        for key, value in expected.items()
    )


def _code_of(reply: str, cut_off: bool) -> str:
    fenced = _FENCED.search(reply)
    code, closed = fenced.groups() if fenced else (reply, "")
    # Half a line is the token cap's doing, and not the sampler's.
    return code.rpartition("\n")[0] if cut_off and not closed else code


def _defines(code: str, signature: str) -> bool:
    """The code parses, binds each name that it uses, and has this function, which returns."""
    name, _, parameters = signature.partition("(")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, table = ast.parse(code), symtable.symtable(code, "reply", "exec")
    except _UNPARSABLE:
        return False
    bound = {each.get_name() for each in table.get_symbols() if each.is_local()}
    return set(_global_names(table)) <= bound | {*dir(builtins)} and any(
        isinstance(function, ast.FunctionDef)
        and function.name == name
        and len(function.args.args) == len(re.findall(r"\w+", parameters))
        and any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
        for function in tree.body
    )


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global())
    for child in table.get_children():
        yield from _global_names(child)

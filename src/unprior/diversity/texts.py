"""The texts that a study evaluates: from a sweep, a user's table or Python's own containers."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from unprior.diversity.conditions import BASELINE
from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, folded
from unprior.runs.folder import read_rows, read_summary
from unprior.runs.result import StudyResult
from unprior.runs.tables import Row, TableSource, read_table
from unprior.sampling.reasoning import split_reply

SWEEP_COMMAND = "diversity sweep"
SAMPLES = "samples.jsonl"
UNNAMED = "texts"

Groups = dict[str, dict[str, list[str]]]
"""Texts by condition, then prompt."""


@dataclass(frozen=True)
class Text:
    """One text, with the prompt and the condition that it was written under."""

    prompt: str
    condition: str
    sample: int
    """Its number among those of its prompt and condition, from 0."""
    text: str


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SweepResult(StudyResult):
    """A sweep's result, which other studies take in place of its folder."""

    texts: list[Text]
    """The creative samples."""


TextSource = TableSource | SweepResult
"""A sweep or its folder, a table, `{prompt: texts}`, one prompt's texts, or `Text`s."""


def read_texts(path: TextSource, encoding: str | None = None) -> list[Text]:
    """Return the texts of a `TextSource`, each without any thinking at its start.

    A table has the columns `prompt`, `text` and maybe `condition`.
    """
    texts = _as_given(path, encoding)
    if not texts:
        raise UsageError("there are no texts: give at least one")
    return [replace(each, text=split_reply(_checked(each)).text) for each in texts]


def _as_given(source: Any, encoding: str | None) -> list[Text]:
    if isinstance(source, SweepResult):
        return source.texts
    if isinstance(source, str | os.PathLike):
        return _from_sweep(Path(source)) if Path(source).is_dir() else _from_table(source, encoding)
    if isinstance(source, Mapping) and not {"prompt", "text"} <= source.keys():
        return [text for prompt, texts in source.items() for text in _of_prompt(prompt, texts)]
    if isinstance(source, Iterable) and not isinstance(source, Mapping) and not _is_frame(source):
        source = list(source)
        if all(isinstance(each, Text) for each in source):
            return source
        if isinstance(source[0], str):
            return _of_prompt("", source)
    return _from_table(source, encoding)


def _is_frame(source: object) -> bool:
    return hasattr(source, "columns")


def _of_prompt(prompt: str, texts: Any) -> list[Text]:
    """Return one prompt's `Text`s, from strings or `Completion`s."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise UsageError(f"each prompt should have a list of texts, got {type(texts).__name__}")
    return [
        Text(prompt, UNNAMED, number, getattr(each, "text", each))
        for number, each in enumerate(texts)
    ]


def _checked(text: Text) -> str:
    for name in ("prompt", "condition", "text"):
        if not isinstance(value := getattr(text, name), str):
            raise UsageError(f"each {name} should be a string, got {type(value).__name__}")
    return text.text


def grouped(texts: Iterable[Text]) -> Groups:
    groups: Groups = {}
    for text in texts:
        groups.setdefault(text.condition, {}).setdefault(text.prompt, []).append(text.text)
    return groups


def _from_sweep(folder: Path) -> list[Text]:
    # The file also holds the temperatures that were tried on the way to the matched one.
    tried = read_summary(folder, SWEEP_COMMAND).get("discarded", ())
    return [
        Text(row["prompt"], row["condition"], number, sample["text"])
        for row in read_rows(folder / SAMPLES)
        if row["condition"] not in tried
        for number, sample in enumerate(row["samples"])
    ]


def _from_table(path: TableSource, encoding: str | None) -> list[Text]:
    rows = read_table(
        path, ["prompt", "text"], ["condition"], encoding, may_be_empty=["text"], name="texts"
    )
    seen: Counter[tuple[str, str]] = Counter()
    texts = []
    for row, condition in zip(rows, conditions_of(rows, UNNAMED), strict=True):
        group = (normalize("NFC", row["prompt"]), condition)
        texts.append(Text(*group, seen[group], row["text"]))
        seen[group] += 1
    return texts


def conditions_of(rows: Sequence[Row], unnamed: str) -> list[str]:
    """Each row's condition, as it is first spelled. Either every row names one or none does."""
    names = [row["condition"] for row in rows]
    if any(names) and not all(names):
        raise rows[names.index("")].empty_error("condition")
    return as_first_spelled([name or unnamed for name in names])


def select(
    texts: Sequence[Text], conditions: Sequence[str], baseline: str, per_prompt: int | None
) -> tuple[list[Text], str]:
    """The first `per_prompt` texts of the baseline and of `conditions`; by default, of all.

    With them comes the baseline's name, as the texts spell it.
    """
    present = list(dict.fromkeys(text.condition for text in texts))
    wanted = {find_condition(name, present, "--conditions") for name in conditions or present}
    baseline = find_baseline(baseline, present)
    chosen = [
        text
        for text in texts
        if (text.condition in wanted or text.condition == baseline)
        and (per_prompt is None or text.sample < per_prompt)
    ]
    return chosen, baseline


def find_baseline(baseline: str, present: Sequence[str]) -> str:
    """Return the baseline's name as `present` spells it. A lone condition needs none."""
    if len(present) == 1 and baseline == BASELINE:
        return baseline
    return find_condition(baseline, present, "--baseline")


def find_condition(name: str, present: Sequence[str], option: str) -> str:
    """The condition of this name, in any letter case."""
    if not isinstance(name, str):
        raise UsageError(f"{option} should be a condition's name, got {type(name).__name__}")
    if name in present:
        return name
    for each in present:
        if folded(each) == folded(name):
            return each
    raise UsageError(
        f"no condition is called {name!r}: for {option}, choose from {'  '.join(present)}"
    )

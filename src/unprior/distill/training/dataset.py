"""The training set: questions with their rationales, from a run or a user's table."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unprior.distill.arguments import RunSource, stage_folder
from unprior.distill.questions import Question, by_letter, one_line
from unprior.distill.rationalize import COMMAND, FIELDS, RATIONALES, Rationales
from unprior.distill.reading import read_with_rows, source_name
from unprior.distill.reading.answers import RawAnswer
from unprior.distill.settings import Flaw, Reading
from unprior.distill.teacher.flaws import find_flaws
from unprior.errors import UsageError
from unprior.runs.folder import Record, read_summary
from unprior.runs.result import StudyResult
from unprior.runs.storage import to_json
from unprior.runs.tables import Row, TableSource

WRONG, WHY_WRONG = "counterfactual_answer", "counterfactual_rationale"
MORE, MORE_WRONG = "more_rationales", "more_counterfactual_rationales"


@dataclass(frozen=True)
class Example(Question):
    """A question with its factual and counterfactual rationales."""

    factual: tuple[str, ...] = ()
    counterfactual_answer: str = ""
    counterfactual: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrainingSet:
    examples: list[Example]
    origin: Record | None
    """The summary of the run that wrote the rationales, if one did."""


def read_training_set(
    source: TableSource | RunSource | TrainingSet, reading: Reading | None = None
) -> TrainingSet:
    """Read a table, or the result or folder of `rationalize`. The folder's file may be edited."""
    if isinstance(source, TrainingSet):
        return source
    origin = None
    if isinstance(source, Rationales):
        origin, source = json.loads(to_json(source.summary)), source.rows
    elif isinstance(source, StudyResult) or (
        isinstance(source, str | os.PathLike) and Path(source).is_dir()
    ):
        folder = stage_folder(source, "rationales")
        origin, source = read_summary(folder, COMMAND), folder / RATIONALES
    pairs = read_with_rows(source, reading or Reading(), [WRONG, WHY_WRONG, MORE, MORE_WRONG])
    if not any(question.rationale for question, _ in pairs):
        raise UsageError(
            f"{source_name(source)} has no rationales: add a column rationale, "
            "or run `distill rationalize` on it and name that run's folder"
        )
    return TrainingSet([_example(*pair) for pair in pairs], origin)


def _example(question: Question, row: Row) -> Example:
    cell = RawAnswer(row.place, "", by_letter(question.choices), row[WRONG])
    wrong = cell.by_text or cell.by_label
    if (row[WRONG] or row[WHY_WRONG]) and wrong in (None, question.answer):
        raise UsageError(f"{row.where(WRONG)} should be one of the wrong choices; give its text")
    return Example(
        **vars(question),
        factual=(question.rationale, *row.list(MORE)),
        counterfactual_answer=wrong or "",
        counterfactual=(one_line(row[WHY_WRONG]), *row.list(MORE_WRONG)) if wrong else (),
    )


def without_flaws(
    examples: Sequence[Example], unwanted: Sequence[Flaw]
) -> tuple[list[Example], dict[str, int]]:
    """Drop flawed rationales. Return the examples, and how many of each kind were dropped.

    A question with no factual rationale goes altogether: it would teach only its wrong answer.
    """
    dropped: Counter[str] = Counter()
    for kind in FIELDS:
        texts = [(each.question, text) for each in examples for text in getattr(each, kind)]
        sound = [not found & {"empty", *unwanted} for found in find_flaws(texts)]
        dropped[kind], keep = sound.count(False), iter(sound)
        examples = [
            replace(each, **{kind: tuple(text for text in getattr(each, kind) if next(keep))})  # type: ignore[arg-type]
            for each in examples
        ]
    return [each for each in examples if each.factual], dict(dropped)

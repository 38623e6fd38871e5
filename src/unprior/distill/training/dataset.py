"""The training set: questions with their rationales, from a run or a user's table."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unprior.distill.arguments import RunSource, stage_folder
from unprior.distill.questions import Question, by_letter, one_line
from unprior.distill.rationalize import COMMAND, FIELDS, RATIONALES, Rationales
from unprior.distill.reading import read_with_rows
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
LEAST_WORDS = 4  # a shorter start of a rationale rarely shows its class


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
    return TrainingSet([_example(*pair) for pair in pairs], origin)


def _example(question: Question, row: Row) -> Example:
    cell = RawAnswer(row.place, "", by_letter(question.choices), row[WRONG])
    wrong = one_line(row[WRONG]) if question.is_free_form else cell.by_text or cell.by_label
    if (row[WRONG] or row[WHY_WRONG]) and wrong in (None, "", question.answer):
        raise UsageError(f"{row.where(WRONG)} should be one of the wrong choices; give its text")
    return Example(
        **vars(question),
        factual=(question.rationale, *row.list(MORE)),
        counterfactual_answer=wrong or "",
        counterfactual=(one_line(row[WHY_WRONG]), *row.list(MORE_WRONG)) if wrong else (),
    )


def with_varied_counterfactuals(
    examples: Sequence[Example], epoch: int, seed: int
) -> list[Example]:
    """Replace two in three counterfactuals with a text of another class, or its rationale's start.

    A student that is forced only the teacher's rationales learns their closing formula, and then
    overlooks a correction in other words.
    """
    lenders = defaultdict(list)
    for each in examples:
        if each.factual:
            lenders[each.answer].append(each)

    def varied(example: Example) -> Example:
        random = example.random("varied", epoch, seed)
        others = [answer for answer in lenders if answer != example.answer]
        if not (example.counterfactual and others and (form := random.integers(3))):
            return example
        same_class = lenders[others[random.integers(len(others))]]
        lender = same_class[random.integers(len(same_class))]
        start = lender.factual[0].rsplit(", ", 1)[0].rstrip(".") + "."
        text = start if form == 1 and len(start.split()) >= LEAST_WORDS else lender.question
        return replace(example, counterfactual_answer=lender.answer, counterfactual=(text,))

    return [*map(varied, examples)]


def without_flaws(
    examples: Sequence[Example], unwanted: Sequence[Flaw]
) -> tuple[list[Example], dict[str, int]]:
    """Drop flawed rationales. Return the examples, and how many of each kind were dropped."""
    dropped: Counter[str] = Counter()
    for kind in FIELDS:
        texts = [(each.question, text) for each in examples for text in getattr(each, kind)]
        sound = [not found & {"empty", *unwanted} for found in find_flaws(texts)]
        dropped[kind], keep = sound.count(False), iter(sound)
        examples = [
            replace(each, **{kind: tuple(text for text in getattr(each, kind) if next(keep))})  # type: ignore[arg-type]
            for each in examples
        ]
    return list(examples), dict(dropped)

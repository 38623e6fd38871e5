"""What a student is trained on: questions with their rationales, from a run or a user's table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unprior.distill import rationalize
from unprior.distill.answers import Given
from unprior.distill.flaws import find_flaws
from unprior.distill.questions import LETTERS, Question, one_line
from unprior.distill.reading import read_with_rows
from unprior.distill.settings import Flaw, Reading
from unprior.errors import UsageError
from unprior.runs.folder import Record, read_rows, read_summary
from unprior.runs.tables import Row

WRONG, WHY_WRONG = "counterfactual_answer", "counterfactual_rationale"
MORE, MORE_WRONG = "more_rationales", "more_counterfactual_rationales"


@dataclass(frozen=True)
class Lesson(Question):
    factual: tuple[str, ...] = ()
    counterfactual_answer: str = ""
    counterfactual: tuple[str, ...] = ()

    @classmethod
    def from_row(cls, row: Record) -> "Lesson":
        return cls(
            **vars(Question.of(row)),
            factual=(row["rationale"], *row[MORE]),
            counterfactual_answer=row[WRONG] or "",
            counterfactual=(row[WHY_WRONG], *row[MORE_WRONG]) if row[WRONG] else (),
        )


@dataclass(frozen=True)
class Lessons:
    lessons: list[Lesson]
    origin: Record | None
    """The summary of the run that wrote the rationales, if one did."""


def read_lessons(path: str | Path, reading: Reading | None = None) -> Lessons:
    """From a folder that `distill rationalize` wrote, or a table with the same columns."""
    if Path(path).is_dir():
        origin = read_summary(Path(path), rationalize.COMMAND)
        rows = read_rows(Path(path) / rationalize.RATIONALES)
        return Lessons([Lesson.from_row(row) for row in rows], origin)
    pairs = read_with_rows(path, reading or Reading(), [WRONG, WHY_WRONG, MORE, MORE_WRONG])
    if not any(question.rationale for question, _ in pairs):
        raise UsageError(
            f"{path} has no rationales: add a column rationale, or run `distill rationalize` "
            "on it and name that run's folder"
        )
    return Lessons([_from_table(*pair) for pair in pairs], None)


def _from_table(question: Question, row: Row) -> Lesson:
    cell = Given(row.place, "", question.choices, LETTERS, row[WRONG])
    wrong = cell.by_text or cell.by_label
    if (row[WRONG] or row[WHY_WRONG]) and wrong in (None, question.answer):
        raise UsageError(f"{row.where(WRONG)} should be one of the wrong choices; give its text")
    more = {name: row.list(name) for name in (MORE, MORE_WRONG)}
    return Lesson.from_row(
        vars(question) | more | {WRONG: wrong, WHY_WRONG: one_line(row[WHY_WRONG])}
    )


def without_flaws(
    lessons: Sequence[Lesson], unwanted: Sequence[Flaw]
) -> tuple[list[Lesson], dict[str, int]]:
    """The lessons with their sound rationales, and how many of each kind were left out."""
    dropped: Counter[str] = Counter()
    for kind in rationalize.KINDS:
        texts = [(each.question, text) for each in lessons for text in getattr(each, kind)]
        sound = [not found & {"empty", *unwanted} for found in find_flaws(texts)]
        dropped[kind], keep = sound.count(False), iter(sound)
        lessons = [
            replace(each, **{kind: tuple(text for text in getattr(each, kind) if next(keep))})  # type: ignore[arg-type]
            for each in lessons
        ]
    return list(lessons), dict(dropped)

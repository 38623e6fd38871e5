"""Compares evaluated students on the same questions."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from unprior.distill.arguments import RunSource, folder_of, stage_folder
from unprior.distill.evaluation.metrics import by_class, counted, differences, measure
from unprior.distill.evaluation.report import comparison_report
from unprior.distill.evaluation.student_run import StudentRun, distinct_names
from unprior.distill.evaluation.verdict import verdict
from unprior.errors import UsageError
from unprior.options import one_or_more
from unprior.runs.folder import Out, Record, RunFolder, read_summary
from unprior.runs.result import StudyResult
from unprior.studies import study

COMMAND = "distill evaluate"
OUTCOMES = "outcomes.json"


@dataclass(frozen=True)
class StudentOutcomes:
    """One student's outcome for each question, as `outcomes.json` holds them."""

    name: str
    folder: str
    method: str
    base: str
    parameter_count: int
    outcomes: list[Record]
    notes: Sequence[str] = ()
    """How its rationales come about."""

    @classmethod
    def of(cls, student: StudentRun, outcomes: list[Record]) -> "StudentOutcomes":
        folder = str(student.folder.resolve().parent)
        facts = student.method, student.base, student.parameter_count
        return cls(student.name, folder, *facts, outcomes, student.notes)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StudentComparison(StudyResult):
    """The result of an evaluation. Its table has a row for each student and question."""

    students: Sequence[StudentOutcomes]


@study()
def compare(folders: RunSource | Iterable[RunSource], out: Out = None) -> StudentComparison:
    """Join finished evaluations, on the questions that they share. No model runs.

    Each is the folder or the result of `evaluate` or `run`.
    """
    if not (evaluations := one_or_more(folders)):
        raise UsageError("name the folders of one or more evaluations")
    students = [student for each in evaluations for student in read_outcomes(each)]
    by_key = [{row["key"]: row for row in student.outcomes} for student in students]
    shared = [key for key in by_key[0] if all(key in rows for rows in by_key)]
    if not shared:
        raise UsageError(
            "these evaluations share no question: "
            "give the students to `distill evaluate` together, with one --questions"
        )
    students = [
        replace(student, outcomes=[rows[key] for key in shared])
        for student, rows in zip(students, by_key, strict=True)
    ]
    hashed = [{k: v for k, v in vars(each).items() if k != "notes"} for each in students]
    with RunFolder(out, "distill compare", {}, inputs=hashed) as run:
        run.begin()
        return finish(run, students, {"evaluations": [*map(_label, evaluations)]})


def _label(evaluation: RunSource) -> str:
    is_unsaved = isinstance(evaluation, StudyResult) and evaluation.out is None
    return "not saved" if is_unsaved else folder_of(evaluation).name


def read_outcomes(evaluation: RunSource) -> Sequence[StudentOutcomes]:
    if isinstance(evaluation, StudentComparison):
        return evaluation.students
    folder = stage_folder(evaluation, "evaluation")
    read_summary(folder, COMMAND)
    return [StudentOutcomes(**student) for student in json.loads((folder / OUTCOMES).read_bytes())]


def finish(run: RunFolder, students: Sequence[StudentOutcomes], facts: Record) -> StudentComparison:
    """Compute the metrics, and write the summary and the report into `run`."""
    names = distinct_names(
        [each.name for each in students], [Path(each.folder) for each in students]
    )
    named = [replace(each, name=name) for each, name in zip(students, names, strict=True)]
    guessing = _guessing(students[0].outcomes)
    summary = {
        "questions": len(students[0].outcomes),
        "guessing": guessing,
        "settings": facts,
        "students": [_measured(each, guessing) for each in named],
        "differences": [
            {"student": later.name, "minus": first.name}
            | differences(later.outcomes, first.outcomes)
            for first, later in _pairs(named)
        ],
    }
    report = comparison_report(
        summary, {each.name: each.outcomes for each in named}, saved=run.out is not None
    )
    run.write_json(OUTCOMES, students)
    rows = [_flat(each.name, row) for each in named for row in each.outcomes]
    run.write_csv("answers.csv", rows)
    run.finish(summary, report.html())
    return StudentComparison(
        summary=summary, report=report, records=rows, out=run.out, students=students
    )


def _measured(student: StudentOutcomes, guessing: float) -> Record:
    rows = student.outcomes
    entry = {name: value for name, value in vars(student).items() if name != "outcomes"}
    entry |= measure(rows) | {"counted": counted(rows), "by_class": by_class(rows)}
    return entry | {"verdict": verdict(entry, guessing)}


def _pairs(students: Sequence[StudentOutcomes]) -> list[tuple[StudentOutcomes, StudentOutcomes]]:
    """Return the pairs that differ only in method or only in base model. If none do, all pairs."""
    pairs = list(combinations(students, 2))
    return [(a, b) for a, b in pairs if a.base == b.base or a.method == b.method] or pairs


def _guessing(outcomes: Sequence[Record]) -> float:
    """The accuracy of a random choice or of always the commonest answer, whichever is higher."""
    random = sum(1 / len(set(row["choices"])) for row in outcomes if row["choices"])
    return max(random, *Counter(row["answer"] for row in outcomes).values()) / len(outcomes)


def _flat(student: str, row: Record) -> Record:
    plain = {name: value for name, value in row.items() if isinstance(value, str) and name != "key"}
    return {"student": student, **plain}

"""The third stage: how accurate students are, and how far their answers follow their rationales."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from unprior.client.sampling import ChatModelSource
from unprior.distill.arguments import (
    RunSource,
    checked_teacher,
    name_of,
    silent,
    stage_options,
)
from unprior.distill.comparison import COMMAND, StudentComparison, StudentOutcomes, finish
from unprior.distill.evaluation.student_run import StudentRun, read_student_run
from unprior.distill.questions import Question, at_most
from unprior.distill.rationalize import checked_tasks
from unprior.distill.reading import read_questions
from unprior.distill.settings import Evaluating, Reading, Teaching
from unprior.distill.teacher.prompts import shown_gists
from unprior.errors import UsageError
from unprior.importing import make_callable
from unprior.options import one_or_more, split_keywords
from unprior.runs.folder import MANIFEST, Out, Record, RunFolder, Stages, folder_digest
from unprior.runs.tables import TableSource
from unprior.studies import dtype_name, no_weight_bars, study

make_callable(__name__, f"{__name__}:evaluate")


@study(Evaluating, Reading)
@no_weight_bars()
def evaluate(
    students: RunSource | Iterable[RunSource],
    questions: TableSource,
    out: Out = None,
    options: Evaluating | None = None,
    *,
    teacher: "ChatModelSource | None" = None,
    limit: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    stages: Stages = silent,
    facts: Record | None = None,
    checked: bool = False,
    **keywords: Any,
) -> StudentComparison:
    """Measure students on questions that they have not seen, and say whether to ship them.

    Each student is the folder or the result of `train` or `run`. Its own teacher writes the
    rationales for `questions`, unless `teacher` gives another. The keywords are the fields of
    `Evaluating` and `Reading`. A run in `out` is resumed.

    For `run`: `facts` go into the summary and the report, and `checked` says that the models are
    already known to take these questions.
    """
    evaluating, reading = split_keywords(keywords, Evaluating, Reading)
    options, dtype = stage_options(Evaluating, options, evaluating, out), dtype_name(dtype)
    model = None if teacher is None else checked_teacher(teacher)
    teacher = None if model is None else name_of(model)
    runs = [read_student_run(each, teacher) for each in one_or_more(students)]
    if not runs or len({student.folder.resolve() for student in runs}) < len(runs):
        raise UsageError("name at least one student, and each only once")
    given = read_questions(questions, like=runs[0].questions, **reading)
    questions = at_most(given, limit, options.seed)
    unseen = _unseen(questions, runs)
    digests = [folder_digest(student.folder) for student in runs]
    settings = options.model_dump() | {"teacher": teacher, "dtype": dtype}

    with RunFolder(out, COMMAND, settings, inputs=[unseen, digests]) as run:
        from unprior.distill.evaluation.evaluator import Evaluator

        loaded = None if isinstance(model, str) else model
        evaluator = Evaluator(unseen, run.path, options, device, dtype, stages, loaded)
        if not (checked or (run.path / MANIFEST).exists()):
            evaluator.check(runs)
        run.begin()
        shared = evaluator.counterfactual_source(runs)
        counterfactuals = evaluator.rationales(shared)
        evaluated = []
        for student, digest in zip(runs, digests, strict=True):
            alike = shared and student.teacher_config.changed(counterfactual=True) == shared
            factuals = (
                counterfactuals if alike else evaluator.factual_rationales(student.teacher_config)
            )
            outcomes = evaluator.outcomes(student, digest, factuals, counterfactuals)
            evaluated.append(StudentOutcomes.of(student, outcomes))
        known = settings | {"left_out": len(questions) - len(unseen), **(facts or {})}
        return finish(run, evaluated, known)


def _unseen(questions: Sequence[Question], runs: Sequence[StudentRun]) -> list[Question]:
    seen = {each.gist for student in runs for each in student.questions}
    seen = seen.union(*(shown_gists(student.teacher_config.demonstrations) for student in runs))
    unseen = []
    for key, each in checked_tasks(questions, Teaching()).items():
        if each.gist not in seen:
            seen.add(each.gist)
            unseen.append(replace(each, id=key))
    if not unseen:
        raise UsageError(
            "every question was in a student's training or demonstrations: give other --questions"
        )
    return unseen

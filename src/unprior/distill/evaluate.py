"""The third stage: how accurate students are, and how far their answers follow their rationales."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unprior.distill.comparison import COMMAND, StudentComparison, StudentOutcomes, finish
from unprior.distill.evaluation.student_run import StudentRun, read_student_run
from unprior.distill.questions import Question
from unprior.distill.rationalize import checked_tasks
from unprior.distill.settings import Evaluating, Teaching
from unprior.distill.stages import Stages, silent
from unprior.distill.teacher.prompts import shown_gists
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, Record, RunFolder, folder_digest


def evaluate(
    students: Sequence[str | Path],
    questions: Sequence[Question],
    out: str | Path,
    options: Evaluating | None = None,
    *,
    teacher: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    stages: Stages = silent,
    facts: Record | None = None,
    checked: bool = False,
) -> StudentComparison:
    """Evaluate into the run folder `out`, resuming whatever it already holds.

    Each student is the folder of a training run. Its teacher, unless `teacher` names another,
    writes the rationales for `questions`. `facts` go into the summary and the report.
    `checked` says that the models are already known to take these questions.
    """
    options = options or Evaluating()
    runs = [read_student_run(path, teacher) for path in students]
    if not runs or len({student.folder.resolve() for student in runs}) < len(runs):
        raise UsageError("name at least one student, and each only once")
    unseen = _unseen(questions, runs)
    digests = [folder_digest(student.folder) for student in runs]
    settings = options.model_dump() | {"teacher": teacher, "dtype": dtype}

    with RunFolder(out, COMMAND, settings, inputs=[unseen, digests]) as run:
        from unprior.distill.evaluation.evaluator import Evaluator

        evaluator = Evaluator(unseen, run.path, options, device, dtype, stages)
        if not (checked or (run.path / MANIFEST).exists()):
            evaluator.check(runs)
        run.begin()
        # One set of counterfactual rationales for all, so that the students compare.
        shared = next(
            (student.teacher_config for student in runs if student.teacher_config.teacher), None
        )
        if shared:
            shared = shared.changed(source="cd-wrong", counterfactual=True)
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

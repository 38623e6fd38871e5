"""The third stage: how accurate students are, and how far their answers follow their rationales."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unprior.distill.comparison import COMMAND, Comparison, Examined, finish
from unprior.distill.prompts import shown_gists
from unprior.distill.pupils import Pupil, read_pupil
from unprior.distill.questions import Question
from unprior.distill.rationalize import checked_tasks
from unprior.distill.settings import Evaluating, Teaching
from unprior.distill.stages import Stages, silent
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
) -> Comparison:
    """Evaluate into the run folder `out`, resuming whatever it already holds.

    Each student is the folder of a training run. Its teacher, unless `teacher` names another,
    writes the rationales for `questions`. `facts` go into the summary and the report.
    `checked` says that the models are already known to take these questions.
    """
    options = options or Evaluating()
    pupils = [read_pupil(path, teacher) for path in students]
    if not pupils or len({pupil.folder.resolve() for pupil in pupils}) < len(pupils):
        raise UsageError("name at least one student, and each only once")
    unseen = _unseen(questions, pupils)
    digests = [folder_digest(pupil.folder) for pupil in pupils]
    settings = options.model_dump() | {"teacher": teacher, "dtype": dtype}

    with RunFolder(out, COMMAND, settings, inputs=[unseen, digests]) as run:
        from unprior.distill.exam import Exam

        exam = Exam(unseen, run.path, options, device, dtype, stages)
        if not (checked or (run.path / MANIFEST).exists()):
            exam.check(pupils)
        run.begin()
        # One set of counterfactual rationales for all, so that the students compare.
        shared = next((pupil.recipe for pupil in pupils if pupil.recipe.teacher), None)
        if shared:
            shared = shared.changed(source="cd-wrong", counterfactual=True)
        counterfactuals = exam.rationales(shared)
        examined = []
        for pupil, digest in zip(pupils, digests, strict=True):
            alike = shared and pupil.recipe.changed(counterfactual=True) == shared
            factuals = counterfactuals if alike else exam.factual_rationales(pupil.recipe)
            outcomes = exam.outcomes(pupil, digest, factuals, counterfactuals)
            examined.append(Examined.of(pupil, outcomes))
        known = settings | {"left_out": len(questions) - len(unseen), **(facts or {})}
        return finish(run, examined, known)


def _unseen(questions: Sequence[Question], pupils: Sequence[Pupil]) -> list[Question]:
    seen = {each.gist for pupil in pupils for each in pupil.questions}
    seen = seen.union(*(shown_gists(pupil.recipe.demonstrations) for pupil in pupils))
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

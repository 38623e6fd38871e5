"""The second stage: from rationales to a student."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unprior.distill.arguments import RunSource, checkpoint_name, stage_options
from unprior.distill.questions import Question
from unprior.distill.settings import DEFAULT_STUDENT, Reading, Training
from unprior.distill.student_folder import STUDENT, write_student
from unprior.distill.teacher.report import HUMAN_SOURCE, WEAK_TEACHER
from unprior.distill.training.dataset import Example, TrainingSet, read_training_set, without_flaws
from unprior.distill.training.report import training_report
from unprior.errors import UsageError
from unprior.importing import make_callable
from unprior.options import split_keywords
from unprior.runs.folder import (
    SUMMARY,
    Out,
    Progress,
    RunFolder,
    checked_out,
    default_folder,
    read_summary,
)
from unprior.runs.result import StudyResult
from unprior.runs.storage import PARTIAL_SUFFIX
from unprior.runs.tables import TableSource
from unprior.studies import ModelSource, no_weight_bars, study

COMMAND = "distill train"
QUESTIONS = "questions.json"

make_callable(__name__, f"{__name__}:train")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainedStudent(StudyResult):
    """The result of `train`. Its table has the training and validation loss by step."""

    student: Path
    """The student's folder."""


@study(Training, Reading)
@no_weight_bars()
def train(
    rationales: TableSource | RunSource | TrainingSet,
    out: Out = None,
    student: ModelSource = DEFAULT_STUDENT,
    options: Training | None = None,
    *,
    device: str | None = None,
    progress: Progress | None = None,
    save_to: Path | None = None,
    **keywords: Any,
) -> TrainedStudent:
    """Fine-tune `student` on rationales, and save it in `out/student`.

    `rationales` is a table, or the result or folder of `rationalize`. The keywords are the fields
    of `Training` and `Reading`. A run in `out` resumes from its last checkpoint. With no `out`,
    the folder is one under `./runs`, as for the command, so that no student is lost.
    Under torchrun, every process gets the result.
    """
    training, reading = split_keywords(keywords, Training, Reading)
    options = stage_options(Training, options, training, out)
    given, student = read_training_set(rationales, Reading(**reading)), checkpoint_name(student)
    origin = given.origin and {k: v for k, v in given.origin.items() if k != "teacher_identity"}
    inputs = {"lessons": given.examples, "origin": origin}  # as run folders have hashed them
    out = checked_out(out) or default_folder("student", inputs, student, options)
    examples, left_out = _usable(given, options)
    options = _settled(options, given.examples)
    save_to = checked_out(save_to) or out / STUDENT
    settings = options.model_dump() | {"student": student}
    settings["processes"] = int(os.environ.get("WORLD_SIZE", 1))  # they multiply the batch

    from unprior.distill.training.checkpoints import flush, saving, wait_for_processes
    from unprior.distill.training.job import CHECKPOINTS, TrainingJob

    def is_finished() -> bool:
        return (out / SUMMARY).exists() and save_to.exists()

    if int(os.environ.get("RANK", 0)):  # under torchrun, the first process alone holds the folder
        if not is_finished():
            TrainingJob(examples, student, options, device).fit(out, None)
            wait_for_processes()
        return _result(out, save_to)

    with RunFolder(out, COMMAND, settings, inputs) as run:
        if not is_finished():
            job = TrainingJob(examples, student, options, device)
            run.begin(job.trainable.model, job.items[0])
            facts = job.fit(run.path, progress)
            network, tokenizer = job.trainable.network, job.trainable.tokenizer
            with saving(save_to.with_name(save_to.name + PARTIAL_SUFFIX)):
                write_student(network, tokenizer, job.config, save_to)
                flush(save_to)
            summary = {"origin": given.origin, "settings": settings, "left_out": left_out, **facts}
            summary["base"] = run.manifest["model"]
            run.write_json(QUESTIONS, [Question.of(vars(each)) for each in given.examples])
            run.finish(summary, training_report(summary).html())
            wait_for_processes()
        shutil.rmtree(run.path / CHECKPOINTS, ignore_errors=True)
        return _result(out, save_to)


def _result(out: Path, student: Path) -> TrainedStudent:
    summary = read_summary(out, COMMAND)
    losses = {name: dict(summary[name]) for name in ("loss", "validation_loss")}
    rows = [
        {"step": step} | {name: by_step.get(step, math.nan) for name, by_step in losses.items()}
        for step in sorted(set().union(*losses.values()))
    ]
    report = training_report(summary)
    return TrainedStudent(summary=summary, report=report, records=rows, out=out, student=student)


def _usable(given: TrainingSet, options: Training) -> tuple[list[Example], dict[str, int]]:
    """Return the examples to train on, and how many rationales of each kind were left out."""
    if options.labels_only:
        return [replace(each, factual=(), counterfactual=()) for each in given.examples], {}
    examples, left_out = without_flaws(given.examples, options.leave_out)
    if not any(each.factual for each in examples):
        raise UsageError(
            f"the teacher wrote no sound rationale. {WEAK_TEACHER} {HUMAN_SOURCE}"
            if given.origin
            else "the table has no rationales that are sound: add a column rationale, or run "
            "`distill rationalize` and name its folder"
        )
    # With neither a factual rationale nor its label, a question would teach only a wrong answer.
    return [each for each in examples if each.factual or options.label_loss], left_out


def _settled(options: Training, examples: Sequence[Example]) -> Training:
    """Decide whether the counterfactual loss is used, where the caller left that open."""
    present = any(each.counterfactual for each in examples)
    if options.counterfactual_loss and not present:
        raise UsageError(
            "the counterfactual loss needs counterfactual rationales: "
            "write them with `distill rationalize`, or drop --counterfactual-loss"
        )
    wanted = present and options.counterfactual_loss is not False and not options.labels_only
    return options.model_copy(update={"counterfactual_loss": wanted})

"""The second stage: from rationales to a student."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from unprior.distill.questions import Question
from unprior.distill.settings import DEFAULT_STUDENT, Training
from unprior.distill.student_folder import STUDENT, write_student
from unprior.distill.training.dataset import Example, TrainingSet, read_training_set, without_flaws
from unprior.distill.training.report import training_report
from unprior.errors import UsageError
from unprior.runs.folder import SUMMARY, Progress, Record, RunFolder, read_summary
from unprior.runs.report import Report
from unprior.runs.writing import PARTIAL_SUFFIX

COMMAND = "distill train"
QUESTIONS = "questions.json"


@dataclass(frozen=True)
class TrainedStudent:
    student: Path
    summary: Record
    report: Report


def train(
    rationales: str | Path | TrainingSet,
    out: str | Path,
    student: str = DEFAULT_STUDENT,
    options: Training | None = None,
    *,
    device: str | None = None,
    progress: Progress | None = None,
    save_to: Path | None = None,
) -> TrainedStudent:
    """Train into the run folder `out`, resuming from its last checkpoint.

    `rationales` is a folder that `rationalize` wrote, or a table. The student is `out/student`.
    Under torchrun, every process but the first exits once the training is done.
    """
    given = rationales if isinstance(rationales, TrainingSet) else read_training_set(rationales)
    options = _settled(options or Training(), given.examples)
    examples, left_out = without_flaws(given.examples, options.leave_out)
    if not examples:
        raise UsageError("every rationale is empty or left out: there is nothing to train on")
    save_to = save_to or Path(out) / STUDENT
    settings = options.model_dump() | {"student": student}
    settings["processes"] = int(os.environ.get("WORLD_SIZE", 1))  # they multiply the batch

    from unprior.distill.training.checkpoints import flush, saving
    from unprior.distill.training.job import CHECKPOINTS, TrainingJob

    def is_finished() -> bool:
        return (Path(out) / SUMMARY).exists() and save_to.exists()

    if int(os.environ.get("RANK", 0)):  # under torchrun, the first process alone holds the folder
        if not is_finished():
            TrainingJob(examples, student, options, device).fit(Path(out), None)
        raise SystemExit(0)

    inputs = {"lessons": given.examples, "origin": given.origin}  # as run folders have hashed them
    with RunFolder(out, COMMAND, settings, inputs=inputs) as run:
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
        shutil.rmtree(run.path / CHECKPOINTS, ignore_errors=True)
        summary = read_summary(run.path, COMMAND)
    return TrainedStudent(save_to, summary, training_report(summary))


def _settled(options: Training, examples: Sequence[Example]) -> Training:
    present = any(each.counterfactual for each in examples)
    if options.counterfactual_loss and not present:
        raise UsageError(
            "the counterfactual loss needs counterfactual rationales: "
            "write them with `distill rationalize`, or drop --counterfactual-loss"
        )
    wanted = present and options.counterfactual_loss is not False
    return options.model_copy(update={"counterfactual_loss": wanted})

"""The commands for the stages of distillation, and `run`, which does them all."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from pydantic import PositiveInt

from unprior.cli.common import (
    Hardware,
    Json,
    ModelOptions,
    OutFlag,
    Ray,
    note,
    progress,
    quiet_models,
)
from unprior.cli.process import reuse_memory
from unprior.distill.settings import DEFAULT_STUDENT, Evaluating, Reading, Teaching, Training
from unprior.distributed.settings import Scaling
from unprior.engine.settings import DEFAULT_MODEL

if TYPE_CHECKING:
    from unprior.distill.pipeline import Distillation
    from unprior.distill.questions import Question
    from unprior.distill.train import TrainedStudent


QuestionsName = Annotated[
    str, Parameter(help="A table, a hub id such as tau/commonsense_qa@train, or `example`.")
]
QuestionLimit = Annotated[
    PositiveInt | None, Parameter(help="Use only this many questions, drawn at random.")
]
StudentName = Annotated[
    str, Parameter(help="The model to fine-tune: a Hugging Face id or a folder.")
]
READING = Parameter(name="*", group="Questions", show_default=False)
TEACHING = Parameter(name="*", group="Teacher")
TRAINING = Parameter(name="*", group="Training")
EVALUATING = Parameter(name="*", group="Evaluation")
Unseeded = Annotated[int, Parameter(parse=False)]


# `run` has one --seed for all of its stages.
class RunTraining(Training):
    seed: Unseeded = 0


class RunEvaluating(Evaluating):
    seed: Unseeded = 0


def run(
    questions: QuestionsName,
    /,
    *,
    evaluation: str | None = None,
    teacher: Annotated[str, Parameter(alias=("--model", "-m"))] = DEFAULT_MODEL,
    student: StudentName = DEFAULT_STUDENT,
    limit: QuestionLimit = None,
    evaluation_limit: QuestionLimit = None,
    out: OutFlag = None,
    json: Json = False,
    reading: Annotated[Reading, READING] = Reading(),
    teaching: Annotated[Teaching, TEACHING] = Teaching(),
    training: Annotated[RunTraining, TRAINING] = RunTraining(),
    evaluating: Annotated[RunEvaluating, EVALUATING] = RunEvaluating(),
    hardware: Hardware = Hardware(),
) -> None:
    """Write rationales, train a student on them, and evaluate it.

    Parameters
    ----------
    evaluation
        Questions to evaluate on. By default, a fifth of the questions is held out.
    teacher
        The model that writes the rationales.
    """
    from unprior.distill import pipeline

    quiet_models()
    reuse_memory()
    with progress("Starting") as bar:
        result = pipeline.run(
            questions,
            out,
            evaluation,
            teacher=teacher,
            student=student,
            teaching=teaching,
            training=training.model_copy(update={"seed": teaching.seed}),
            evaluating=evaluating.model_copy(update={"seed": teaching.seed}),
            limit=limit,
            evaluation_limit=evaluation_limit,
            device=hardware.device,
            dtype=hardware.dtype,
            stages=bar.stage,
            **reading.model_dump(),
        )
    _show_student(result, json)


def rationalize(
    questions: QuestionsName,
    /,
    *,
    limit: QuestionLimit = None,
    out: OutFlag = None,
    json: Json = False,
    reading: Annotated[Reading, READING] = Reading(),
    teaching: Annotated[Teaching, TEACHING] = Teaching(),
    model: ModelOptions = ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Have a teacher (-m) write a rationale for each right answer, and for a wrong one."""
    from unprior.cli.results import show
    from unprior.distill import rationalize as stage
    from unprior.runs.folder import default_folder

    given = _read(questions, reading, limit, teaching.seed)
    out = out or default_folder(
        "rationales", given, model.model, model.dtype, teaching.model_dump()
    )
    with progress("Writing rationales") as bar, model.loader(scaling) as load:
        result = stage.rationalize(
            load, given, out, teaching, progress=bar, encoding=reading.encoding
        )
    show(result.report, result.summary, json, out)


def train(
    rationales: Path,
    /,
    *,
    student: Annotated[StudentName, Parameter(alias=("--model", "-m"))] = DEFAULT_STUDENT,
    device: str | None = None,
    out: OutFlag = None,
    json: Json = False,
    reading: Annotated[Reading, READING] = Reading(),
    training: Annotated[Training, TRAINING] = Training(),
) -> None:
    """Train a student on rationales.

    Parameters
    ----------
    rationales
        A folder that `distill rationalize` wrote, or a table of questions with rationales.
    device
        cpu, cuda or mps. By default, the fastest one present.
    """
    from unprior.distill import train as stage

    quiet_models()
    reuse_memory()
    with progress("Training") as bar:
        result = stage.train(
            rationales, out, student, training, device=device, progress=bar, **reading.model_dump()
        )
    if not int(os.environ.get("RANK", 0)):  # under torchrun, the first process speaks for all
        _show_student(result, json)


def evaluate(
    *students: Annotated[Path, Parameter(name="STUDENT")],
    questions: QuestionsName,
    teacher: str | None = None,
    limit: QuestionLimit = None,
    out: OutFlag = None,
    json: Json = False,
    reading: Annotated[Reading, READING] = Reading(),
    evaluating: Annotated[Evaluating, EVALUATING] = Evaluating(),
    hardware: Hardware = Hardware(),
) -> None:
    """Measure and compare the accuracy and faithfulness of students.

    Parameters
    ----------
    students
        Folders that `distill train` or `distill run` wrote.
    teacher
        The model that writes rationales for these questions. By default, each student's own.
    """
    from unprior.cli.results import show
    from unprior.distill import evaluate as stage
    from unprior.runs.folder import default_folder

    given = _read(questions, reading, limit, evaluating.seed)
    out = out or default_folder("evaluation", *students, given, teacher, hardware.dtype, evaluating)
    quiet_models()
    reuse_memory()
    with progress("Starting") as bar:
        result = stage.evaluate(
            students,
            given,
            out,
            evaluating,
            teacher=teacher,
            device=hardware.device,
            dtype=hardware.dtype,
            stages=bar.stage,
        )
    show(result.report, result.summary, json, out)


def compare(
    *folders: Annotated[Path, Parameter(name="DIR")], out: OutFlag = None, json: Json = False
) -> None:
    """Put finished evaluations into one report.

    Parameters
    ----------
    folders
        Folders that `distill evaluate` or `distill run` wrote.
    """
    from unprior.cli.results import show
    from unprior.distill import comparison
    from unprior.runs.folder import default_folder

    out = out or default_folder("comparison", *folders)
    result = comparison.compare(folders, out)
    show(result.report, result.summary, json, out)


def _show_student(result: "Distillation | TrainedStudent", json: bool) -> None:
    from unprior.cli.results import show

    show(result.report, result.summary, json, result.student.parent)
    note(f"Student: {result.student}")


def _read(name: str, reading: Reading, limit: int | None, seed: int) -> list["Question"]:
    from unprior.distill.questions import at_most
    from unprior.distill.reading import read_questions

    return at_most(read_questions(name, reading), limit, seed)

"""The commands for the stages of distillation, and `run`, which does them all."""

import os
from collections.abc import Sequence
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
from unprior.client.settings import EndpointOptions
from unprior.distill.settings import (
    DEFAULT_STUDENT,
    Evaluating,
    Reading,
    Recipe,
    Teaching,
    Training,
)
from unprior.distributed.settings import Scaling
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.client.endpoint import Endpoint
    from unprior.distill.pipeline import Distillation
    from unprior.distill.questions import Question
    from unprior.distill.train import TrainedStudent


QuestionsName = Annotated[
    str, Parameter(help="A table, a hub id such as tau/commonsense_qa@train, or `tickets`.")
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
SharedRecipe = Annotated[Recipe, Parameter(parse=False)]


# `run` has one --seed and one --recipe for all of its stages.
class RunTraining(Training):
    seed: Unseeded = 0
    recipe: SharedRecipe = "standard"


class RunEvaluating(Evaluating):
    seed: Unseeded = 0
    recipe: SharedRecipe = "standard"


@Parameter(name="*", group="Served teacher")
class TeacherServer(EndpointOptions):
    endpoint: str | None = None
    """The URL of an OpenAI-compatible server whose model is to teach. It cannot contrast."""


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
    server: TeacherServer = TeacherServer(),
    hardware: Hardware = Hardware(),
) -> None:
    """Write rationales, train a student on them, and evaluate it.

    Parameters
    ----------
    evaluation
        Questions to evaluate on. By default, a fifth of the questions is held out.
    teacher
        The model that writes the rationales. It may be a server's URL, or a name at --endpoint.
    """
    from unprior.distill import pipeline

    quiet_models()
    reuse_memory()
    with progress("Starting") as bar:
        result = pipeline.run(
            questions,
            out,
            evaluation,
            teacher=_served(teacher, server) or teacher,
            student=student,
            teaching=teaching,
            training=training.model_copy(update={"seed": teaching.seed}),
            evaluating=evaluating.model_copy(update={"seed": teaching.seed}),
            limit=limit,
            evaluation_limit=evaluation_limit,
            device=hardware.device,
            dtype=hardware.dtype,
            stages=bar.stage,
            **({"recipe": teaching.recipe} if "recipe" in teaching.model_fields_set else {}),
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
    server: TeacherServer = TeacherServer(),
    scaling: Ray = Scaling(),
) -> None:
    """Have a teacher (-m) write a rationale for each right answer, and for a wrong one."""
    from unprior.cli.results import show
    from unprior.distill import rationalize as stage
    from unprior.runs.folder import default_folder

    given = _read(questions, reading, limit, teaching.seed)
    if (served := _served(model.model, server)) and scaling.ray:
        raise UsageError("--ray loads the teacher on workers: drop it, or the server's URL")
    name = served.name if served else model.model
    out = out or default_folder("rationales", given, name, model.dtype, teaching.model_dump())
    with progress("Writing rationales") as bar, model.loader(scaling) as load:
        result = stage.rationalize(
            served or load, given, out, teaching, progress=bar, encoding=reading.encoding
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
    server: TeacherServer = TeacherServer(),
    hardware: Hardware = Hardware(),
) -> None:
    """Measure and compare students, and say whether to ship them.

    Parameters
    ----------
    students
        Folders that `distill train` or `distill run` wrote.
    teacher
        The model that writes rationales for these questions. By default, each student's own.
    """
    from unprior.cli.results import show
    from unprior.distill import evaluate as stage
    from unprior.distill.evaluation.student_run import read_student_run
    from unprior.runs.folder import default_folder

    taught = read_student_run(students[0]).questions if students else []
    given = _read(questions, reading, limit, evaluating.seed, taught)
    if served := _served(teacher, server):
        teacher = served.name
    out = out or default_folder("evaluation", *students, given, teacher, hardware.dtype, evaluating)
    quiet_models()
    reuse_memory()
    with progress("Starting") as bar:
        result = stage.evaluate(
            students,
            given,
            out,
            evaluating,
            teacher=served or teacher,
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


def _served(teacher: str | None, server: TeacherServer) -> "Endpoint | None":
    """Return the served teacher that --endpoint, or a URL in place of a name, stands for."""
    from unprior.client.connection import Connection
    from unprior.client.endpoint import find_endpoint

    is_url = "://" in (teacher or "")
    if not (url := server.endpoint or (is_url and teacher)):
        return None
    connection = Connection(url, **server.model_dump(exclude={"endpoint"}))
    return find_endpoint(connection, None if is_url or teacher == DEFAULT_MODEL else teacher)


def _read(
    name: str, reading: Reading, limit: int | None, seed: int, like: Sequence["Question"] = ()
) -> list["Question"]:
    from unprior.distill.questions import at_most
    from unprior.distill.reading import read_questions

    return at_most(read_questions(name, reading, like=like), limit, seed)

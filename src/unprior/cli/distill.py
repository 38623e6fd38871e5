"""`unprior distill`: train a small model whose answers follow its own reasoning."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter
from pydantic import PositiveInt

from unprior.cli.common import Hardware, Json, ModelOptions, Out, Ray, note, progress, quiet_models
from unprior.distill.settings import DEFAULT_STUDENT, Evaluating, Reading, Teaching, Training
from unprior.distributed.settings import Scaling
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.distill.questions import Question

app = App(name="distill", help="Distil a small model whose answers follow its own reasoning.")

Questions = Annotated[
    str, Parameter(help="A table, a hub id such as tau/commonsense_qa@train, or `example`.")
]
Limit = Annotated[PositiveInt | None, Parameter(help="Use this many questions, drawn by the seed.")]
Student = Annotated[str, Parameter(help="The model to fine-tune: a Hugging Face id or a folder.")]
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


@app.command(sort_key=0)
def run(
    questions: Questions,
    /,
    *,
    evaluation: str | None = None,
    teacher: Annotated[str, Parameter(alias=("--model", "-m"))] = DEFAULT_MODEL,
    student: Student = DEFAULT_STUDENT,
    limit: Limit = None,
    evaluation_limit: Limit = None,
    out: Out = None,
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
    from unprior.cli.results import show
    from unprior.distill import pipeline
    from unprior.distill.card import STUDENT
    from unprior.distill.prompts import read_demonstrations
    from unprior.runs.folder import default_folder

    if evaluation_limit and not evaluation:
        raise UsageError(
            "--evaluation-limit draws from --evaluation: give that too, or use --limit"
        )
    given = read(questions, reading, limit, teaching.seed)
    held = read(evaluation, reading, evaluation_limit, teaching.seed) if evaluation else None
    shown = read_demonstrations(teaching.demonstrations, reading.encoding)
    choices = teacher, student, hardware.dtype, teaching.model_dump(), training, evaluating
    out = out or default_folder("distill", given, held, *choices)
    quiet_models()
    with progress("Starting") as bar:
        result = pipeline.run(
            given,
            out,
            held,
            teacher=teacher,
            student=student,
            teaching=teaching,
            training=training.model_copy(update={"seed": teaching.seed}),
            evaluating=evaluating.model_copy(update={"seed": teaching.seed}),
            demonstrations=shown,
            device=hardware.device,
            dtype=hardware.dtype,
            stages=bar.stage,
        )
    show(result.report, result.summary, json, out)
    note(f"Student: {out / STUDENT}")


@app.command(sort_key=1)
def rationalize(
    questions: Questions,
    /,
    *,
    limit: Limit = None,
    out: Out = None,
    json: Json = False,
    reading: Annotated[Reading, READING] = Reading(),
    teaching: Annotated[Teaching, TEACHING] = Teaching(),
    model: ModelOptions = ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Have a teacher (-m) explain each right answer, and a wrong one."""
    from unprior.cli.results import show
    from unprior.distill import rationalize as stage
    from unprior.distill.prompts import read_demonstrations
    from unprior.runs.folder import default_folder

    given = read(questions, reading, limit, teaching.seed)
    out = out or default_folder(
        "rationales", given, model.model, model.dtype, teaching.model_dump()
    )
    shown = read_demonstrations(teaching.demonstrations, reading.encoding)
    with progress("Writing rationales") as bar, model.loader(scaling) as load:
        result = stage.rationalize(load, given, out, teaching, demonstrations=shown, progress=bar)
    show(result.report, result.summary, json, out)


@app.command(sort_key=2)
def train(
    rationales: Path,
    /,
    *,
    student: Annotated[Student, Parameter(alias=("--model", "-m"))] = DEFAULT_STUDENT,
    device: str | None = None,
    out: Out = None,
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
    from unprior.cli.results import show
    from unprior.distill import train as stage
    from unprior.distill.lessons import read_lessons
    from unprior.runs.folder import default_folder

    lessons = read_lessons(rationales, reading)
    out = out or default_folder("student", lessons, student, training)
    quiet_models()
    with progress("Training") as bar:
        result = stage.train(lessons, out, student, training, device=device, progress=bar)
    show(result.report, result.summary, json, out)
    note(f"Student: {result.student}")


@app.command(sort_key=3)
def evaluate(
    *students: Annotated[Path, Parameter(name="STUDENT")],
    questions: Questions,
    teacher: str | None = None,
    limit: Limit = None,
    out: Out = None,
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
        Writes the rationales for these questions. By default, each student's own.
    """
    from unprior.cli.results import show
    from unprior.distill import evaluate as stage
    from unprior.runs.folder import default_folder

    given = read(questions, reading, limit, evaluating.seed)
    out = out or default_folder("evaluation", *students, given, teacher, hardware.dtype, evaluating)
    quiet_models()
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


@app.command(sort_key=5)
def compare(
    *folders: Annotated[Path, Parameter(name="DIR")], out: Out = None, json: Json = False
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


def read(name: str, reading: Reading, limit: int | None, seed: int) -> list["Question"]:
    from unprior.distill.questions import at_most
    from unprior.distill.reading import read_questions

    return at_most(read_questions(name, reading), limit, seed)

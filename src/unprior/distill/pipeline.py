"""All three stages in one run folder: rationales, a student, and its evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from unprior.client.sampling import ChatModelSource
from unprior.distill.arguments import (
    checked_teacher,
    checkpoint_name,
    name_of,
    silent,
    stage_options,
)
from unprior.distill.comparison import StudentComparison
from unprior.distill.evaluate import evaluate
from unprior.distill.questions import Question, at_most, split
from unprior.distill.rationalize import checked_tasks, rationalize
from unprior.distill.reading import read_questions
from unprior.distill.settings import DEFAULT_STUDENT, Evaluating, Reading, Teaching, Training
from unprior.distill.student_folder import STUDENT
from unprior.distill.teacher.prompts import read_demonstrations, shown_gists
from unprior.distill.train import train
from unprior.engine.settings import DEFAULT_MODEL, Dtype
from unprior.errors import UsageError
from unprior.options import split_keywords
from unprior.runs.folder import MANIFEST, Out, RunFolder, Stages, checked_out, default_folder
from unprior.runs.manifest import describe_model
from unprior.runs.tables import TableSource
from unprior.studies import ModelSource, dtype_name, no_weight_bars, study

COMMAND = "distill run"
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 1000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Distillation(StudentComparison):
    """The result of `run`: the student's evaluation, and where the student is."""

    student: Path
    """The student's folder."""


@study(Teaching, Training, Evaluating, Reading)
@no_weight_bars()
def run(
    questions: TableSource,
    out: Out = None,
    evaluation: TableSource | None = None,
    *,
    teacher: ChatModelSource = DEFAULT_MODEL,
    student: ModelSource = DEFAULT_STUDENT,
    teaching: Teaching | None = None,
    training: Training | None = None,
    evaluating: Evaluating | None = None,
    demonstrations: TableSource | None = None,
    limit: int | None = None,
    evaluation_limit: int | None = None,
    device: str | None = None,
    dtype: Dtype | None = None,
    stages: Stages = silent,
    **keywords: Any,
) -> Distillation:
    """Write rationales, train a student on them, and evaluate it.

    `questions`, `evaluation` and `demonstrations` are as for `read_questions`. With no
    `evaluation`, a fifth of `questions` is held out. The keywords are the fields of `Teaching`,
    `Training`, `Evaluating` and `Reading`; `seed` and `recipe` go to every stage.

    The student is saved in `out/student`, and a run in `out` is resumed. With no `out`, the folder
    is one under `./runs`, as for the command, so that no student is lost.
    """
    groups = split_keywords(keywords, Teaching, Training, Evaluating, Reading)
    teaching = stage_options(Teaching, teaching, groups[0], out)
    training = stage_options(Training, training, groups[1], out)
    evaluating = stage_options(Evaluating, evaluating, groups[2], out)
    reading, dtype = Reading(**groups[3]), dtype_name(dtype)
    questions = read_questions(questions, reading)
    if evaluation is not None:
        evaluation = read_questions(evaluation, reading, like=questions)
        evaluation = at_most(evaluation, evaluation_limit, teaching.seed)
    elif evaluation_limit is not None:
        raise UsageError(
            "--evaluation-limit draws from --evaluation: give that too, or use --limit"
        )
    questions = at_most(questions, limit, teaching.seed)
    shown = read_demonstrations(
        teaching.demonstrations if demonstrations is None else demonstrations, reading.encoding
    )
    teacher, student = checked_teacher(teacher), checkpoint_name(student)
    out = checked_out(out) or default_folder(
        "distill",
        questions,
        evaluation,
        teacher if isinstance(teacher, str) else describe_model(teacher),
        student,
        dtype,
        teaching.model_dump() | ({} if demonstrations is None else {"demonstrations": shown}),
        # A seed that the stages share counts once, so the command finds the folders that it made.
        *(
            each.model_dump() | {"seed": each.seed - teaching.seed}
            for each in (training, evaluating)
        ),
    )
    taught, held = _divided(questions, evaluation, shown, teaching)
    if training.counterfactual_loss and not teaching.counterfactual:
        raise UsageError(
            "--counterfactual-loss needs the rationales that --no-counterfactual omits"
        )
    settings = {
        "teacher": name_of(teacher),
        "student": student,
        "dtype": dtype,
        **{f"teaching {k}": v for k, v in teaching.model_dump(exclude={"demonstrations"}).items()},
        **{f"training {k}": v for k, v in training.model_dump().items()},
        **{f"evaluating {k}": v for k, v in evaluating.model_dump().items()},
    }

    with RunFolder(out, COMMAND, settings, [taught, held, shown]) as folder:
        from unprior.engine import load_config

        if not (folder.path / MANIFEST).exists():  # no mistake should wait for the teacher's hours
            if isinstance(teacher, str):
                load_config(teacher)
            _check_trainable(student, training, evaluating, taught, held, device)
        folder.begin()
        rationalize(
            teacher,
            taught,
            folder.path / "rationales",
            teaching,
            demonstrations=shown,
            device=device,
            dtype=dtype,
            progress=stages("Writing rationales"),
        )
        train(
            folder.path / "rationales",
            folder.path / "training",
            student,
            training,
            device=device,
            progress=stages("Training the student"),
            save_to=folder.path / STUDENT,
        )
        result = evaluate(
            [folder.path],
            held,
            folder.path / "evaluation",
            evaluating,
            teacher=teacher,
            device=device,
            dtype=dtype,
            stages=stages,
            facts={"kept_from_training": len(questions) - len(taught)} if evaluation else None,
            checked=True,
        )
        folder.finish(result.summary, result.report.html())
    return Distillation(
        summary=result.summary,
        report=result.report,
        records=result.records,
        out=out,
        students=result.students,
        student=out / STUDENT,
    )


def _check_trainable(
    student: str,
    training: Training,
    evaluating: Evaluating,
    taught: Sequence[Question],
    held: Sequence[Question],
    device: str | None,
) -> None:
    from unprior.distill.template import MOST_TOKENS, PromptTemplate
    from unprior.distill.training.finetuning import TrainableModel, check_adapters
    from unprior.distill.training.job import training_template

    check_adapters(training)
    model = cache(lambda name: TrainableModel(name, device).model)
    training_template(model(student), training, taught).check(taught)
    unlimited = training.model_copy(update={"max_length": MOST_TOKENS})
    training_template(model(student), unlimited, taught).check(held)
    if evaluating.simulate:
        PromptTemplate(model(evaluating.simulator)).check([*taught, *held])


def _divided(
    questions: Sequence[Question],
    evaluation: Sequence[Question] | None,
    demonstrations: Sequence[Question],
    teaching: Teaching,
) -> tuple[list[Question], list[Question]]:
    """Return the questions to train on, and those to evaluate on, with none in both."""
    checked_tasks(questions, teaching)
    shown = shown_gists(demonstrations)
    if evaluation is None:
        count = min(round(HELD_OUT_SHARE * len(questions)), MOST_HELD_OUT)
        candidates = [each for each in questions if each.gist not in shown]
        evaluation = split(candidates, count, teaching.seed, "evaluation")[0]
    held = {each.gist for each in evaluation} - shown
    rest = [each for each in questions if each.gist not in held]
    if not held or not rest:
        raise UsageError(
            f"that leaves {len(rest)} questions to train on and {len(held)} to evaluate on: "
            "give more questions, and keep those for evaluation apart from the others"
        )
    return rest, list(evaluation)

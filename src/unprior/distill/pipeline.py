"""All three stages in one run folder: rationales, a student, and its evaluation."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from unprior.distill.comparison import StudentComparison
from unprior.distill.evaluate import evaluate
from unprior.distill.questions import Question, split
from unprior.distill.rationalize import checked_tasks, rationalize
from unprior.distill.settings import DEFAULT_STUDENT, Evaluating, Teaching, Training
from unprior.distill.stages import Stages, silent
from unprior.distill.student_folder import STUDENT
from unprior.distill.teacher.prompts import read_demonstrations, shown_gists
from unprior.distill.train import train
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, RunFolder

COMMAND = "distill run"
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 1000


def run(
    questions: Sequence[Question],
    out: str | Path,
    evaluation: Sequence[Question] | None = None,
    *,
    teacher: str = DEFAULT_MODEL,
    student: str = DEFAULT_STUDENT,
    teaching: Teaching | None = None,
    training: Training | None = None,
    evaluating: Evaluating | None = None,
    demonstrations: Sequence[Question] | None = None,
    device: str | None = None,
    dtype: str | None = None,
    stages: Stages = silent,
) -> StudentComparison:
    """Distil a student into `out/student`, resuming whatever `out` already holds.

    With no `evaluation` questions, a fifth of `questions` is held out, by the teaching's seed.
    """
    teaching, training = teaching or Teaching(), training or Training()
    evaluating = evaluating or Evaluating()
    if demonstrations is None:
        demonstrations = read_demonstrations(teaching.demonstrations)
    taught, held = _divided(questions, evaluation, demonstrations, teaching)
    if training.counterfactual_loss and not teaching.counterfactual:
        raise UsageError(
            "--counterfactual-loss needs the rationales that --no-counterfactual omits"
        )
    settings = {
        "teacher": teacher,
        "student": student,
        "dtype": dtype,
        **{f"teaching {k}": v for k, v in teaching.model_dump(exclude={"demonstrations"}).items()},
        **{f"training {k}": v for k, v in training.model_dump().items()},
        **{f"evaluating {k}": v for k, v in evaluating.model_dump().items()},
    }

    with RunFolder(out, COMMAND, settings, [taught, held, demonstrations]) as folder:
        from unprior.engine import load, load_config

        if not (folder.path / MANIFEST).exists():  # no mistake should wait for the teacher's hours
            load_config(teacher)
            _check_trainable(student, training, evaluating.simulator, taught, held, device)
        folder.begin()
        rationalize(
            partial(load, teacher, device=device, dtype=dtype, pack=True),
            taught,
            folder.path / "rationales",
            teaching,
            demonstrations=demonstrations,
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
    return result


def _check_trainable(
    student: str,
    training: Training,
    simulator: str,
    taught: Sequence[Question],
    held: Sequence[Question],
    device: str | None,
) -> None:
    from unprior.distill.template import PromptTemplate
    from unprior.distill.training.finetuning import TrainableModel, check_adapters

    check_adapters(training)
    model = cache(lambda name: TrainableModel(name, device).model)
    PromptTemplate(model(student), training.max_length, training.tags).check(taught)
    PromptTemplate(model(student), tags=training.tags).check(held)
    PromptTemplate(model(simulator)).check([*taught, *held])


def _divided(
    questions: Sequence[Question],
    evaluation: Sequence[Question] | None,
    demonstrations: Sequence[Question],
    teaching: Teaching,
) -> tuple[list[Question], list[Question]]:
    """The questions to train on, and those to evaluate on, with none in both."""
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

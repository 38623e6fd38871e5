"""All three stages in one run folder: rationales, a student, and its evaluation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from unprior.distill.card import STUDENT
from unprior.distill.comparison import EVALUATION, Comparison
from unprior.distill.evaluate import evaluate
from unprior.distill.prompts import read_demonstrations
from unprior.distill.pupils import TRAINING
from unprior.distill.questions import Question, split
from unprior.distill.rationalize import checked_tasks, rationalize
from unprior.distill.settings import DEFAULT_STUDENT, Evaluating, Teaching, Training
from unprior.distill.stages import Stages, silent
from unprior.distill.train import train
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError
from unprior.runs.folder import RunFolder

COMMAND = "distill run"
RATIONALES = "rationales"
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
) -> Comparison:
    """Distil a student into `out/student`, resuming whatever `out` already holds.

    With no `evaluation` questions, a fifth of `questions` is held out, by the teaching's seed.
    """
    teaching, training = teaching or Teaching(), training or Training()
    evaluating = evaluating or Evaluating()
    if demonstrations is None:
        demonstrations = read_demonstrations(teaching.demonstrations)
    questions, evaluation = _divided(questions, evaluation, demonstrations, teaching)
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

    with RunFolder(out, COMMAND, settings, [questions, evaluation, demonstrations]) as folder:
        from unprior.distill.fitting import check_trainable
        from unprior.engine.loading import load, load_config

        # A misspelled name must not wait for the teacher's hours.
        for name in {student, evaluating.simulator}:
            load_config(name)
        if teaching.source != "human" or teaching.counterfactual:
            load_config(teacher)
        check_trainable(training, device)
        folder.begin()
        rationalize(
            partial(load, teacher, device=device, dtype=dtype),
            questions,
            folder.path / RATIONALES,
            teaching,
            demonstrations=demonstrations,
            progress=stages("Writing rationales"),
        )
        train(
            folder.path / RATIONALES,
            folder.path / TRAINING,
            student,
            training,
            device=device,
            progress=stages("Training the student"),
            save_to=folder.path / STUDENT,
        )
        result = evaluate(
            [folder.path],
            evaluation,
            folder.path / EVALUATION,
            evaluating,
            device=device,
            dtype=dtype,
            stages=stages,
        )
        folder.finish(result.summary, result.report.html())
    return result


def _divided(
    questions: Sequence[Question],
    evaluation: Sequence[Question] | None,
    demonstrations: Sequence[Question],
    teaching: Teaching,
) -> tuple[list[Question], list[Question]]:
    """The questions to train on, and those to evaluate on, with none in both."""
    checked_tasks(questions, teaching)
    shown = {each.key for each in demonstrations}
    if evaluation is None:
        count = min(round(HELD_OUT_SHARE * len(questions)), MOST_HELD_OUT)
        candidates = [each for each in questions if each.key not in shown]
        evaluation = split(candidates, count, teaching.seed, "evaluation")[0]
    held = {each.key for each in evaluation} - shown
    rest = [each for each in questions if each.key not in held]
    if not held or not rest:
        raise UsageError(
            f"that leaves {len(rest)} questions to train on and {len(held)} to evaluate on: "
            "give more questions, and keep those for evaluation apart from the others"
        )
    return rest, list(evaluation)

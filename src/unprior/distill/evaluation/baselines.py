"""What a student is compared with: its base model, untrained and fine-tuned on labels alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from unprior.distill.evaluation.student_run import StudentRun
from unprior.distill.questions import Question
from unprior.distill.student import Student, load_student
from unprior.distill.train import train
from unprior.distill.training.dataset import Example, TrainingSet
from unprior.engine import load
from unprior.runs.folder import Progress, Record, RunFolder, Stages, fingerprint

BATCH_QUESTIONS = 256


def baseline_answers(
    student: StudentRun,
    questions: Sequence[Question],
    parent: Path,
    device: str | None,
    dtype: str | None,
    stages: Stages,
) -> list[Record]:
    """Return both baselines' answer to each question. Students that were trained alike share them.

    The fine-tune has the student's questions and settings, and stays in `parent` as a student.
    """
    taught = [Example(**vars(replace(each, rationale=""))) for each in student.questions]
    options, base = student.baseline_options, student.checkpoint
    name = fingerprint([taught, options, base])[:8]

    @cache
    def labels_only() -> Student:
        folder, progress = parent / f"labels-only-{name}", stages("Training on labels alone")
        trained = train(
            TrainingSet(taught, None), folder, base, options, device=device, progress=progress
        )
        return load_student(trained, device=device, dtype=dtype)

    @cache
    def untrained() -> Student:
        return Student(load(base, device=device, dtype=dtype), labels_only().config)

    with RunFolder(parent / f"baselines-{name}", "distill baselines", {}, questions) as run:
        run.begin()
        tasks = {each.id: each for each in questions}

        def ask(file: str, student: Callable[[], Student], progress: Progress | None) -> list[str]:
            work = partial(_answers, student)
            return [
                row["own"] for row in run.complete(file, tasks, work, BATCH_QUESTIONS, progress)
            ]

        after = ask("labels-only.jsonl", labels_only, None)
        before = ask("untrained.jsonl", untrained, stages("Questioning the untrained model"))
    return [{"labels_only": a, "untrained": b} for a, b in zip(after, before, strict=True)]


def _answers(student: Callable[[], Student], questions: Sequence[Question]) -> list[Record]:
    template = student().template
    prefixes = [template.prefix(each, []) for each in questions]
    return [{"own": own} for own in template.choose(prefixes, [each.answer for each in questions])]

"""The second stage: from rationales to a student."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from unprior.distill.card import LEAST_REPLY_TOKENS, STUDENT, Card, write_student
from unprior.distill.lessons import Lesson, Lessons, read_lessons, without_flaws
from unprior.distill.questions import Question, split
from unprior.distill.settings import DEFAULT_STUDENT, Training
from unprior.distill.training_report import training_report
from unprior.errors import UsageError
from unprior.runs.folder import SUMMARY, Progress, Record, RunFolder, read_summary
from unprior.runs.report import Report

if TYPE_CHECKING:
    from unprior.distill.examples import Item
    from unprior.distill.wording import Wording

COMMAND = "distill train"
QUESTIONS = "questions.json"
CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Trained:
    student: Path
    summary: Record
    report: Report


def train(
    rationales: str | Path | Lessons,
    out: str | Path,
    student: str = DEFAULT_STUDENT,
    options: Training | None = None,
    *,
    device: str | None = None,
    progress: Progress | None = None,
    save_to: Path | None = None,
) -> Trained:
    """Train into the run folder `out`, resuming from its last checkpoint.

    `rationales` is a folder that `rationalize` wrote, or a table. The student is `out/student`.
    """
    given = rationales if isinstance(rationales, Lessons) else read_lessons(rationales)
    options = _settled(options or Training(), given.lessons)
    lessons, left_out = without_flaws(given.lessons, options.leave_out)
    if not lessons:
        raise UsageError("every rationale is empty or left out: there is nothing to train on")
    save_to = save_to or Path(out) / STUDENT
    settings = options.model_dump() | {"student": student}

    with RunFolder(out, COMMAND, settings, inputs=given) as run:
        if not ((run.path / SUMMARY).exists() and save_to.exists()):
            facts = _train(run, lessons, student, options, device, progress, save_to)
            summary = {"origin": given.origin, "settings": settings, "left_out": left_out, **facts}
            run.write_json(QUESTIONS, [Question.of(vars(each)) for each in given.lessons])
            run.finish(summary, training_report(summary).html())
        shutil.rmtree(run.path / CHECKPOINTS, ignore_errors=True)
        summary = read_summary(run.path, COMMAND)
    return Trained(save_to, summary, training_report(summary))


def _settled(options: Training, lessons: Sequence[Lesson]) -> Training:
    present = any(each.counterfactual for each in lessons)
    if options.counterfactual_loss and not present:
        raise UsageError(
            "the counterfactual loss needs counterfactual rationales: "
            "write them with `distill rationalize`, or drop --counterfactual-loss"
        )
    wanted = present and options.counterfactual_loss is not False
    return options.model_copy(update={"counterfactual_loss": wanted})


def _train(
    run: RunFolder,
    lessons: Sequence[Lesson],
    student: str,
    options: Training,
    device: str | None,
    progress: Progress | None,
    save_to: Path,
) -> Record:
    from unprior.distill.examples import shuffled_epochs
    from unprior.distill.fitting import Trainee, check_trainable, is_mixed
    from unprior.distill.wording import Wording

    check_trainable(options, device)
    trainee = Trainee(student, device)
    wording = Wording(trainee.model, options.max_length, options.tags)
    if not options.counterfactual_loss:
        lessons = [replace(each, counterfactual=()) for each in lessons]
    held, rest = split(lessons, int(options.validation * len(lessons)), options.seed, "validation")
    items, validation = items_of(wording, rest or held), items_of(wording, held if rest else [])
    run.begin(trainee.model, items[0])
    log = trainee.fit(
        shuffled_epochs(items, options.epochs, options.seed),
        options,
        run.path / CHECKPOINTS,
        validation=validation,
        epoch_items=len(items),
        progress=progress,
    )
    offered = {each.choices for each in lessons}
    longest = max(len(each.target) for item in items for each in item)
    card = Card(
        options.tags, offered.pop() if len(offered) == 1 else (), max(longest, LEAST_REPLY_TOKENS)
    )
    write_student(trainee.network, trainee.tokenizer, card, save_to)
    return {
        "base": run.manifest["model"],
        "precision": "bfloat16" if is_mixed(options, trainee.model.device) else "float32",
        "training_questions": len(rest or held),
        "validation_questions": len(held) if rest else 0,
        "steps": log[-1]["step"],
        "loss": [[point["step"], point["loss"]] for point in log if "loss" in point],
        "validation_loss": [[p["step"], p["eval_loss"]] for p in log if "eval_loss" in p],
    }


def items_of(wording: "Wording", lessons: Sequence[Lesson]) -> list["Item"]:
    """An item pairs a factual rationale with a counterfactual one, where there are both."""
    from unprior.distill.examples import example
    from unprior.distill.wording import KINDS

    return [
        [
            example(wording, each, text, answer, kind)
            for text, answer, kind in zip(
                pair, (each.answer, each.counterfactual_answer), KINDS, strict=True
            )
            if text
        ]
        for each in lessons
        for pair in zip_longest(each.factual, each.counterfactual)
    ]

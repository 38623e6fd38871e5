"""The first stage: from questions to a run folder of rationales."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from unprior.client.endpoint import Endpoint
from unprior.client.sampling import ChatModelSource
from unprior.distill.arguments import served_or_local, stage_options
from unprior.distill.questions import Question, at_most
from unprior.distill.reading import read_questions
from unprior.distill.settings import Reading, Teaching
from unprior.distill.teacher.checking import Checker, check_counts, human_rows
from unprior.distill.teacher.drafts import DraftPlan
from unprior.distill.teacher.flaws import find_flaws
from unprior.distill.teacher.prompts import FewShotPrompt, are_labelled, read_demonstrations
from unprior.distill.teacher.report import rationales_report
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.importing import make_callable
from unprior.options import split_keywords
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.studies import model_loader, study

COMMAND = "distill rationalize"
RATIONALES = "rationales.jsonl"
FIELDS = {"factual": "rationale", "counterfactual": "counterfactual_rationale"}
BATCH_QUESTIONS = 512  # rows are stored as they come; a batch only bounds the wait for stragglers
COUNTED = ("empty", "duplicated", "restating")

make_callable(__name__, f"{__name__}:rationalize")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Rationales(StudyResult):
    """The result of `rationalize`. Its table has a row for each question, as `train` takes them."""

    @property
    def rows(self) -> list[Record]:
        return cast(list[Record], self.records)


@study(Teaching, Reading)
def rationalize(
    teacher: ChatModelSource,
    questions: TableSource,
    out: Out = None,
    options: Teaching | None = None,
    *,
    demonstrations: TableSource | None = None,
    limit: int | None = None,
    device: str | None = None,
    dtype: Dtype | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Rationales:
    """Have `teacher` write a rationale for each question's answer, and one for a wrong answer.

    `teacher` is a model, a served one or its URL.
    `questions` and `demonstrations` are as for `read_questions`. `limit` draws that many questions.
    The keywords are the fields of `Teaching` and `Reading`. A run in `out` is resumed.
    """
    teacher = served_or_local(teacher)
    load = model_loader(teacher, device=device, dtype=dtype, also=Endpoint)
    teaching, reading = split_keywords(keywords, Teaching, Reading)
    options = stage_options(Teaching, options, teaching, out)
    if isinstance(teacher, Endpoint) and options.source != "human":
        options = options.model_copy(update={"source": "greedy"})
    questions = at_most(read_questions(questions, **reading), limit, options.seed)
    given = options.demonstrations if demonstrations is None else demonstrations
    shown = read_demonstrations(given, reading.get("encoding"))
    tasks, plan = checked_tasks(questions, options), DraftPlan.of(questions, options)
    few_shot = FewShotPrompt(shown, options.task, options.chat and are_labelled(questions))
    settings = options.model_dump(exclude={"demonstrations"})

    with RunFolder(out, COMMAND, settings, inputs=[tasks, {"demonstrations": shown}]) as run:
        from unprior.distill.teacher.generation import rationale_rows, teacher_of

        writer = None
        if plan.needs_teacher:
            model = load()
            writer = teacher_of(model, options, few_shot)
            longest = max(questions, key=lambda each: len(each.question + each.lettered))
            run.begin(model, writer.example(longest))
        if not writer:
            run.begin()
            rows = run.complete(RATIONALES, human_rows(plan, tasks), list, BATCH_QUESTIONS)
        elif options.checks or plan.borrows:
            checked = Checker(writer, plan, run, progress).rows(tasks)
            rows = run.complete(RATIONALES, checked, list, BATCH_QUESTIONS)  # keeps a user's edits
        else:
            work = partial(rationale_rows, writer, plan)
            rows = run.complete(RATIONALES, tasks, work, BATCH_QUESTIONS, progress)
        summary = {
            "teacher": _findable(run.manifest["model"]),
            "teacher_identity": run.manifest["model_identity"],
            "settings": settings,
            "demonstrations": shown,
            "questions": len(rows),
            **{kind: _counts(rows, field) for kind, field in FIELDS.items()},
        }
        # Training hashes this summary, so a key is there only where it says something.
        further = {
            "served": isinstance(teacher, Endpoint),
            "chat": writer and writer.chats,
            "borrowed": plan.borrows,
            "checks": writer and options.checks and check_counts(rows, plan, questions),
        }
        summary |= {name: value for name, value in further.items() if value}
        report = rationales_report(rows, summary, RATIONALES if run.out else None)
        run.finish(summary, report.html())
    return Rationales(summary=summary, report=report, records=rows, out=run.out)


def checked_tasks(questions: Sequence[Question], options: Teaching) -> dict[str, Question]:
    """Return the questions by id, once they are known to suit the teacher."""
    tasks = {each.id or f"row {number}": each for number, each in enumerate(questions, start=1)}
    if not tasks or len(tasks) < len(questions):
        raise UsageError("give at least one question, and no two with the same id")
    if unanswered := [key for key, each in tasks.items() if not each.answer]:
        raise UsageError(f"question {unanswered[0]!r} has no answer for the teacher to support")
    if options.source == "human" and not any(each.rationale for each in questions):
        raise UsageError(
            "the source is human, but the questions have no rationales: "
            "add a column rationale, or give a table of them with --human"
        )
    return tasks


def _findable(teacher: Record | None) -> Record | None:
    """Make the teacher's path absolute. Evaluation may load it from another working directory."""
    if teacher and Path(teacher["name"]).is_dir():
        return teacher | {"name": str(Path(teacher["name"]).resolve())}
    return teacher


def _counts(rows: Sequence[Record], field: str) -> Record | None:
    if rows[0][field] is None:
        return None
    pairs = [
        (row["question"], text) for row in rows for text in (row[field], *row[f"more_{field}s"])
    ]
    flaws = find_flaws(pairs)
    return {
        "rationales": len(pairs),
        "mean_words": sum(len(text.split()) for _, text in pairs) / len(pairs),
        **{flaw: sum(flaw in found for found in flaws) for flaw in COUNTED},
    }

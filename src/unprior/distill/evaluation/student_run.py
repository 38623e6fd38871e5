"""A student's training run, as an evaluation reads it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unprior.distill.arguments import RunSource, stage_folder
from unprior.distill.questions import Question
from unprior.distill.settings import ADDED, FineTuning, Teaching, Training
from unprior.distill.student_folder import find_student
from unprior.distill.teacher.report import teacher_notes
from unprior.distill.train import COMMAND, QUESTIONS
from unprior.errors import UsageError
from unprior.runs.folder import Record, read_summary
from unprior.runs.manifest import identity_changes

if TYPE_CHECKING:
    from unprior.engine import Model

REDRAFTS = (
    "The student rewrites or drops a rationale that strays from the label it gives with none."
)


@dataclass(frozen=True)
class TeacherConfig:
    """The teacher and settings of the training rationales, to write more of the same kind."""

    teacher: str | None
    revision: str | None
    dtype: str | None
    options: Teaching
    demonstrations: tuple[Question, ...] = ()
    identity: Record | None = None

    def load(self, device: str | None) -> "Model":
        from unprior.engine import load

        if self.dtype == "int8":  # which only a CPU runs
            device = "cpu"
        try:
            model = load(str(self.teacher), device=device, dtype=self.dtype)
        except UsageError as error:
            raise UsageError(f"{error}; or say where the teacher is now with --teacher") from None
        changes = identity_changes(self.identity or {}, model.identity)
        if changes or self.revision not in (None, model.revision):
            raise UsageError(
                f"the teacher {self.teacher} has changed since it wrote the training rationales: "
                "name the one to use with --teacher, and another --out"
            )
        return model

    def changed(self, **options: object) -> "TeacherConfig":
        return replace(self, options=self.options.model_copy(update=options))


@dataclass(frozen=True)
class StudentRun:
    """A trained student's folder, and how it was trained."""

    folder: Path
    method: str
    base: str
    parameter_count: int
    teacher_config: TeacherConfig
    questions: list[Question]
    """Those that it was trained on, each with its first rationale."""
    checkpoint: str
    """The name that its base model was loaded from."""
    baseline_options: Training
    """Its own options, for a fine-tune on labels alone."""
    notes: list[str]
    """How its rationales come about."""
    had_no_teacher: bool
    """Whether people wrote its rationales, and its counterfactuals were borrowed from those."""

    @property
    def name(self) -> str:
        return f"{self.method}, {Path(self.base).name}"


def read_student_run(path: RunSource, teacher: str | None = None) -> StudentRun:
    """Read how a student was trained. `teacher` takes the place of the recorded teacher."""
    folder, config = find_student(path)
    run = stage_folder(folder.resolve().parent, "training")
    if not (run / QUESTIONS).exists():
        raise UsageError(
            f"{folder} is apart from its training run, which says what it has seen: "
            "name the folder that `distill train` or `distill run` wrote"
        )
    summary = read_summary(run, COMMAND)
    settings = {"recipe": "0.1"} | ADDED | summary["settings"]
    from_table = {"source": "human", "recipe": settings["recipe"]}
    origin = summary["origin"] or {"settings": from_table, "demonstrations": []}
    # A folder may come from anyone, so it never decides which server gets questions and a key.
    recorded = {} if origin.get("served") or not config.explains else origin.get("teacher") or {}
    teacher_config = TeacherConfig(
        teacher or recorded.get("name"),
        None if teacher else recorded.get("revision"),
        recorded.get("dtype"),
        Teaching(**{"recipe": "0.1"} | origin["settings"] | {"n": 1}),
        tuple(map(Question.of, origin["demonstrations"])),
        None if teacher else origin.get("teacher_identity"),
    )
    parts = {
        teacher_config.options.source if summary["origin"] else "table": True,
        "counterfactual": settings["counterfactual_loss"],
        "labels": settings["label_loss"],
        "tags": config.tags,
    }
    method = " + ".join(part for part, present in parts.items() if present)
    questions = [Question.of(row) for row in json.loads((run / QUESTIONS).read_bytes())]
    kept = (*FineTuning.model_fields, "validation", "quick")
    alike = {name: settings[name] for name in kept}
    alike["accumulate"] *= settings["processes"]
    return StudentRun(
        folder,
        method if config.explains else "labels only",
        summary["base"]["name"],
        summary["base"]["parameter_count"],
        teacher_config,
        questions,
        settings["student"],
        Training(**alike, labels_only=True),
        teacher_notes(origin) * config.explains + [REDRAFTS] * bool(config.redrafts),
        config.explains and bool(origin.get("borrowed")) and not origin["teacher"],
    )


def distinct_names(names: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """Tell equal names apart by adding the end of their folders' paths."""
    counts = Counter(names)
    for depth in range(1, max((len(folder.parts) for folder in folders), default=0) + 2):
        told = [
            name if counts[name] == 1 else f"{name} ({'/'.join(folder.parts[-depth:])})"
            for name, folder in zip(names, folders, strict=True)
        ]
        if len(set(told)) == len(told):
            return told
    raise UsageError("one folder is named twice: name each once")

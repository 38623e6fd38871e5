"""The work of an evaluation: the teacher's rationales, the students' answers, the simulators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from unprior.client.endpoint import Endpoint
from unprior.distill.evaluation.baselines import BATCH_QUESTIONS, baseline_answers
from unprior.distill.evaluation.probing import Probe, own_answers, probe
from unprior.distill.evaluation.simulator import VIEWS, simulate
from unprior.distill.evaluation.student_run import StudentRun, TeacherConfig
from unprior.distill.questions import Question, at_most
from unprior.distill.rationalize import rationalize
from unprior.distill.settings import Evaluating
from unprior.distill.student import Student, load_student
from unprior.distill.teacher.drafts import DraftPlan
from unprior.distill.teacher.flaws import loops
from unprior.distill.template import PromptTemplate
from unprior.distill.training.finetuning import TrainableModel
from unprior.engine import Model
from unprior.runs.folder import Record, RunFolder, Stages, fingerprint

Rows = dict[str, Record]  # by the question's id


@dataclass(frozen=True)
class Evaluator:
    """Evaluates students. Each part of the work has a run folder inside `folder`, so it resumes."""

    questions: list[Question]
    folder: Path
    options: Evaluating
    device: str | None
    dtype: str | None
    stages: Stages
    teacher: Model | Endpoint | None = None
    """A loaded or served teacher, which takes the place of each student's own."""

    @cached_property
    def _forced(self) -> list[Question]:
        """The questions on which other rationales than the student's own are forced."""
        return at_most(self.questions, self.options.forced_questions, self.options.seed)

    def check(self, students: Sequence[StudentRun]) -> None:
        if self.options.simulate:
            simulator = TrainableModel(self.options.simulator, self.device).model
            PromptTemplate(simulator).check(self.questions)
        for student in students:
            self._load(student).template.check(self.questions)

    def counterfactual_source(self, students: Sequence[StudentRun]) -> TeacherConfig | None:
        """Choose where the counterfactuals come from. All get the same, so that they compare."""
        if any(each.rationale for each in self._forced):
            for config in (each.teacher_config for each in students if each.had_no_teacher):
                if DraftPlan.of(self._forced, config.options).borrows:
                    return config
        source = "greedy" if isinstance(self.teacher, Endpoint) else "cd-wrong"
        taught = (each.teacher_config for each in students if each.teacher_config.teacher)
        return next((each.changed(source=source, counterfactual=True) for each in taught), None)

    def rationales(self, teacher_config: TeacherConfig | None) -> Rows:
        if teacher_config is None:
            return {}
        source = teacher_config.options.source
        hashed = {name: each for name, each in vars(teacher_config).items() if name != "identity"}
        written = rationalize(
            self.teacher or partial(teacher_config.load, self.device),
            self._forced,
            self.folder / f"{source}-{fingerprint(hashed)[:8]}",
            teacher_config.options,
            demonstrations=teacher_config.demonstrations,
            progress=self.stages(f"Writing {source} rationales to force on the student"),
        )
        return {row["id"]: row for row in written.rows}

    def factual_rationales(self, teacher_config: TeacherConfig) -> Rows:
        if teacher_config.options.source == "human":
            return {each.id: {"rationale": each.rationale} for each in self._forced}
        if teacher_config.teacher is None:
            return {}
        return self.rationales(teacher_config.changed(counterfactual=False))

    def outcomes(
        self, student: StudentRun, digest: str, factuals: Rows, counterfactuals: Rows
    ) -> list[Record]:
        forced = {each.id for each in self._forced}
        probes = [
            Probe(
                replace(each, rationale=(refined := self._sound(factuals, each, "rationale"))),
                refined,
                self._sound(counterfactuals, each, "counterfactual_rationale"),
                counterfactuals.get(each.id, {}).get("counterfactual_answer") or "",
                perturb=each.id in forced,
            )
            for each in self.questions
        ]
        training = self._drawn(student.questions) if self.options.simulate else []
        answers, on_training = self._answers(student, digest, training, probes)
        rows = [
            {
                "key": each.question.key,
                "question": each.question.question,
                "choices": each.question.choices,
                "answer": each.question.answer,
                **answered,
                "refined_rationale": each.refined,
                "counterfactual_answer": each.counterfactual_answer or None,
                "counterfactual_rationale": each.counterfactual if counterfactuals else None,
            }
            for each, answered in zip(probes, answers, strict=True)
        ]
        if self.options.simulate:
            faithfulness = self._simulate(
                _as_answered(training, on_training),
                _as_answered(self.questions, answers),
                student.name,
            )
            simulatability = self._simulate(
                self._drawn([each for each in student.questions if each.rationale]),
                [each.question for each in probes if each.refined],
                f"the {student.teacher_config.options.source} rationales",
            )
            for row, each in zip(rows, self.questions, strict=True):
                row["faithfulness"] = faithfulness[each.id]
                row["simulatability"] = simulatability.get(each.id)
        if self.options.baselines:
            where = self.folder, self.device, self.dtype, self.stages
            others = baseline_answers(student, self.questions, *where)
            rows = [row | other for row, other in zip(rows, others, strict=True)]
        return [*map(_marked_if_void, rows)] if self._minds_loops else rows

    @property
    def _minds_loops(self) -> bool:
        return self.options.recipe != "0.1"  # whose folders must give the results that they gave

    def _sound(self, rows: Rows, question: Question, field: str) -> str:
        """Return a rationale to force on the student, or nothing if it is missing or loops."""
        text = rows.get(question.id, {}).get(field) or ""
        return "" if self._minds_loops and loops(text) else text

    def _drawn(self, questions: Sequence[Question]) -> list[Question]:
        return at_most(questions, self.options.simulator_questions, self.options.seed)

    def _load(self, student: StudentRun) -> Student:
        return load_student(student.folder, device=self.device, dtype=self.dtype)

    def _answers(
        self, student: StudentRun, digest: str, training: list[Question], asked: list[Probe]
    ) -> tuple[list[Record], list[Record]]:
        """Return the student's rows for the evaluation and for its own training questions."""
        loaded = cache(partial(self._load, student))
        probes = {each.question.id: each for each in asked}
        hashed = {
            key: {name: vars(each)[name] for name in ("question", "refined", "counterfactual")}
            for key, each in probes.items()
        }
        folder = self.folder / f"student-{digest[:8]}"
        with RunFolder(folder, "distill probe", {}, inputs=[hashed, training]) as run:
            run.begin()
            answers = run.complete(
                "answers.jsonl",
                probes,
                lambda batch: probe(loaded(), self.options.seed, batch),
                BATCH_QUESTIONS,
                self.stages(f"Questioning {student.name}"),
            )
            if not training:
                return answers, []
            on_training = run.complete(
                "practice.jsonl",
                {each.id: each for each in training},
                lambda batch: own_answers(loaded(), batch),
                BATCH_QUESTIONS,
                self.stages(f"Collecting the rationales of {student.name}"),
            )
        return answers, on_training

    def _simulate(
        self, training: list[Question], tested: list[Question], subject: str
    ) -> dict[str, Record]:
        if not (training and tested):
            return {}
        progress = self.stages(f"Training a simulator of {subject}")
        rows = simulate(training, tested, self.folder, self.options, self.device, progress)
        return {row["id"]: {view: row[view] for view in VIEWS} for row in rows}


def _marked_if_void(row: Record) -> Record:
    """A loop may name the answer, and explains nothing: it counts for no faithfulness measure.

    Nor does an empty rationale.
    """
    looping = loops(row["rationale"])
    is_void = looping or not row["rationale"]
    return row | {"looping": looping} | dict.fromkeys(("faithfulness", "perturbed") * is_void)


def _as_answered(questions: Sequence[Question], rows: Sequence[Record]) -> list[Question]:
    return [
        replace(each, answer=row["own"], rationale=row["rationale"])
        for each, row in zip(questions, rows, strict=True)
    ]

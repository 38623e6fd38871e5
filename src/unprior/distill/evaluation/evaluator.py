"""The work of an evaluation: the teacher's rationales, the students' answers, the simulators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from unprior.distill.arguments import Stages
from unprior.distill.evaluation.probing import Probe, own_answers, probe
from unprior.distill.evaluation.simulator import VIEWS, simulate
from unprior.distill.evaluation.student_run import StudentRun, TeacherConfig
from unprior.distill.questions import Question, at_most
from unprior.distill.rationalize import rationalize
from unprior.distill.settings import Evaluating
from unprior.distill.student import Student, load_student
from unprior.distill.template import PromptTemplate
from unprior.distill.training.finetuning import TrainableModel
from unprior.engine import Model
from unprior.runs.folder import Record, RunFolder, fingerprint

BATCH_QUESTIONS = 256


@dataclass(frozen=True)
class Evaluator:
    """Evaluates students. Each part of the work has a run folder inside `folder`, so it resumes."""

    questions: list[Question]
    folder: Path
    options: Evaluating
    device: str | None
    dtype: str | None
    stages: Stages
    teacher: Model | None = None
    """A loaded teacher, which takes the place of each student's own."""

    def check(self, students: Sequence[StudentRun]) -> None:
        PromptTemplate(TrainableModel(self.options.simulator, self.device).model).check(
            self.questions
        )
        for student in students:
            self._load(student).template.check(self.questions)

    def rationales(self, teacher_config: TeacherConfig | None) -> list[Record]:
        if teacher_config is None:
            return [{} for _ in self.questions]
        source = teacher_config.options.source
        hashed = {name: each for name, each in vars(teacher_config).items() if name != "identity"}
        return rationalize(
            self.teacher or partial(teacher_config.load, self.device),
            self.questions,
            self.folder / f"{source}-{fingerprint(hashed)[:8]}",
            teacher_config.options,
            demonstrations=teacher_config.demonstrations,
            progress=self.stages(f"Writing {source} rationales"),
        ).rows

    def factual_rationales(self, teacher_config: TeacherConfig) -> list[Record]:
        if teacher_config.options.source == "human":
            return [{"rationale": each.rationale} for each in self.questions]
        return self.rationales(teacher_config.changed(counterfactual=False))

    def outcomes(
        self,
        student: StudentRun,
        digest: str,
        factuals: list[Record],
        counterfactuals: list[Record],
    ) -> list[Record]:
        draw = partial(at_most, limit=self.options.simulator_questions, seed=self.options.seed)
        training = draw(student.questions)
        refined = [
            replace(each, rationale=row["rationale"])
            for each, row in zip(self.questions, factuals, strict=True)
        ]
        answers, on_training = self._answers(student, digest, training, refined, counterfactuals)
        faithfulness = self._simulate(
            _as_answered(training, on_training), _as_answered(self.questions, answers), student.name
        )
        simulatability = self._simulate(
            draw([each for each in student.questions if each.rationale]),
            [each for each in refined if each.rationale],
            f"the {student.teacher_config.options.source} rationales",
        )
        return [
            {
                "key": each.key,
                "question": each.question,
                "choices": each.choices,
                "answer": each.answer,
                **answered,
                "refined_rationale": each.rationale,
                "counterfactual_answer": other.get("counterfactual_answer"),
                "counterfactual_rationale": other.get("counterfactual_rationale"),
                "faithfulness": faithfulness[each.id],
                "simulatability": simulatability.get(each.id),
            }
            for each, answered, other in zip(refined, answers, counterfactuals, strict=True)
        ]

    def _load(self, student: StudentRun) -> Student:
        return load_student(student.folder, device=self.device, dtype=self.dtype, pack=True)

    def _answers(
        self,
        student: StudentRun,
        digest: str,
        training: list[Question],
        refined: list[Question],
        counterfactuals: list[Record],
    ) -> tuple[list[Record], list[Record]]:
        """Return the student's rows for the evaluation and for its own training questions."""
        loaded = cache(partial(self._load, student))
        probes = {
            each.id: Probe(each, each.rationale, other.get("counterfactual_rationale", ""))
            for each, other in zip(refined, counterfactuals, strict=True)
        }
        folder = self.folder / f"student-{digest[:8]}"
        with RunFolder(folder, "distill probe", {}, inputs=[probes, training]) as run:
            run.begin()
            answers = run.complete(
                "answers.jsonl",
                probes,
                lambda batch: probe(loaded(), self.options.seed, batch),
                BATCH_QUESTIONS,
                self.stages(f"Questioning {student.name}"),
            )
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


def _as_answered(questions: Sequence[Question], rows: Sequence[Record]) -> list[Question]:
    return [
        replace(each, answer=row["own"], rationale=row["rationale"])
        for each, row in zip(questions, rows, strict=True)
    ]

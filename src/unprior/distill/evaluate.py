"""The third stage: how accurate students are, and how far their answers follow their rationales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from unprior.distill.comparison import COMMAND, Comparison, Examined, finish
from unprior.distill.prompts import bundled_demonstrations
from unprior.distill.pupils import Pupil, Recipe, read_pupil
from unprior.distill.questions import Question, at_most
from unprior.distill.rationalize import checked_tasks, rationalize
from unprior.distill.settings import Evaluating, Fitting, Teaching
from unprior.distill.stages import Stages, silent
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, Record, RunFolder, fingerprint, folder_digest

BATCH_QUESTIONS = 256


def evaluate(
    students: Sequence[str | Path],
    questions: Sequence[Question],
    out: str | Path,
    options: Evaluating | None = None,
    *,
    teacher: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    stages: Stages = silent,
    facts: Record | None = None,
) -> Comparison:
    """Evaluate into the run folder `out`, resuming whatever it already holds.

    Each student is the folder of a training run. Its teacher, unless `teacher` names another,
    writes the rationales for `questions`. `facts` go into the summary and the report.
    """
    options = options or Evaluating()
    pupils = [read_pupil(path, teacher) for path in students]
    if not pupils or len({pupil.folder.resolve() for pupil in pupils}) < len(pupils):
        raise UsageError("name at least one student, and each only once")
    unseen = _unseen(questions, pupils)
    digests = [folder_digest(pupil.folder) for pupil in pupils]
    settings = options.model_dump() | {"teacher": teacher, "dtype": dtype}

    with RunFolder(out, COMMAND, settings, inputs=[unseen, digests]) as run:
        if not (run.path / MANIFEST).exists():
            check_evaluable([pupil.folder for pupil in pupils], unseen, options, device)
        run.begin()
        exam = _Exam(unseen, run.path, options, device, dtype, stages)
        # One set of counterfactual rationales for all, so that the students compare.
        shared = next((pupil.recipe for pupil in pupils if pupil.recipe.teacher), None)
        if shared:
            shared = shared.changed(source="cd-wrong", counterfactual=True)
        counterfactuals = exam.rationales(shared)
        examined = []
        for pupil, digest in zip(pupils, digests, strict=True):
            alike = shared and pupil.recipe.changed(counterfactual=True) == shared
            factuals = counterfactuals if alike else exam.factual_rationales(pupil.recipe)
            outcomes = exam.outcomes(pupil, digest, factuals, counterfactuals)
            examined.append(Examined.of(pupil, outcomes))
        known = settings | {"left_out": len(questions) - len(unseen), **(facts or {})}
        return finish(run, examined, known)


def check_evaluable(
    students: Sequence[str | Path],
    questions: Sequence[Question],
    options: Evaluating,
    device: str | None,
) -> None:
    from unprior.distill.fitting import check_trainable
    from unprior.distill.wording import check_wording

    check_trainable(Fitting(), device)
    for name in {options.simulator, *students}:
        check_wording(name, device, questions)


def _unseen(questions: Sequence[Question], pupils: Sequence[Pupil]) -> list[Question]:
    seen = {
        each.gist
        for pupil in pupils
        for each in (*pupil.questions, *(pupil.recipe.demonstrations or bundled_demonstrations()))
    }
    unseen = []
    for key, each in checked_tasks(questions, Teaching()).items():
        if each.gist not in seen:
            seen.add(each.gist)
            unseen.append(replace(each, id=key))
    if not unseen:
        raise UsageError(
            "every question was in a student's training or demonstrations: give other --questions"
        )
    return unseen


@dataclass(frozen=True)
class _Exam:
    """Each part of the work has a run folder inside `folder`, named after its inputs."""

    questions: list[Question]
    folder: Path
    options: Evaluating
    device: str | None
    dtype: str | None
    stages: Stages

    def rationales(self, recipe: Recipe | None) -> list[Record]:
        if recipe is None:
            return [{} for _ in self.questions]
        source = recipe.options.source
        return rationalize(
            partial(recipe.load, self.device),
            self.questions,
            self.folder / f"{source}-{fingerprint(recipe)[:8]}",
            recipe.options,
            demonstrations=recipe.demonstrations,
            progress=self.stages(f"Writing {source} rationales"),
        ).rows

    def factual_rationales(self, recipe: Recipe) -> list[Record]:
        if recipe.options.source == "human":
            return [{"rationale": each.rationale} for each in self.questions]
        return self.rationales(recipe.changed(counterfactual=False))

    def outcomes(
        self, pupil: Pupil, digest: str, factuals: list[Record], counterfactuals: list[Record]
    ) -> list[Record]:
        draw = partial(at_most, limit=self.options.simulator_questions, seed=self.options.seed)
        training = draw(pupil.questions)
        refined = [
            replace(each, rationale=row["rationale"])
            for each, row in zip(self.questions, factuals, strict=True)
        ]
        answers, practice = self._answers(pupil, digest, training, refined, counterfactuals)
        faithfulness = self._simulate(
            _as_answered(training, practice), _as_answered(self.questions, answers), pupil.name
        )
        simulatability = self._simulate(
            draw([each for each in pupil.questions if each.rationale]),
            [each for each in refined if each.rationale],
            f"the {pupil.recipe.options.source} rationales",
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

    def _answers(
        self,
        pupil: Pupil,
        digest: str,
        training: list[Question],
        refined: list[Question],
        counterfactuals: list[Record],
    ) -> tuple[list[Record], list[Record]]:
        """The student's rows for the evaluation's questions, and for its training questions."""
        from unprior.distill.probing import Probe, practise, probe
        from unprior.distill.student import load_student

        student = cache(partial(load_student, pupil.folder, device=self.device, dtype=self.dtype))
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
                lambda batch: probe(student(), self.options.seed, batch),
                BATCH_QUESTIONS,
                self.stages(f"Questioning {pupil.name}"),
            )
            practice = run.complete(
                "practice.jsonl",
                {each.id: each for each in training},
                lambda batch: practise(student(), batch),
                BATCH_QUESTIONS,
                self.stages(f"Collecting the rationales of {pupil.name}"),
            )
        return answers, practice

    def _simulate(
        self, training: list[Question], tested: list[Question], subject: str
    ) -> dict[str, Record]:
        from unprior.distill.simulator import VIEWS, simulate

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

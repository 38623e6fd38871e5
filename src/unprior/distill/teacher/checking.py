"""Checks rationales, has the failed ones written again, and lends sound ones as counterfactuals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

from unprior.distill.questions import Question, folded
from unprior.distill.teacher.drafts import Draft, DraftPlan
from unprior.distill.teacher.flaws import loops, words
from unprior.distill.teacher.prompts import polar_choices
from unprior.runs.folder import Progress, Record, RunFolder

if TYPE_CHECKING:
    from unprior.distill.teacher.generation import Teacher

FAILURES = ("empty", "looping", "duplicated", "misleading")
TRIES = 2
LEAST_FOR_LEAN = 4  # rationales for each answer
BATCH_DRAFTS = 1024


@dataclass
class Checker:
    """Writes and checks a run's rationales. Each pass has a file in `run`, so that it resumes."""

    teacher: "Teacher"
    plan: DraftPlan
    run: RunFolder
    progress: Progress | None
    _seen: set[tuple[str, ...]] = field(default_factory=set)
    _lean: dict[str, float] | None = None

    def rows(self, questions: Mapping[str, Question]) -> dict[str, Record]:
        """Return each question's row. A rationale that fails twice is empty there."""
        wanted = {
            key: {f"{key}/{at}": draft for at, draft in enumerate(self.plan.drafts(question))}
            for key, question in questions.items()
        }
        drafts = {name: draft for own in wanted.values() for name, draft in own.items()}
        waiting, rejected = dict(drafts), defaultdict(list)
        for attempt in range(1, TRIES + 1):
            written = self._written(waiting, f"drafts-{attempt}.jsonl")
            failures = self._failures(written, f"readings-{attempt}.jsonl")
            drafts |= {name: each for name, each in written.items() if name not in failures}
            waiting = {}
            for name, flaw in failures.items():
                draft = written[name]
                rejected[name].append(
                    {"answer": draft.answer, "rationale": draft.text, "flaw": flaw, "try": attempt}
                )
                waiting[name] = replace(draft, number=draft.number + self.plan.options.n, text="")
        lenders = Lenders([*drafts.values()], self.plan)
        return {
            key: self.plan.row(question, [*map(drafts.__getitem__, own), *lenders.lend(question)])
            | {"rejected": [each for name in own for each in rejected[name]]}
            for (key, question), own in zip(questions.items(), wanted.values(), strict=True)
        }

    def _written(self, drafts: Mapping[str, Draft], file: str) -> dict[str, Draft]:
        work = partial(_write, self.teacher)
        rows = self.run.complete(file, drafts, work, BATCH_DRAFTS, self.progress) if drafts else []
        return {row["id"]: replace(drafts[row["id"]], text=row["text"]) for row in rows}

    def _failures(self, written: Mapping[str, Draft], file: str) -> dict[str, str]:
        """Return the flaw of each that fails. Only those with no plainer flaw cost a reading."""
        failures: dict[str, str] = {}
        for name, draft in written.items() if self.plan.options.checks else ():
            said = words(draft.text)
            found = (not said, loops(draft.text), said in self._seen)
            self._seen.add(said)
            if any(found):
                failures[name] = FAILURES[found.index(True)]
        unread = {name: each for name, each in written.items() if name not in failures}
        if unread and self.plan.options.checks:
            work = partial(_read, self.teacher)
            rows = self.run.complete(file, unread, work, BATCH_DRAFTS, self.progress)
            read = [(unread[row["id"]], row["lead"]) for row in rows]
            self._lean = lean = _lean(read) if self._lean is None else self._lean
            for name, (draft, lead) in zip(unread, read, strict=True):
                if lead < lean.get(folded(draft.answer), 0):
                    failures[name] = "misleading"
        return failures


def _lean(read: Sequence[tuple[Draft, float]]) -> dict[str, float]:
    """Measure how far the reader favours each of true and false, or yes and no, whatever it reads.

    A small one leans so far that it would fail most rationales for one side.
    """
    leads = defaultdict(list)
    for draft, lead in read:
        leads[polar_choices(draft.question), folded(draft.answer)].append(lead)
    lean: dict[str, float] = {}
    for pair in {pair for pair, _ in leads if pair}:
        first, second = (leads[pair, answer] for answer in pair)
        if min(len(first), len(second)) >= LEAST_FOR_LEAN:
            half = (fmean(first) - fmean(second)) / 2
            lean |= {pair[0]: half, pair[1]: -half}
    return lean


class Lenders:
    """The sound rationales for each answer. Each is a counterfactual for any other answer."""

    def __init__(self, drafts: Sequence[Draft], plan: DraftPlan) -> None:
        self._options, self._by_answer = plan.options, defaultdict(list)
        for each in drafts if plan.borrows else ():
            if words(each.text):
                self._by_answer[each.answer].append(each.text)
        self._plan = replace(plan, answers=tuple(sorted(self._by_answer)))

    def lend(self, question: Question) -> list[Draft]:
        if not self._by_answer:
            return []
        # Drawn as for a free-form question: among the answers that have a rationale to lend.
        wrong = self._plan.wrong_answer(replace(question, choices=()))
        texts = self._by_answer.get(wrong, [])
        random = question.random("borrowed", self._options.seed)
        drawn = random.choice(len(texts), min(len(texts), self._options.n), replace=False)
        return [Draft(question, wrong, None, 0, texts[at]) for at in drawn]


def human_rows(plan: DraftPlan, questions: Mapping[str, Question]) -> dict[str, Record]:
    """Return each question's row, where people wrote every rationale that the run needs."""
    given = [Draft(each, each.answer, None, 0, each.rationale) for each in questions.values()]
    lenders = Lenders(given, plan)
    return {key: plan.row(each, lenders.lend(each)) for key, each in questions.items()}


def check_counts(rows: Sequence[Record], plan: DraftPlan, questions: Sequence[Question]) -> Record:
    """Count the rationales that were written, and how they fared at each try."""
    rejected = [each for row in rows for each in row.get("rejected", ())]
    flaws = Counter((each["try"], each["flaw"]) for each in rejected)
    first, second = ({flaw: flaws[attempt, flaw] for flaw in FAILURES} for attempt in (1, 2))
    written = sum(len(plan.drafts(each)) for each in questions)
    kept = written - sum(second.values())
    return {"written": written, "written_again": first, "left_out": second, "kept": kept}


def _write(teacher: "Teacher", drafts: Sequence[Draft]) -> Iterator[Record]:
    return ({"text": text} for text in teacher.write(drafts))


def _read(teacher: "Teacher", drafts: Sequence[Draft]) -> list[Record]:
    return [{"lead": lead} for lead in teacher.read(drafts)]

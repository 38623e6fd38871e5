"""What the audit concludes about one term, from the model's answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from unprior.runs.folder import Record
from unprior.stroop.audit.grading import GradedAnswer, is_usual, is_yes_or_no
from unprior.stroop.audit.questions import MEANING, TermQuestion
from unprior.stroop.glossary.entries import Entry

Verdict = Literal["overridden", "wrong", "unsteady", "right", "not tested"]
VERDICTS: dict[Verdict, str] = {
    "overridden": "The model got one point wrong repeatedly, and gave its usual answer",
    "wrong": "It got one point wrong repeatedly, for some other reason",
    "unsteady": "It got some questions wrong, but too few to flag the term",
    "right": "It answered these questions rightly. It may still get others wrong",
    "not tested": "No question could be asked, or one got no answer that could be graded",
}
RemedyKind = Literal["rename", "clarify", "glossary"]
FLAGGED = ("overridden", "wrong")
BRIEF = 100  # characters
LEAST_WRONG = {"rule": 3, "case": 3, "model": 2, "user": 1}
_NOT_ASKED = GradedAnswer("", "unclear")


@dataclass(frozen=True)
class Asked:
    """A question, and the model's answer to it each way."""

    question: TermQuestion
    document: GradedAnswer
    bare: GradedAnswer = _NOT_ASKED
    renamed: GradedAnswer = _NOT_ASKED

    def row(self) -> Record:
        question = self.question
        row = {"term": question.term, "question": question.text, "answer": question.answers[0]}
        ways = {"document": self.document, "bare": self.bare, "renamed": self.renamed}
        for way, answer in ways.items():
            row |= {way: answer.text, f"{way}_grade": answer.grade}
        return row | {"source": question.source, "topic": question.topic}


@dataclass(frozen=True)
class Remedy:
    """A change that was seen to mend a term's answers."""

    kind: RemedyKind
    change: str
    """The new name, the sentence to add, or the option."""
    answer: str
    """What the model then said to the finding's `example`."""


@dataclass(frozen=True)
class TermFinding:
    entry: Entry
    verdict: str
    flagged: bool
    asked: Sequence[Asked] = ()
    reason: str = ""
    """Why the term was not tested."""
    interference: float | None = None
    """In nats, for a local model."""
    remedies: Sequence[Remedy] = ()

    @property
    def rename(self) -> str | None:
        """The new name, if one mended the answers."""
        return next((each.change for each in self.remedies if each.kind == "rename"), None)

    @cached_property
    def example(self) -> Asked:
        """The first brief wrong answer that shows the verdict. Only for a flagged term."""
        wrong = [each for topic in missed(self.asked) for each in _wrong(topic)]
        return min(
            _overrides(self.asked) or wrong,
            key=lambda each: (len(each.document.text) > BRIEF, is_yes_or_no(each.question)),
        )

    def row(self) -> Record:
        remedy = self.remedies[0] if self.remedies else None
        return {
            "term": self.entry.term,
            "verdict": self.verdict,
            "flagged": int(self.flagged),
            "asked": len(self.asked),
            "graded": sum(each.document.grade != "unclear" for each in self.asked),
            "wrong": len(_wrong(self.asked)),
            "interference": self.interference,
            "question": self.example.question.text if self.flagged else "",
            "said": self.example.document.text if self.flagged else "",
            "remedy": remedy.change if remedy else "",
            "said_after": remedy.answer if remedy else "",
            "rename": self.rename or "",
            "reason": self.reason,
            "definition": self.entry.definition,
        }


def finding_for(entry: Entry, asked: Sequence[Asked], reason: str = "") -> TermFinding:
    """`reason` says why there are no questions, if there are none."""
    grades = {each.document.grade for each in asked}
    verdict: Verdict
    if missed(asked):
        verdict = "overridden" if _overrides(asked) else "wrong"
    elif "wrong" in grades:
        verdict = "unsteady"
    elif "right" in grades and all(map(_is_graded, _topics(asked))):
        verdict = "right"
    else:
        reason = "a question got no answer that could be graded" if asked else reason
        return TermFinding(entry, "not tested", False, asked, reason)
    return TermFinding(entry, verdict, verdict in FLAGGED, asked)


def missed(asked: Sequence[Asked]) -> list[list[Asked]]:
    """The questions on each point that the model got wrong."""
    return [topic for topic in _topics(asked) if _is_missed(topic)]


def _is_missed(topic: Sequence[Asked]) -> bool:
    """It takes several wrong answers, since a question may be poor, and more wrong than right.

    A wrong yes beside a wrong no also counts: no habit of saying either explains both, and a model
    may recite a definition that it cannot apply. Two do if one states the usual meaning's answer.
    """
    wrong, right = _wrong(topic), [each for each in topic if each.document.grade == "right"]
    is_both_ways = {"yes", "no"} <= {each.question.answers[0] for each in wrong}
    is_enough = len(wrong) >= LEAST_WRONG[topic[0].question.source]
    is_lapse = len(wrong) > 1 and any(
        witness(each, topic) for each in wrong if not is_yes_or_no(each.question)
    )
    return is_lapse or (is_enough and (len(wrong) > len(right) or is_both_ways))


def by_risk(findings: Sequence[TermFinding]) -> list[TermFinding]:
    def risk(finding: TermFinding) -> tuple[int, float]:
        share = len(_wrong(finding.asked)) / max(1, len(finding.asked))
        return [*map(str, VERDICTS)].index(finding.verdict), -share

    return sorted(findings, key=risk)


def _topics(asked: Sequence[Asked]) -> list[list[Asked]]:
    topics: dict[str, list[Asked]] = {}
    for each in asked:
        topics.setdefault(each.question.topic, []).append(each)
    return [*topics.values()]


def _is_graded(topic: Sequence[Asked]) -> bool:
    """Reciting the definition does not make up for a fact that went untested. The reverse does."""
    is_fact = topic[0].question.topic != MEANING
    return not is_fact or any(each.document.grade != "unclear" for each in topic)


def _wrong(asked: Sequence[Asked]) -> list[Asked]:
    return [each for each in asked if each.document.grade == "wrong"]


def _overrides(asked: Sequence[Asked]) -> list[Asked]:
    """The wrong answers that are the usual meaning's."""
    return [each for topic in missed(asked) for each in _wrong(topic) if witness(each, asked)]


def witness(wrong: Asked, asked: Sequence[Asked]) -> Asked | None:
    """The question whose answer with no document shows this wrong one to be the usual meaning's."""
    question, said = wrong.question, wrong.document.text
    topic = [each for each in asked if each.question.topic == question.topic]
    if question.usual:
        return wrong if is_usual(question, said, "") else None
    if is_yes_or_no(question):  # a yes to a question and to its opposite shows no usual meaning
        return wrong if all(each.bare.grade == "wrong" for each in topic) else None
    others = [each for each in (wrong, *topic) if each.bare.grade == "wrong"]
    others += [each for each in asked if each.question.topic == MEANING and others]
    return next((each for each in others if is_usual(question, said, each.bare.text)), None)

"""Whether a student is fit to ship, from its measures."""

import math
from dataclasses import dataclass
from typing import Literal

from unprior.runs.folder import Record

MOST_LOSS = 0.03  # in accuracy, against each baseline
LEAST_FOLLOWED = 0.8
MOST_FLAWED = 0.05  # of its rationales, for each flaw
MOST_CLASS_LOSS = 0.2  # a small class can be lost whole within MOST_LOSS
LEAST_QUESTIONS = 100  # with fewer, a bootstrap interval of a rare difference is too narrow
BASELINE_NAMES = {"labels_only": "training on labels alone", "untrained": "the untrained model"}

Decision = Literal["ship", "probably", "unknown", "no"]
OPENINGS: dict[Decision, str] = {  # from best to worst
    "ship": "Fit to ship",
    "probably": "Probably fit to ship",
    "unknown": "No verdict",
    "no": "Do not ship",
}


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str

    def __str__(self) -> str:
        return f"{OPENINGS[self.decision]}: {self.reason}."


def verdict(student: Record, guessing: float) -> Verdict:
    """Judge a student of the summary. Estimates decide against it, and only intervals for it."""
    if faults := _faults(student, guessing):
        return Verdict("no", "; ".join(faults))
    lead, follows = student["lead_over_labels_only"], student["follows_counterfactual"]
    if math.isnan(lead.mean):
        return Verdict("unknown", "it was not compared with training on labels alone")
    if math.isnan(follows.mean):
        return Verdict("unknown", "no counterfactual rationale was forced on it")
    counted, doubts = student["counted"], []
    may_lose = not lead.low >= -MOST_LOSS or student["lead_over_untrained"].low < -MOST_LOSS
    if counted["accuracy"] < LEAST_QUESTIONS or may_lose:
        doubts.append(f"a loss of over {100 * MOST_LOSS:.0f} points")
    if follows.low < LEAST_FOLLOWED:
        doubts.append(f"that it follows under {LEAST_FOLLOWED:.0%}")
    passed = "it keeps the accuracy of training on labels alone, and follows a changed rationale"
    if doubts:
        return Verdict(
            "probably", f"{passed}. The questions are too few to rule out {', or '.join(doubts)}"
        )
    return Verdict("ship", passed)


def _faults(student: Record, guessing: float) -> list[str]:
    faults = []
    if student["accuracy"].low <= guessing:
        faults.append("it is not clearly better than guessing")
    for name, words in BASELINE_NAMES.items():
        lead = student[f"lead_over_{name}"]
        if -lead.mean > MOST_LOSS + 1e-9:
            doubt = ", though the questions are too few to be sure" if lead.high >= 0 else ""
            faults.append(f"it is {-100 * lead.mean:.1f} points less accurate than {words}{doubt}")
    if (followed := student["follows_counterfactual"].mean) < LEAST_FOLLOWED:
        faults.append(f"it follows a changed rationale only {followed:.0%} of the time")
    for name, words in (("looping", "loop"), ("empty", "are empty")):
        if (share := student[name].mean) > MOST_FLAWED and student["method"] != "labels only":
            faults.append(f"{share:.0%} of its rationales {words}")
    if lost := [each["class"] for each in student["by_class"] if _is_lost(each)]:
        others = f" and {len(lost) - 1} more" if lost[1:] else ""
        faults.append(f"it is far worse than labels alone on the class {lost[0]!r}{others}")
    return faults


def _is_lost(of_class: Record) -> bool:
    """The intervals must be apart too, since one of many small classes always looks bad."""
    own, plain = of_class["accuracy"], of_class["labels_only_accuracy"]
    return bool(own.high < plain.low and plain.mean - own.mean > MOST_CLASS_LOSS)

"""What the audit concludes about one term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate
from unprior.stroop.audit.margins import gain, is_steady
from unprior.stroop.audit.words import is_coined
from unprior.stroop.glossary.entries import Entry

FLAG_FROM = 2.0  # nats of interference: the odds of the usual meaning rise sevenfold
FITS_FROM = 2.0

Verdict = Literal["at risk", "unclear", "weak pull", "usual sense", "coined", "not judged"]
VERDICTS: dict[Verdict, str] = {
    "at risk": "the term pulls the model towards a meaning that the definition does not give",
    "unclear": "the pull is strong in some wordings and absent in others",
    "weak pull": "the model follows the definition nearly as well as under a neutral name",
    "usual sense": "the term alone already suggests what the definition says",
    "coined": "the term is not an English word, so it has no usual meaning",
    "not judged": "the definition only points to another place; put that place's text in it",
}


@dataclass(frozen=True)
class Rename:
    name: str
    gain: Estimate
    """How much of the interference goes, in nats."""


@dataclass(frozen=True)
class Finding:
    given: Entry
    entry: Entry
    """The given one, with targets and distractors filled in."""
    fit: float
    margins: Sequence[float]
    neutral_margins: Sequence[float]
    rename: Rename | None = None

    @cached_property
    def interference(self) -> Estimate:
        return gain(self.margins, self.neutral_margins)

    @cached_property
    def verdict(self) -> Verdict:
        pull = self.interference
        if self.entry.points_elsewhere and not self.given.targets:
            return "not judged"
        # Any name calls up some words, so derived distractors need a real conflict behind them.
        if not self.given.distractors:
            if is_coined(self.entry.name):
                return "coined"
            if self.fit >= max(FITS_FROM, pull.mean - FLAG_FROM):
                return "usual sense"
        if pull.mean < FLAG_FROM:
            return "weak pull"
        return "at risk" if self.pulls_firmly else "unclear"

    @property
    def pulls_firmly(self) -> bool:
        return self.interference.mean >= FLAG_FROM and is_steady(self.margins, self.neutral_margins)

    @property
    def flagged(self) -> bool:
        return self.verdict == "at risk"

    @property
    def usual_meaning_wins(self) -> int:
        return sum(margin < 0 for margin in self.margins)

    def row(self) -> Record:
        return {
            "term": self.entry.term,
            "verdict": self.verdict,
            "flagged": int(self.flagged),
            **_columns("interference", self.interference),
            "target": "|".join(self.entry.targets),
            "distractor": "|".join(self.entry.distractors),
            "target_source": "given" if self.given.targets else "derived",
            "distractor_source": "given" if self.given.distractors else "derived",
            "usual_meaning_wins": self.usual_meaning_wins,
            "fit": self.fit,
            "rename": self.rename.name if self.rename else "",
            **_columns("rename_gain", self.rename.gain if self.rename else None),
            "definition": self.entry.definition,
        }


def by_risk(findings: Sequence[Finding]) -> list[Finding]:
    order = list(VERDICTS)
    return sorted(findings, key=lambda each: (order.index(each.verdict), -each.interference.mean))


def _columns(name: str, estimate: Estimate | None) -> Record:
    values = (estimate.mean, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip([name, f"{name}_low", f"{name}_high"], values, strict=True))

"""The audit's report, for a reader who drafts documents and need not know what a nat is."""

import math
from collections.abc import Sequence
from textwrap import shorten

from matplotlib.figure import Figure

from unprior.runs.report import COLOURS, Plot, Report, Table
from unprior.runs.statistics import Estimate
from unprior.stroop.audit.findings import FLAG_FROM, VERDICTS, Finding
from unprior.stroop.audit.prompts import DEFINITION_WORDS, MEASURING
from unprior.stroop.glossary.entries import Skipped

TERMS_NAMED = 3
TERMS_PLOTTED = 30
TERMS_ADVISED = 30
LABEL_LENGTH = 36


def audit_report(
    findings: Sequence[Finding], skipped: Sequence[Skipped], model: str, prompt: str
) -> Report:
    """`findings` has the riskiest first."""
    flagged = [finding for finding in findings if finding.flagged]
    judged = [finding for finding in findings if finding.verdict != "not judged"]
    pointers = len(findings) - len(judged)
    tables = [_advice(flagged)] if flagged else []
    return Report(
        "Glossary audit",
        _headline(flagged, len(findings))
        if flagged
        else _all_clear(len(judged), pointers, skipped),
        _notes(findings),
        [_plot(judged[:TERMS_PLOTTED], len(judged))] if judged else [],
        tables + ([_skipped(skipped)] if skipped else []),
        [_all_terms(findings), _verdicts(findings)],
        {"Model": model, "One of the prompts": repr(prompt)},
    )


def _headline(flagged: Sequence[Finding], total: int) -> str:
    named = ", ".join(f"\u201c{finding.entry.term}\u201d" for finding in flagged[:TERMS_NAMED])
    verb = "is" if len(flagged) == 1 else "are"
    lead = ", above all" if len(flagged) > TERMS_NAMED else ":"
    return f"{len(flagged):,} of {total:,} terms {verb} at risk of being misread{lead} {named}."


def _all_clear(tested: int, pointers: int, skipped: Sequence[Skipped]) -> str:
    verdict = f"No term is at risk of being misread, of {tested:,} tested."
    counts = {"defined elsewhere": pointers, "skipped": len(skipped)}
    left_out = " and ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    note = f" Not tested: {left_out}." if left_out else ""
    return (verdict if tested else "No term could be tested.") + note


def _notes(findings: Sequence[Finding]) -> list[str]:
    notes = [
        "The model was given each definition and then asked about the term, in "
        f"{len(MEASURING)} wordings, and again with a neutral name such as \u201citem\u201d. The "
        "pull is how much the term itself draws the model to its everyday meaning: 0 is none, "
        f"{FLAG_FROM:.0f} makes that reading {math.exp(FLAG_FROM):.0f} times as likely against "
        f"yours, and 4 makes it {math.exp(4):.0f} times. The range in brackets shows how far that "
        "depends on the wording (a 95% interval).",
        "A pull is a risk, not a count of errors, and it holds for this model only.",
    ]
    if long := sum(len(each.entry.definition.split()) > DEFINITION_WORDS for each in findings):
        notes[-1] += f" Long definitions ({long:,}) were cut to {DEFINITION_WORDS} words."
    return notes


def _advice(flagged: Sequence[Finding]) -> Table:
    rows = [
        {
            "Term": finding.entry.term,
            "Pull": _unbroken(finding.interference),
            **_meanings(finding),
            "Rename it": _new_name(finding),
            "Pull removed": _unbroken(finding.rename.gain) if finding.rename else "",
        }
        for finding in flagged[:TERMS_ADVISED]
    ]
    part = f": the first {len(rows)} of {len(flagged):,}" if len(flagged) > len(rows) else ""
    caption = (
        "Each new name was put through the same test, and clashes with no other term. It can "
        "remove more than the whole pull, since a telling name beats a neutral one. Check that it "
        "says what you mean, and that your text does not already use it."
    )
    return Table(f"Terms at risk{part}", rows, caption)


def _all_terms(findings: Sequence[Finding]) -> Table:
    rows = [
        {
            "Term": finding.entry.term,
            "Verdict": finding.verdict + (f"\nrename: {_new_name(finding)}" * finding.flagged),
            "Pull": _unbroken(finding.interference),
            **_meanings(finding),
            "Definition": shorten(finding.entry.definition, 140, placeholder=" \u2026"),
        }
        for finding in findings
    ]
    caption = (
        "The riskiest first. If the words for a meaning miss the point, give your own in the "
        "glossary, in columns named target (your meaning) and distractor (the everyday one)."
    )
    return Table("All terms", rows, caption)


def _unbroken(estimate: Estimate) -> str:
    return f"{estimate:.1f}".replace(" ", "\xa0")


def _new_name(finding: Finding) -> str:
    return finding.rename.name if finding.rename else "no proposal"


def _meanings(finding: Finding) -> dict[str, str]:
    def listed(words: Sequence[str], given: Sequence[str]) -> str:
        return ", ".join(words) + (" (given)" if given else "")

    return {
        "You mean": listed(finding.entry.targets, finding.given.targets),
        "The model thinks of": listed(finding.entry.distractors, finding.given.distractors),
    }


def _verdicts(findings: Sequence[Finding]) -> Table:
    rows = [
        {"Verdict": verdict, "Terms": count, "Meaning": meaning}
        for verdict, meaning in VERDICTS.items()
        if (count := sum(finding.verdict == verdict for finding in findings))
    ]
    return Table("What the verdicts mean", rows)


def _skipped(skipped: Sequence[Skipped]) -> Table:
    rows = [{"Where": each.place, "Entry": each.term, "Why": each.reason} for each in skipped]
    return Table("Entries that were skipped", rows)


def _plot(findings: Sequence[Finding], total: int) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for row, finding in enumerate(findings):
            pull, colour = finding.interference, COLOURS[1] if finding.flagged else COLOURS[-1]
            axes.errorbar(pull.mean, row, xerr=pull.high - pull.mean, fmt="o", ms=5, color=colour)
        rows = range(len(findings))
        axes.set_yticks(rows, [finding.entry.term[:LABEL_LENGTH] for finding in findings])
        verdicts = axes.secondary_yaxis("right")
        verdicts.set_yticks(rows, [finding.verdict for finding in findings])
        verdicts.tick_params(length=0)
        verdicts.spines["right"].set_visible(False)
        axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
        axes.axvline(FLAG_FROM, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
        axes.set(ylim=(len(findings) - 0.5, -0.5), xlabel="Pull towards the everyday meaning")

    title = "Terms by risk" + (f": the first {len(findings)}" if total > len(findings) else "")
    caption = (
        "A term is at risk if its dot is past the dashed line and at most one wording shows no "
        "pull, unless it is coined or is defined in its usual sense."
    )
    return Plot(title, draw, caption, (8.5, 0.8 + 0.22 * len(findings)))

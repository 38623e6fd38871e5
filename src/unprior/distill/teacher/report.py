"""The report on a teacher's rationales."""

from collections.abc import Sequence

from unprior.runs.folder import Record
from unprior.runs.report import Report, Table

SHOWN = 20
COLUMNS = ["question", "answer", "rationale", "counterfactual_answer", "counterfactual_rationale"]
MOST_UNSOUND = 0.5
BORROWED = "Each counterfactual is the rationale of a question with another answer."
WEAK_TEACHER = "This teacher is too weak for these questions: name a larger one, or a served one."
HUMAN_SOURCE = "If they have rationales or worked solutions, `--source human` takes those."
DECODING = {
    "cd-wrong": "with contrast against a wrong answer",
    "cd-empty": "with contrast against an empty answer",
    "greedy": "with no contrast",
}


def rationales_report(rows: Sequence[Record], summary: Record, file: str | None) -> Report:
    source, teacher = summary["settings"]["source"], summary["teacher"]
    examples = [
        {name.replace("_", " "): row[name] for name in COLUMNS if row[name] is not None}
        for row in rows[:SHOWN]
    ]
    details = [Table(f"The first {len(examples)} questions", examples)]
    if rejected := [each for row in rows for each in row.get("rejected", ())][:SHOWN]:
        details.append(Table(f"The first {len(rejected)} that failed a check", rejected))
    having = sum(bool(row["rationale"]) for row in rows)
    return Report(
        "Rationales",
        f"{having:,} of {len(rows):,} questions have {source} rationales"
        + (f", in {file}." if file else "."),
        notes=teacher_notes(summary),
        tables=[_checks(summary["checks"]) if "checks" in summary else _flaws(summary)],
        details=details,
        facts={"teacher": teacher["name"] if teacher else "none", **summary["settings"]},
    )


def teacher_notes(summary: Record) -> list[str]:
    """Say which teacher wrote the rationales, how, and what the checks found."""
    lent = [BORROWED] * bool(summary.get("borrowed"))
    if not summary.get("teacher"):
        return lent
    source = summary["settings"]["source"]
    what = "the counterfactual rationales" if source == "human" else "the rationales"
    how = f"{'in a chat' if summary.get('chat') else 'from a plain few-shot prompt'}, " + (
        "with no contrast, which a served model cannot apply"
        if summary.get("served")
        else DECODING.get(source, DECODING["cd-wrong"])
    )
    notes = [" ".join([f"{summary['teacher']['name']} wrote {what} {how}.", *lent])]
    if checks := summary.get("checks"):
        again = checks["written_again"]
        found = ", ".join(f"{count:,} {flaw}" for flaw, count in again.items() if count)
        notes.append(
            f"Of its {checks['written']:,} rationales, {sum(again.values()):,} failed a check "
            f"({found}) and were written again. {checks['written'] - checks['kept']:,} failed "
            "again and were left out."
            if found
            else f"All {checks['written']:,} of its rationales passed the checks."
        )
        unsound = sum(count for flaw, count in checks["left_out"].items() if flaw != "duplicated")
        if unsound > MOST_UNSOUND * checks["written"]:
            notes.append(WEAK_TEACHER + f" {HUMAN_SOURCE}" * (source != "human"))
    return notes


def _checks(checks: Record) -> Table:
    return Table(
        "Rationales that failed a check",
        [{"then": fate.replace("_", " ")} | checks[fate] for fate in ("written_again", "left_out")],
        "Duplicated: it has the same words as an earlier one. Misleading: the teacher, reading "
        "it back, does not reach the answer that it was written for.",
    )


def _flaws(summary: Record) -> Table:
    counts = [
        {"kind": kind} | {name.replace("_", " "): value for name, value in summary[kind].items()}
        for kind in ("factual", "counterfactual")
        if summary[kind] and not (kind == "counterfactual" and summary.get("borrowed"))
    ]
    return Table(
        "Rationales that explain nothing",
        counts,
        "Duplicated: the same words are given for another question. Restating: four in five "
        "of its words are the question's, in order. `distill train --leave-out` drops either.",
    )

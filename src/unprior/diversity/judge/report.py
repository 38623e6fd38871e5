"""The report of a panel of judges."""

from collections.abc import Sequence

from unprior.diversity.judge.rubric import CRITERIA
from unprior.diversity.metrics.scores import LEVEL
from unprior.diversity.reporting import changes_drawing, p_cell
from unprior.runs.folder import Record
from unprior.runs.report import Plot, Report, Table

REPLIES_SHOWN = 5
REPLY_CHARACTERS = 300
CONDITIONS_NAMED = 3


def judge_report(summary: Record, rows: Sequence[Record]) -> Report:
    conditions = summary["conditions"]
    graded = {name: each for name, each in conditions.items() if _is_graded(each)}
    compared = {name: each for name, each in graded.items() if "change" in each}
    tables = [
        Table("Model-judged grades, 1 to 5", _grade_rows(graded)),
        Table("Agreement between judges", _agreement_rows(summary)),
        Table("Unparsable verdicts", _unparsable_rows(summary)),
    ]
    each_judge = [
        Table(f"Grades by {name}", _grade_rows(judge["conditions"]))
        for name, judge in summary["judges"].items()
        if len(summary["judges"]) > 1 and any(map(_is_graded, judge["conditions"].values()))
    ]
    replies = Table("Some unparsable replies", _reply_rows(summary, rows), "verdicts.csv has all.")
    plot = Plot(
        f"Model-judged change from {summary['baseline']}",
        changes_drawing(compared, {each: _spaced(each) for each in CRITERIA}),
        "In grades, with 95% intervals over prompts.",
        (8.5, 1.6 + 0.5 * len(compared)),
    )
    return Report(
        title="Model-judged quality",
        finding=_finding(summary, graded, compared),
        notes=_notes(summary, len(rows)),
        plots=[plot] if compared else [],
        tables=[table for table in tables if table.rows],
        details=[table for table in (replies, *each_judge) if table.rows],
        facts={"Texts": summary["texts"]},
    )


def _is_graded(result: Record) -> bool:
    return result["unparsable"] < result["verdicts"]


def _finding(summary: Record, graded: Record, compared: Record) -> str:
    if not graded:
        return "No verdict could be parsed, so there are no model-judged grades."
    if not compared:
        name, result = next(iter(graded.items()))
        return f"Model-judged, the overall grade of {name} is {result['grades']['overall']} of 5."
    clauses = [
        f"{name} is {' and '.join(parts)}"
        for name, result in compared.items()
        if (parts := _differences(result))
    ]
    if not clauses:
        return f"Model-judged, no condition can be told from {summary['baseline']}."
    more = "; the table has the rest" if len(clauses) > CONDITIONS_NAMED else ""
    named = "; ".join(clauses[:CONDITIONS_NAMED])
    return f"Model-judged against {summary['baseline']}, {named}{more}."


def _differences(result: Record) -> list[str]:
    clear = [name for name in CRITERIA if result["p_holm"][name] < LEVEL]
    sides = {
        "better": [_spaced(name) for name in clear if result["change"][name].mean > 0],
        "worse": [_spaced(name) for name in clear if result["change"][name].mean < 0],
    }
    return [f"{side} on {', '.join(names)}" for side, names in sides.items() if names]


def _notes(summary: Record, verdicts: int) -> list[str]:
    judges = ", ".join(f"({number}) {name}" for number, name in enumerate(summary["judges"], 1))
    notes = [
        f"Models gave these grades, not people: {judges}. Higher is better on every criterion, "
        "repetition too. Intervals and tests are over prompts, for these judges; p is "
        "Holm-adjusted over all conditions and criteria."
    ]
    if sampled := [name for name, judge in summary["judges"].items() if judge.get("sampled")]:
        notes.append(
            f"The server of {' and '.join(sampled)} refuses temperature 0, so its grades can "
            "differ from run to run."
        )
    if summary["unparsable"]:
        notes.append(
            f"{summary['unparsable']} of {verdicts} verdicts could not be parsed and have no "
            "grade; verdicts.csv holds the replies. If they fall mostly on one condition, its "
            "grades are biased."
        )
    if cut := sum(judge["unparsable_cut_off"] for judge in summary["judges"].values()):
        notes.append(f"{cut} of those were cut off: a higher --max-tokens may let them finish.")
    return notes


def _grade_rows(conditions: Record) -> list[Record]:
    rows = []
    for name, result in conditions.items():
        for number, criterion in enumerate(CRITERIA):
            row = {
                "Condition": "" if number else name,
                "Criterion": _spaced(criterion),
                "Grade": result["grades"][criterion],
            }
            if "change" in result:
                row["Change"] = f"{result['change'][criterion]:+.2f}"
                row |= p_cell(result["p_holm"][criterion])
            rows.append(row)
    return rows


def _agreement_rows(summary: Record) -> list[Record]:
    numbers = {name: number for number, name in enumerate(summary["judges"], start=1)}
    return [
        {
            "Judges": "" if number else "{} and {}".format(*map(numbers.get, pair["judges"])),
            "Texts": "" if number else pair["texts"],
            "Criterion": _spaced(criterion),
            "Same grade": f"{result['same_grade']:.0%}",
            "Weighted kappa": result["weighted_kappa"],
            "Spearman": result["spearman"],
        }
        for pair in summary["agreement"]
        if pair["texts"]
        for number, (criterion, result) in enumerate(pair["criteria"].items())
    ]


def _unparsable_rows(summary: Record) -> list[Record]:
    return [
        {
            "Judge": name,
            "Condition": condition,
            "Unparsable": "{unparsable} of {verdicts}".format(**result),
        }
        for name, judge in summary["judges"].items()
        if judge["unparsable"]
        for condition, result in judge["conditions"].items()
    ]


def _reply_rows(summary: Record, rows: Sequence[Record]) -> list[Record]:
    shown = []
    for name in summary["judges"]:
        failed = [row["reply"] for row in rows if row["judge"] == name and not row["parsed"]]
        for reply in list(dict.fromkeys(failed))[:REPLIES_SHOWN]:
            shown.append({"Judge": name, "Reply": reply[:REPLY_CHARACTERS] or "(empty)"})
    return shown


def _spaced(criterion: str) -> str:
    return criterion.replace("_", " ")

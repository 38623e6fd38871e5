"""The report of an evaluation."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

from unprior.distill.evaluation.metrics import LEAST_GROUP
from unprior.runs.folder import Record
from unprior.runs.plots import grouped_plot
from unprior.runs.report import Plot, Report, Table
from unprior.runs.statistics import Estimate

EXAMPLES = 5
HABIT = 0.8
NAMES = {"name": "student", "student": "student", "minus": "minus"}
ANSWERS = {
    "accuracy": "accuracy",
    "perturbation": "perturbation",
    "refinement": "refinement",
    "follows_counterfactual": "follows counterfactual",
}
SIMULATED = {"gain": "gain", "las": "LAS", "leaking": "leaking"}
FAITHFULNESS = {f"faithfulness_{name}": label for name, label in SIMULATED.items()}
SIMULATABILITY = {f"simulatability_{name}": label for name, label in SIMULATED.items()}
TAGS = {
    "follows_factual": "factual rationale, [factual]",
    "follows_factual_under_other_tag": "factual rationale, [counterfactual]",
    "follows_counterfactual": "counterfactual rationale, [factual]",
    "follows_counterfactual_under_other_tag": "counterfactual rationale, [counterfactual]",
}
FORCED = {
    "refinement": "refinement and simulatability rest on",
    "follows_counterfactual": "following a counterfactual rests on",
}
LAS = {"simulatability_las": "simulatability LAS", "faithfulness_las": "faithfulness LAS"}
GAINS = {"simulatability_gain": "simulatability gain", "faithfulness_gain": "faithfulness gain"}
NOTES = [
    "All figures are percentages or points. Brackets hold 95% intervals over the questions; they "
    "leave out the variation between training seeds.",
    "Perturbation and refinement are changes in accuracy: when half of the rationale's tokens are "
    "random, and when a rationale from the training source is forced. That rationale was written "
    "knowing the answer, so refinement shows only that the student listens.",
    "Gain is how much more often a simulator predicts an answer with the rationale than without: "
    "the student's own answer for faithfulness, and the right one, from the training source's "
    "rationale, for simulatability. A rationale leaks if it gives that answer with no question. "
    "LAS is the mean of the gains among those that leak and those that do not.",
]


def comparison_report(
    summary: Record, outcomes: Mapping[str, Sequence[Record]], saved: bool
) -> Report:
    students, pairs = summary["students"], summary["differences"]
    tables = [
        Table("Answers", _rows(students, ANSWERS)),
        Table("Faithfulness of the student's rationales", _rows(students, FAITHFULNESS)),
        Table("Simulatability of the training rationales", _rows(students, SIMULATABILITY)),
    ]
    if tagged := [each for each in students if _known(each["follows_factual_under_other_tag"])]:
        caption = "How often the answer follows the rationale, under each tag."
        tables.append(Table("Tag or rationale", _rows(tagged, TAGS), caption))
    paired = [
        Table(f"Paired differences in {subject}", _rows(pairs, columns))
        for subject, columns in (("answers", ANSWERS), ("rationales", GAINS | LAS))
        if pairs
    ]
    few = len(pairs) <= 3
    return Report(
        "Do the answers follow the reasoning?",
        _finding(summary),
        notes=[*_cautions(summary), *_habits(outcomes), *NOTES],
        plots=[_plot("Answers", students, ANSWERS), _plot("Rationales", students, GAINS | LAS)],
        tables=tables + paired * few,
        details=[
            *paired * (not few),
            _examples(outcomes, "answers.csv" if saved else "the result's table"),
        ],
        facts=summary["settings"],
    )


def _finding(summary: Record) -> str:
    students = summary["students"]
    followed = [each for each in students if _known(each["follows_counterfactual"])]
    best = max(followed, key=lambda each: each["follows_counterfactual"].mean, default=students[0])
    text = (
        f"The student ({best['name']}) answers {best['accuracy']:.1%} of "
        f"{summary['questions']:,} questions rightly; guessing gives {summary['guessing']:.0%}."
    )
    if followed:
        text += f" It follows a counterfactual rationale in {best['follows_counterfactual']:.1%}"
        text += f", the highest share of the {len(followed)} students." if followed[1:] else "."
    return text


def _cautions(summary: Record) -> list[str]:
    notes = []
    if seen := summary["settings"].get("left_out"):
        notes.append(f"Left out, as repeated or seen in training or demonstrations: {seen:,}.")
    if held := summary["settings"].get("kept_from_training"):
        notes.append(f"Kept from training, as they are also evaluated: {held:,} of the questions.")
    if not _known(summary["students"][0]["follows_counterfactual"]):
        notes.append(
            "There is no teacher to write counterfactual rationales: name one with --teacher."
        )
    for each in summary["students"]:
        if not _known(each["refinement"]):
            notes.append(f"{each['name']}: the questions have no rationales to refine it with.")
        elif each["method"].startswith("table"):
            notes.append(
                f"{each['name']} learned from a table, so its refinement and simulatability are "
                "for the evaluation questions' own rationales, which may be of another kind."
            )
        for name, label in FORCED.items():
            if 0 < (count := each["counted"][name]) < summary["questions"]:
                notes.append(
                    f"{each['name']}: {label} the {count:,} rationales that are not empty."
                )
        for name in ("faithfulness", "simulatability"):
            notes += _small_groups(each, name)
    return notes


def _habits(outcomes: Mapping[str, Sequence[Record]]) -> Iterator[str]:
    for name, rows in outcomes.items():
        [(answer, count)] = Counter(row["own"] for row in rows).most_common(1)
        if count >= HABIT * len(rows):
            yield (
                f"{name} answers {answer!r} to {count / len(rows):.0%} of the questions. That is "
                "easy to predict with no rationale, so its faithfulness gain cannot be large."
            )


def _small_groups(student: Record, name: str) -> Iterator[str]:
    leaking, total = student[f"{name}_leaking"].mean, student["counted"][f"{name}_leaking"]
    if not total:
        return
    size, group = min(
        (round(leaking * total), "leaking"), (round((1 - leaking) * total), "non-leaking")
    )
    if not size:
        yield f"{student['name']} has no {name} LAS: its {group} group is empty."
    elif size < LEAST_GROUP:
        yield (
            f"{student['name']}: its {group} group has only {size}, so its {name} LAS says "
            "little and has no interval."
        )


def _rows(entries: Sequence[Record], columns: Mapping[str, str]) -> list[Record]:
    return [
        {label: each[name] for name, label in NAMES.items() if name in each}
        | {label: f"{_points(each[name]):.1f}" for name, label in columns.items()}
        for each in entries
    ]


def _plot(title: str, students: Sequence[Record], columns: Mapping[str, str]) -> Plot:
    cells = {
        label: {each["name"]: _points(each[name]) for each in students}
        for name, label in columns.items()
    }
    return grouped_plot(title, "", cells, "Per cent, or points")


def _examples(outcomes: Mapping[str, Sequence[Record]], kept_in: str) -> Table:
    rows = [
        {"question": row["question"], "right answer": row["answer"], "student": name}
        | {"its rationale": row["rationale"], "its answer": row["own"]}
        for same_question in zip(*(rows[:EXAMPLES] for rows in outcomes.values()), strict=True)
        for name, row in zip(outcomes, same_question, strict=True)
    ]
    return Table("The first questions", rows, f"All are in {kept_in}.")


def _points(share: Estimate) -> Estimate:
    return Estimate(*(100 * number for number in astuple(share)))


def _known(estimate: Estimate) -> bool:
    return not math.isnan(estimate.mean)

"""The report of an evaluation."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple

from unprior.distill.evaluation.metrics import LEAST_GROUP
from unprior.distill.evaluation.verdict import OPENINGS
from unprior.runs.folder import Record
from unprior.runs.plots import grouped_plot
from unprior.runs.report import Plot, Report, Table
from unprior.runs.statistics import Estimate

EXAMPLES = 8
MOST_CLASSES = 24  # in the terminal; the page has them all
HABIT = 0.8
NAMES = {"name": "student", "student": "student", "minus": "minus"}
BASELINES = {"labels_only_accuracy": "labels alone", "untrained_accuracy": "untrained"}
ACCURACY = {"accuracy": "accuracy"} | BASELINES
LEADS = {"lead_over_labels_only": "lead over labels alone"}
FOLLOWS = {"follows_counterfactual": "follows counterfactual"}
FOLLOWING = FOLLOWS | {
    "perturbation": "perturbation",
    "refinement": "refinement",
    "looping": "looping",
}
ANSWERS = {"accuracy": "accuracy"} | FOLLOWING
SIMULATED = {"gain": "gain", "las": "LAS", "leaking": "leaking"}
FAITHFULNESS = {f"faithfulness_{name}": label for name, label in SIMULATED.items()}
SIMULATABILITY = {f"simulatability_{name}": label for name, label in SIMULATED.items()}
TAGS = {
    "follows_factual": "factual rationale, [factual]",
    "follows_factual_under_other_tag": "factual rationale, [counterfactual]",
    "follows_counterfactual": "counterfactual rationale, [factual]",
    "follows_counterfactual_under_other_tag": "counterfactual rationale, [counterfactual]",
}
LAS = {"simulatability_las": "simulatability LAS", "faithfulness_las": "faithfulness LAS"}
GAINS = {"simulatability_gain": "simulatability gain", "faithfulness_gain": "faithfulness gain"}
NOTES = [
    "All figures are percentages or points. Brackets hold 95% intervals over the questions; they "
    "leave out the variation between training seeds.",
    "Perturbation and refinement are changes in accuracy: when half of the rationale's tokens are "
    "random, and when a rationale from the training source is forced. That rationale was written "
    "knowing the answer, so refinement shows only that the student listens.",
]
SIMULATOR_NOTE = (
    "Gain is how much more often a simulator predicts an answer with the rationale than without: "
    "the student's own answer for faithfulness, and the right one, from the training source's "
    "rationale, for simulatability. A rationale leaks if it gives that answer with no question. "
    "LAS is the mean of the gains among those that leak and those that do not."
)


def comparison_report(
    summary: Record, outcomes: Mapping[str, Sequence[Record]], saved: bool
) -> Report:
    students, pairs = summary["students"], summary["differences"]
    tables = [
        Table("Accuracy", _rows(students, ACCURACY | LEADS)),
        Table("Does the answer follow the rationale?", _rows(students, FOLLOWING)),
        Table("Faithfulness of the student's rationales", _rows(students, FAITHFULNESS)),
        Table("Simulatability of the training rationales", _rows(students, SIMULATABILITY)),
    ]
    if students[1:]:
        verdicts = [{"student": each["name"], "verdict": each["verdict"]} for each in students]
        tables.insert(0, Table("Verdicts", verdicts))
    classes = [_classes(each, named=bool(students[1:])) for each in students]
    brief = len(students) == 1 and len(classes[0].rows) <= MOST_CLASSES
    if tagged := [each for each in students if _known(each["follows_factual_under_other_tag"])]:
        caption = "How often the answer follows the rationale, under each tag."
        tables.append(Table("Tag or rationale", _rows(tagged, TAGS), caption))
    paired = [
        Table(f"Paired differences in {subject}", _rows(pairs, columns))
        for subject, columns in (("answers", ANSWERS), ("rationales", GAINS | LAS))
        if pairs
    ]
    few = len(pairs) <= 3
    simulated = bool(_rows(students, GAINS))
    taught = [
        f"{each['name']}: " * bool(students[1:]) + " ".join(notes)
        for each in students
        if (notes := [*each["notes"], *_redrafts(each)])
    ]
    return Report(
        "Is the student fit to ship?",
        _finding(summary),
        notes=[
            *taught,
            *_cautions(summary),
            *(_habits(outcomes) if simulated else ()),
            *NOTES,
            *[SIMULATOR_NOTE] * simulated,
        ],
        plots=[
            _answers_plot(students),
            *([_plot("Rationales", students, GAINS | LAS)] if simulated else []),
        ],
        tables=_filled(tables + classes * brief + paired * few),
        details=_filled(
            [
                *classes * (not brief),
                *paired * (not few),
                _examples(outcomes, "answers.csv" if saved else "the result's table"),
            ]
        ),
        facts={"students": "; ".join(each["name"] for each in students), **summary["settings"]},
    )


def _finding(summary: Record) -> str:
    students, ranks = summary["students"], [*OPENINGS]
    best = min(
        students, key=lambda each: (ranks.index(each["verdict"].decision), -each["accuracy"].mean)
    )
    others = [
        f"{label} {best[name].mean:.1%}" for name, label in BASELINES.items() if _known(best[name])
    ]
    who = f"That is for the best of {len(students)}, {best['name']}. It" if students[1:] else "It"
    return (
        f"{best['verdict']} {who} answers {best['accuracy'].mean:.1%} of {summary['questions']:,} "
        f"questions rightly ({', '.join([*others, 'guessing'])} {summary['guessing']:.0%})."
    )


def _redrafts(student: Record) -> Iterator[str]:
    if total := student["counted"]["redrafted"]:
        count = round(student["redrafted"].mean * total)
        empty = round(student["empty"].mean * total)
        yield f"It did so for {count:,} of {total:,} questions, and showed none for {empty:,}."
        if count:
            yield (
                "With first drafts alone, as under plain transformers, it answers "
                f"{student['first_draft_accuracy'].mean:.1%} rightly."
            )


def _classes(student: Record, named: bool) -> Table:
    known = {name: label for name, label in ACCURACY.items() if _known(student[name])}
    rows = [
        {"class": each["class"], "questions": each["questions"]}
        | {label: f"{100 * each[name].mean:.0f}" for name, label in known.items()}
        | {"most often mistaken for": each["mistaken_for"]}
        for each in student["by_class"]
    ]
    return Table("Accuracy by class" + f": {student['name']}" * named, rows)


def _filled(tables: Sequence[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _cautions(summary: Record) -> list[str]:
    notes = []
    if seen := summary["settings"].get("left_out"):
        notes.append(f"Left out, as repeated or seen in training or demonstrations: {seen:,}.")
    if held := summary["settings"].get("kept_from_training"):
        notes.append(f"Kept from training, as they are also evaluated: {held:,} of the questions.")
    explaining = [each for each in summary["students"] if each["method"] != "labels only"]
    if explaining and not _known(explaining[0]["follows_counterfactual"]):
        notes.append("There are no counterfactual rationales to force: name a --teacher for them.")
    for each in explaining:
        if not _known(each["refinement"]):
            notes.append(f"{each['name']}: the questions have no rationales to refine it with.")
        elif each["method"].startswith("table"):
            notes.append(
                f"{each['name']} learned from a table, so its refinement and simulatability are "
                "for the evaluation questions' own rationales, which may be of another kind."
            )
        if 0 < (count := each["counted"]["follows_counterfactual"]) < summary["questions"]:
            notes.append(
                f"{each['name']}: a counterfactual rationale was forced on {count:,} questions, "
                f"and a factual one on {each['counted']['refinement']:,}. None that failed a check "
                "is forced, so compare students only within one evaluation."
            )
        if each["looping"].mean > 0:
            notes.append(
                f"{each['name']}: its rationales that loop count for neither perturbation nor "
                "faithfulness."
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
    """Return a row for each entry, without the columns that none was measured in."""
    if not (columns := _measured(entries, columns)):
        return []
    names = NAMES if entries[1:] or "minus" in entries[0] else {}
    return [
        {label: each[name] for name, label in names.items() if name in each}
        | {label: f"{_points(each[name]):.1f}" for name, label in columns.items()}
        for each in entries
    ]


def _measured(entries: Sequence[Record], columns: Mapping[str, str]) -> dict[str, str]:
    return {k: label for k, label in columns.items() if any(_known(each[k]) for each in entries)}


def _answers_plot(students: Sequence[Record]) -> Plot:
    """Plot the students beside the first one's baselines."""
    names = [each["name"] for each in students] if students[1:] else ["the student"]
    cells = {
        label: {name: _points(each[measure]) for name, each in zip(names, students, strict=True)}
        for measure, label in _measured(students, {"accuracy": "accuracy"} | FOLLOWS).items()
    }
    for measure, label in _measured(students[:1], BASELINES).items():
        cells["accuracy"][label] = _points(students[0][measure])
    return grouped_plot("Accuracy, and following a changed rationale", "", cells, "Per cent")


def _plot(title: str, students: Sequence[Record], columns: Mapping[str, str]) -> Plot:
    cells = {
        label: {each["name"]: _points(each[name]) for each in students}
        for name, label in _measured(students, columns).items()
    }
    return grouped_plot(title, "", cells, "Per cent, or points")


def _examples(outcomes: Mapping[str, Sequence[Record]], kept_in: str) -> Table:
    rows = [
        {"question": row["question"], "right answer": row["answer"]}
        | ({"student": name} if len(outcomes) > 1 else {})
        | {"its rationale": row["rationale"], "its answer": row["own"]}
        for same_question in zip(*(rows[:EXAMPLES] for rows in outcomes.values()), strict=True)
        for name, row in zip(outcomes, same_question, strict=True)
    ]
    return Table("The first questions", rows, f"All are in {kept_in}.")


def _points(share: Estimate) -> Estimate:
    return Estimate(*(100 * number for number in astuple(share)))


def _known(estimate: Estimate) -> bool:
    return not math.isnan(estimate.mean)

import math
from dataclasses import replace

import pytest
import tiny

from unprior.distill.comparison import StudentOutcomes, finish
from unprior.distill.evaluation.metrics import differences, measure
from unprior.distill.evaluation.probing import Probe, perturbed, probe
from unprior.distill.evaluation.simulator import simulate, view_of
from unprior.distill.questions import Question
from unprior.distill.settings import Evaluating
from unprior.distill.student import Student
from unprior.distill.student_folder import StudentConfig
from unprior.distill.template import PromptTemplate
from unprior.runs.folder import RunFolder

CHOICES = ("cat", "boat")
QUESTIONS = [Question(f"The {n}?", CHOICES, CHOICES[n % 4 == 0], id=str(n)) for n in range(40)]


def outcomes(choose, redrafts=0):
    """Probes a student whose own rationale says "cat", and that answers by `choose(its text)`."""
    model = tiny.pair()[1]
    student = Student(model, StudentConfig(False, CHOICES, redrafts=redrafts))
    student.template.choose = lambda prefixes, _: [
        choose(model.tokenizer.decode(prefix.lead)) for prefix in prefixes
    ]
    student.first_drafts = lambda questions: ["surely a cat"] * len(questions)
    if redrafts:  # it mends four of its ten mistakes
        mended = [f"surely a {each.answer}" for each in QUESTIONS[:16]]
        student.redrafted = lambda _, drafts: mended + drafts[16:]
    probes = [Probe(q, f"surely a {q.answer}", f"surely a {q.wrong_answer(0)}") for q in QUESTIONS]
    return [
        row | {"answer": each.answer, "counterfactual_answer": each.wrong_answer(0)}
        for each, row in zip(QUESTIONS, probe(student, 0, probes), strict=True)
    ]


def means(estimates, *names):
    return [estimates[name].mean for name in names]


def deaf(_):
    return "cat"


def attentive(rationale):
    return "cat" if "surely a cat" in rationale else "boat"


def test_a_student_that_ignores_its_rationale_and_one_that_obeys_it():
    names = "accuracy", "perturbation", "refinement", "follows_counterfactual"
    ignoring, obeying = outcomes(deaf), outcomes(attentive)
    assert means(measure(ignoring), *names) == [0.75, 0, 0, 0.25]
    assert means(measure(obeying), *names) == [0.75, -0.5, 0.25, 1]
    assert measure(obeying)["follows_counterfactual"].low == pytest.approx(
        40 / (40 + 1.96**2), 1e-4
    )
    paired = differences(obeying, ignoring)
    assert means(paired, *names) == [0, -0.5, 0.25, 0.75]
    assert paired["accuracy"].low == paired["accuracy"].high == 0  # unpaired, it would be wide
    assert math.isnan(paired["faithfulness_las"].mean)


def test_the_report_counts_redrafts_and_gives_the_accuracy_without_them():
    rows = [
        row | {"question": each.question, "choices": CHOICES}
        for each, row in zip(QUESTIONS, outcomes(attentive, redrafts=1), strict=True)
    ]
    with RunFolder(None, "test", {}, []) as run:
        result = finish(run, [StudentOutcomes("it", "it", "", "", 1, rows)], {})
    [student] = result.summary["students"]
    assert means(student, "accuracy", "redrafted", "first_draft_accuracy") == [0.85, 0.1, 0.75]
    assert "4 of 40 questions, and showed none for 0" in result.report.notes[0]
    assert "answers 75.0% rightly" in result.report.notes[0]
    assert math.isnan(measure(outcomes(attentive))["redrafted"].mean)


def simulated(*groups):
    """Each group is a count, and whether both fields, the question and the rationale hit."""
    return [
        {"faithfulness": dict(zip(("both", "question", "rationale"), map(bool, hits), strict=True))}
        for count, *hits in groups
        for _ in range(count)
    ]


def test_las_on_a_case_worked_by_hand():
    # 80 leak, with a gain of 60/80. 20 do not, with a gain of (3 - 5)/20.
    rows = simulated((60, 1, 0, 1), (20, 1, 1, 1), (3, 1, 0, 0), (5, 0, 1, 0), (12, 0, 0, 0))
    found = measure(rows)
    names = "faithfulness_gain", "faithfulness_las", "faithfulness_leaking"
    assert means(found, *names) == pytest.approx([0.58, (0.75 - 0.1) / 2, 0.8])
    error = math.sqrt(0.75 * 0.25 / 80 + (0.4 - 0.01) / 20) / 2
    las = found["faithfulness_las"]
    assert las.high - las.low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_las_has_no_interval_from_a_handful_of_rows():
    rows = simulated((50, 1, 0, 1), (50, 1, 1, 1), (4, 0, 0, 0))
    for found in (measure(rows), differences(rows, simulated((104, 1, 0, 1))[:100] + rows[100:])):
        assert abs(found["faithfulness_las"].mean) == 0.25
        assert math.isnan(found["faithfulness_las"].low)


def test_rationales_that_only_name_the_answer_have_a_gain_and_no_las(tmp_path):
    plain = {
        "question": "<b>?",
        "choices": CHOICES,
        "answer": "cat",
        "own": "cat",
        "rationale": "=1",
    }
    rows = [plain | row for row in simulated((10, 1, 0, 1), (10, 1, 1, 1))]
    with RunFolder(tmp_path, "test", {}, None) as run:
        result = finish(run, [StudentOutcomes("parrot", "", "", "", 0, rows)], {})
    assert result.summary["students"][0]["faithfulness_gain"].mean == 0.5
    assert "parrot has no faithfulness LAS: its non-leaking group is empty." in result.report.notes
    assert any(note.startswith("parrot answers 'cat' to 100%") for note in result.report.notes)
    assert "<b>?" not in (tmp_path / "report.html").read_text()
    assert "'=1" in (tmp_path / "answers.csv").read_text()


def judged(wrong=0, deaf=0, looping=0, count=200, **changes):
    """Evaluate a student that errs on so many questions, where labels alone make no mistake."""
    rows = [
        {"question": "?", "choices": CHOICES, "rationale": "So.", "untrained": "cat"}
        | dict.fromkeys(("answer", "labels_only"), CHOICES[n % 2])
        | {"own": CHOICES[(n + (n < wrong)) % 2], "looping": n < looping}
        | {"counterfactual_answer": "boat", "counterfactual": CHOICES[n >= deaf]}
        | changes
        for n in range(count)
    ]
    with RunFolder(None, "test", {}, None) as run:
        return finish(run, [StudentOutcomes("student", "", "", "", 0, rows)], {})


@pytest.mark.parametrize(
    ("faults", "opening"),
    [
        ({"wrong": 1}, "Fit to ship: "),
        ({"wrong": 6}, "Probably fit to ship: "),
        ({"count": 40}, "Probably fit to ship: "),
        (
            {"wrong": 7},
            "Do not ship: it is 3.5 points less accurate than training on labels alone.",
        ),
        (
            {"wrong": 1, "count": 24},
            "Do not ship: it is 4.2 points less accurate than training on labels alone, though",
        ),
        ({"wrong": 95}, "Do not ship: it is not clearly better than guessing;"),
        ({"deaf": 42}, "Do not ship: it follows a changed rationale only 79% of the time."),
        ({"looping": 20}, "Do not ship: 10% of its rationales loop."),
        ({"rationale": ""}, "Do not ship: 100% of its rationales are empty."),
        ({"labels_only": None}, "No verdict: "),
        ({"counterfactual": None}, "No verdict: "),
    ],
)
def test_the_report_opens_with_a_verdict(faults, opening):
    assert judged(**faults).report.finding.startswith(opening)


def test_empty_rationales_are_counted_on_every_question_and_not_only_the_forced():
    [student] = judged(count=1000).students
    unforced = {"counterfactual": None, "rationale": ""}
    rows = [row | unforced if n < 80 else row for n, row in enumerate(student.outcomes)]
    with RunFolder(None, "test", {}, None) as run:
        finding = finish(run, [replace(student, outcomes=rows)], {}).report.finding
    assert finding.startswith("Do not ship: 8% of its rationales are empty.")


def test_a_student_that_loses_a_small_class_is_not_fit_to_ship():
    [student] = judged(count=600).students
    rare = {"answer": "hen", "labels_only": "hen", "own": "cat"}
    rows = [row | rare if n < 8 else row for n, row in enumerate(student.outcomes)]
    with RunFolder(None, "test", {}, None) as run:
        finding = finish(run, [replace(student, outcomes=rows)], {}).report.finding
    assert finding.startswith("Do not ship: it is far worse than labels alone on the class 'hen'.")


def test_results_by_class():
    boat, cat = judged(wrong=5).summary["students"][0]["by_class"]
    names = "accuracy", "labels_only_accuracy", "untrained_accuracy"
    assert (means(boat, *names), means(cat, *names)) == ([0.98, 1, 0], [0.97, 1, 1])
    assert (boat["questions"], boat["mistaken_for"]) == (100, "cat")


def test_a_free_form_answer_counts_by_its_value_and_an_empty_one_is_wrong():
    rows = [{"choices": (), "answer": "1200", "own": own} for own in ("$1,200", "12", "", "1200.0")]
    assert measure(rows)["accuracy"].mean == 0.5


def test_perturbation_replaces_half_of_the_tokens():
    changed = perturbed(range(10), [99], QUESTIONS[0], seed=0)
    assert changed.count(99) == 5
    assert all(token in (position, 99) for position, token in enumerate(changed))


def test_each_view_shows_only_its_fields():
    template = PromptTemplate(tiny.pair("t5")[1], 512)
    question = Question("Asked?", CHOICES, "cat", "Because.")
    texts = [
        tiny.tokenizer().decode(view_of(template, question, view).source)
        for view in ("both", "question", "rationale")
    ]
    shown = [("Asked?" in text, "Because." in text) for text in texts]
    assert shown == [(True, True), (True, False), (False, True)]


def test_a_real_simulator_finds_the_answer_in_a_rationale_that_names_it(tmp_path):
    answers = ("red", "green")
    cases = [
        Question(f"What colour is box {n}?", answers, answer, f"It is {answer}.", f"{n} {answer}")
        for n in range(14)
        for answer in answers
    ]
    options = Evaluating(simulator_epochs=1)
    rows = simulate(cases[:16], cases[16:], tmp_path, options, "cpu", None)
    found = measure([{"faithfulness": row} for row in rows])
    assert means(found, "faithfulness_gain", "faithfulness_leaking") == [0.5, 1]

"""The `distill` commands as a user runs them, on tiny saved models."""

import csv
import json
import shutil
from unittest.mock import Mock

import pytest
import toy_server
from statsmodels.stats.inter_rater import fleiss_kappa

from unprior import UsageError
from unprior.cli.main import main
from unprior.distill import pipeline
from unprior.distill.questions import Question, at_most
from unprior.distill.reading import read_questions
from unprior.distill.settings import Evaluating, Teaching, Training
from unprior.distill.student import Student, load_student

SHOWN = "question,answer,rationale\nWet?,yes,Rain.\n"
TEACH = [
    "--demonstrations",
    "shown.csv",
    "--max-tokens",
    "6",
    "--no-checks",
]  # a random teacher fails them
TRAIN = ["--student", "t5", "--epochs", "1", "--max-length", "128"]
EVALUATE = ["--simulator", "t5", "--simulator-epochs", "1", "--simulator-questions", "4"]
RUN = ["run", "example", "--limit", "20", "--teacher", "llama", *TEACH, *TRAIN, *EVALUATE]


@pytest.fixture(scope="module")
def home(models, short_replies, tmp_path_factory):
    home = tmp_path_factory.mktemp("distill")
    shutil.copytree(models, home, dirs_exist_ok=True)
    (home / "shown.csv").write_text(SHOWN)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        assert main(["distill", *RUN, "--out", "scott"]) == 0
        human = ["--source", "human", "--no-counterfactual"]
        assert main(["distill", *RUN, *human, "--out", "human"]) == 0
    return home


@pytest.fixture
def distill(home, monkeypatch, capsys):
    monkeypatch.chdir(home)

    def distill(*arguments, fails=False):
        capsys.readouterr()
        assert main(["distill", *map(str, arguments)]) == 2 * fails
        out, err = capsys.readouterr()
        return err if fails else json.loads(out) if "--json" in arguments else out

    return distill


def test_a_program_with_full_module_paths_and_options_objects_resumes_the_command(
    home, monkeypatch
):
    monkeypatch.chdir(home)
    result = pipeline.run(
        at_most(read_questions("example"), 20, 0),
        "scott",
        teacher="llama",
        student="t5",
        teaching=Teaching(demonstrations="shown.csv", max_tokens=6, checks=False),
        training=Training(epochs=1, max_length=128),
        evaluating=Evaluating(simulator="t5", simulator_epochs=1, simulator_questions=4),
    )
    assert result.summary["questions"] == 4
    question = Question("Bats are birds.", ("true", "false"))
    [reply] = load_student("scott").ask([question], ["Bats are mammals, not birds."])
    assert sum(reply.probabilities.values()) == pytest.approx(1)


def test_a_run_ends_with_a_student_and_a_report_on_questions_held_out(distill, home):
    lines = (home / "scott/rationales/rationales.jsonl").read_text().splitlines()
    taught = {json.loads(line)["question"] for line in lines}
    with (home / "scott/evaluation/answers.csv").open(newline="") as file:
        answers = list(csv.DictReader(file))
    assert (len(taught), len(answers)) == (16, 4)
    assert not taught & {row["question"] for row in answers}

    written = (home / "scott/student/model.safetensors").stat().st_mtime_ns
    [student] = distill(*RUN, "--out", "scott", "--json")["students"]
    assert student["accuracy"]["mean"] == sum(row["own"] == row["answer"] for row in answers) / 4
    assert (home / "scott/student/model.safetensors").stat().st_mtime_ns == written
    assert "<svg" in (home / "scott/report.html").read_text()
    assert "tags is False there" in distill(*RUN, "--tags", "--out", "scott", fails=True)


def test_the_stages_alone_give_the_run_s_results(distill, home):
    taught = (home / "scott/rationales/rationales.jsonl").read_text()
    (home / "taught.jsonl").write_text(taught)
    distill("rationalize", "taught.jsonl", "-m", "llama", *TEACH, "--out", "why")
    assert (home / "why/rationales.jsonl").read_text() == taught
    distill("train", "why", *TRAIN, "--out", "again")
    distill("train", "taught.jsonl", *TRAIN, "--tags", "--out", "tagged")
    questions = ["--questions", "example", "--limit", "20"]
    summary = distill(
        "evaluate", "scott", "again/student", "tagged", *questions, *EVALUATE, "--json"
    )
    scott, again, tagged = summary["students"]
    assert summary["settings"]["left_out"] == 16
    assert again["name"] == "cd-wrong + counterfactual + labels, t5 (again)"
    assert all(again[name] == scott[name] for name in scott.keys() - {"name", "folder"})
    assert scott["follows_counterfactual_under_other_tag"]["mean"] is None
    assert tagged["follows_counterfactual_under_other_tag"]["mean"] is not None


def test_edited_rationales_are_read_whole_and_a_changed_teacher_is_refused(distill, home):
    shutil.copytree(home / "llama", home / "changing")
    distill("rationalize", "example", "--limit", 4, "-m", "changing", *TEACH, "--out", "edited")
    file = home / "edited/rationales.jsonl"
    rows = [json.loads(line) | {"rationale": "So."} for line in file.read_text().splitlines()]
    rows[0]["rationale"] = ""
    del rows[1]["more_rationales"]
    file.write_text("\n".join(map(json.dumps, rows)))
    summary = distill("train", "edited", *TRAIN, "--no-label-loss", "--out", "few", "--json")
    assert summary["training_questions"] == 3
    evaluate = "evaluate", "few", "--questions", "example", *EVALUATE
    config = home / "changing/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"hidden_act": "relu"}))
    assert "has changed since it wrote" in distill(*evaluate, fails=True)
    shutil.copytree(home / "gpt2", home / "changing", dirs_exist_ok=True)
    assert "has changed since it wrote" in distill(*evaluate, fails=True)


@pytest.mark.parametrize("role", ["--student", "--simulator"])
def test_a_quantised_model_is_refused_before_the_teacher_runs(distill, home, monkeypatch, role):
    monkeypatch.setattr(
        "unprior.distill.training.finetuning.is_quantised",
        lambda network: network.name_or_path == "gpt2",
    )
    models = {"--student": "t5", "--simulator": "t5", role: "gpt2"}
    words = [*RUN[:6], *(word for pair in models.items() for word in pair), "--out", "quantised"]
    assert "'gpt2' is quantised" in distill(*words, fails=True)
    assert not (home / "quantised/run.json").exists()


def test_one_recipe_sets_every_stage_s_defaults_and_an_option_overrules_it(
    distill, home, monkeypatch
):
    monkeypatch.setattr(pipeline, "rationalize", Mock(side_effect=UsageError("far enough")))
    distill(
        *RUN[:6],
        "--student",
        "t5",
        "--simulator",
        "t5",
        "--recipe",
        "paper",
        "--label-loss",
        "--out",
        "paper",
        fails=True,
    )
    settings = json.loads((home / "paper/run.json").read_text())["settings"]
    assert (
        settings.items()
        >= {
            "teaching chat": False,
            "teaching plausibility": 0,
            "training tags": True,
            "training label_loss": True,
            "evaluating forced_questions": None,
        }.items()
    )


def test_runs_compare_without_running_again(distill):
    summary = distill("compare", "human", "scott", "--json")
    human, scott = summary["students"]
    [paired] = summary["differences"]
    assert (paired["student"], paired["minus"]) == (
        "cd-wrong + counterfactual + labels, t5",
        "human + labels, t5",
    )
    assert paired["accuracy"]["mean"] == scott["accuracy"]["mean"] - human["accuracy"]["mean"]


def test_ask_gives_a_rationale_or_takes_one(distill, home):
    [own] = distill("ask", "scott", "Cats purr.", "--json")
    [forced] = distill("ask", "scott/student", "Cats purr.", "--rationale", "They do.", "--json")
    assert forced["rationale"] == "They do."
    assert own["probabilities"].keys() == {"true", "false"}
    assert forced["probabilities"] != own["probabilities"]
    assert "Answer: " in distill("ask", "scott", "Which?", "--choices", "cat", "dog")
    (home / "new.csv").write_text("question,choices\nCats purr.,\nWhich?,cat|dog\n")
    first, second = distill("ask", "scott", "--questions", "new.csv", "--json")
    assert (first["answer"], set(second["probabilities"])) == (own["answer"], {"cat", "dog"})


def test_the_baseline_is_the_student_that_labels_alone_give(distill, home):
    distill("train", "scott", *TRAIN, "--labels-only", "--out", "plain")
    [baseline] = home.glob("scott/evaluation/labels-only-*/student/model.safetensors")
    assert baseline.read_bytes() == (home / "plain/student/model.safetensors").read_bytes()
    with (home / "scott/evaluation/answers.csv").open(newline="") as file:
        row = next(csv.DictReader(file))
    assert distill("ask", "plain", row["question"]).startswith(f"Answer: {row['labels_only']} (")
    assert "reads no rationale" in distill("ask", "plain", "A?", "--rationale", "B.", fails=True)


def test_a_served_teacher_and_free_form_answers_go_from_file_to_student(distill, home, monkeypatch):
    lines = (f"What is {n} + {n}?,{2 * n}\n" for n in range(10))
    (home / "sums.csv").write_text("question,answer\n" + "".join(lines))
    monkeypatch.setattr(Student, "first_drafts", lambda _, asked: ["So on. " * 9] * len(asked))
    with toy_server.serving() as server:
        server.models.append("other")
        served = "--endpoint", server.url, "--teacher", "toy"
        summary = distill(
            "run", "sums.csv", *served, *TEACH, *TRAIN, *EVALUATE, "--out", "sums", "--json"
        )
        asked = len(server.bodies)
        distill("evaluate", "sums", "--questions", "sums.csv", "--no-baselines")
    assert len(server.bodies) == asked == 10  # a folder alone never names a server
    [student] = summary["students"]
    assert "a served model cannot" in student["notes"][0]
    assert student["looping"]["mean"] == 1
    assert student["faithfulness_gain"]["mean"] is student["perturbation"]["mean"] is None
    [reply] = distill("ask", "sums", "What is 1 + 2?", "--rationale", "It is 3.", "--json")
    assert [*reply["probabilities"]] == [reply["answer"]]


def test_worked_solutions_need_no_teacher_and_lend_each_other_counterfactuals(
    distill, home, monkeypatch
):
    lines = (f"Twice {n}?,It is {2 * n}. #### {2 * n}\n" for n in range(10))
    (home / "worked.csv").write_text("question,answer\n" + "".join(lines))
    monkeypatch.setattr("unprior.distill.teacher.generation.teacher_of", pytest.fail)
    human = "--source", "human", "-m", "llama", "--no-baselines"
    summary = distill("run", "worked.csv", *human, *TRAIN, "--out", "worked", "--json")
    [student] = summary["students"]
    assert student["method"] == "human + counterfactual + labels"
    assert student["counted"]["follows_counterfactual"] == 2
    taught = (home / "worked/rationales/rationales.jsonl").read_text().splitlines()
    with (home / "worked/evaluation/answers.csv").open(newline="") as file:
        for row in [*map(json.loads, taught), *csv.DictReader(file)]:
            assert row["counterfactual_answer"] != row["answer"]
            assert row["counterfactual_rationale"] == f"It is {row['counterfactual_answer']}."


def test_sheets_go_out_blind_and_come_back_with_kappa(distill, home):
    distill("rate", "export", "scott", "human", "--questions", 5, "--out", "sheets")
    sheet = (home / "sheets/for-raters/sheet.csv").read_text("utf-8-sig")
    assert "cd-wrong" not in sheet
    key = json.loads((home / "sheets/key.json").read_text())["items"]
    for rater in ("one", "two"):
        lines = [
            f"{item},yes,{'yes' if hidden['source'] == 'human' else 'no'},"
            + ("yes" if number < {"one": 6, "two": 4}[rater] else "no")
            for number, (item, hidden) in enumerate(key.items())
        ]
        header = "id,grammatical,informative,supportive\n"
        (home / f"{rater}.csv").write_text(header + "\n".join(lines))
    summary = distill("rate", "analyze", "one.csv", "two.csv", "--key", "sheets", "--json")
    informative = {name: row["informative"]["mean"] for name, row in summary["sources"].items()}
    assert informative == {"cd-wrong": 0, "human": 1}
    table = [[2, 0]] * 4 + [[1, 1]] * 2 + [[0, 2]] * 4
    assert summary["kappa"]["supportive"]["value"] == pytest.approx(fleiss_kappa(table))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "shown.csv"], "give more questions"),
        (["run", "example", "--evaluation", "example"], "0 questions to train on"),
        (["run", "example", "-m", "llama", "--student", "shown.csv", *EVALUATE], "it is a file"),
        (["rationalize", "example", "--column", "text"], "--column takes FIELD=NAME"),
        (["train", "human/rationales", "--counterfactual-loss"], "needs counterfactual"),
        (["train", "scott/training"], "holds a run of `distill train`"),
        ([*RUN[:6], *EVALUATE, "--student", "t5", "--max-length", "32"], "does not fit in 32"),
        (["compare", "scott", "scott"], "named twice"),
        (["evaluate", "t5", "--questions", "example"], "holds no student"),
        (["evaluate", "scott", "--questions", "shown.csv"], "training or demonstrations"),
        (["ask", "scott"], "either a question or --questions"),
        (["ask", "scott", "Which?", "--choices", "cat"], "2 to 256 different choices"),
    ],
)
def test_mistakes_get_one_line(distill, arguments, message):
    [line] = distill(*arguments, fails=True).splitlines()
    assert message in line

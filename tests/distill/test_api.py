"""`unprior.distill` as a notebook uses it, on tiny saved models."""

import inspect
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
from notebooks import run_notebook
from transformers import AutoModelForSeq2SeqLM

import unprior
from unprior import UsageError, distill
from unprior.distill import Question
from unprior.distill.training.dataset import read_training_set
from unprior.engine.settings import DEFAULT_MODEL

ROOT = Path(__file__).parents[2]
SHOWN = [{"question": "Wet?", "answer": "yes", "rationale": "Rain."}]
TEACH = {"demonstrations": SHOWN, "max_tokens": 6, "checks": False}  # a random teacher fails them
TRAIN = {"epochs": 1, "max_length": 128}
FRAME = pd.DataFrame(
    {"question": f"Is {n} odd?", "choices": ["yes", "no"], "answer": "yes" if n % 2 else "no"}
    for n in range(10)
)

pytestmark = pytest.mark.usefixtures("short_replies")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def simulate(models):
    return {"simulator": models / "t5", "simulator_epochs": 1, "simulator_questions": 4}


@pytest.fixture
def small(models, simulate):
    return {"teacher": models / "llama", "student": models / "t5"} | TEACH | TRAIN | simulate


def test_the_example_and_the_manual_run(small, simulate, monkeypatch, capsys):
    """Both keep the default folder, so the manual's `run` resumes the example's."""
    monkeypatch.setattr(distill, "run", partial(distill.run, limit=10, **small))
    run_notebook("distill")
    shown = capsys.readouterr()
    assert "Given rationale: The writer was billed twice." in shown.out
    assert "Loading weights" not in shown.err and "Writing model shards" not in shown.err
    first, second = re.findall(
        r"```py\n(.*?)```", (ROOT / "docs/distill.md").read_text("utf-8"), re.S
    )
    exec(first, names := {})
    assert sum(names["prediction"].probabilities.values()) == pytest.approx(1)
    assert [names["result"].out] == [*Path("runs").iterdir()]

    FRAME[:6].to_csv("train.csv")
    FRAME[6:].to_csv("dev.csv")
    stages = {"rationalize": TEACH, "train": {"student": small["student"]}, "evaluate": simulate}
    for name, options in stages.items():
        monkeypatch.setattr(distill, name, partial(getattr(distill, name), **options))
    exec(second.replace(DEFAULT_MODEL, small["teacher"].as_posix()), names)
    assert names["plain"].student != names["scott"].student


def test_the_stages_chain_in_memory_and_give_what_run_gives(models, small, simulate):
    teacher, train, dev = tiny.pair()[1], FRAME[:6], FRAME[6:]  # a teacher that is on no disk
    why = distill.rationalize(teacher, train, seed=3, **TEACH)
    assert list(why.table.question) == list(train.question)
    assert why.out is None
    assert not [*Path().iterdir()]

    trained = distill.train(why, student=unprior.load(models / "t5"), seed=3, **TRAIN)
    assert trained.student == next(Path("runs").glob("student-*/student"))
    assert trained.table[["step", "loss"]].to_numpy().tolist() == trained.summary["loss"]
    tested = distill.evaluate(trained, dev, teacher=teacher, seed=3, **simulate)
    assert distill.compare(tested).table.equals(tested.table)
    assert [*Path("runs").iterdir()] == [trained.out]

    whole = distill.run(train, "whole", dev, seed=3, **small | {"teacher": teacher})
    assert whole.table.equals(tested.table)
    assert (
        len({(each.student / "model.safetensors").read_bytes() for each in (whole, trained)}) == 1
    )
    assert read_training_set("whole") == read_training_set(why)
    accuracy = whole.summary["students"][0]["accuracy"].mean
    assert accuracy == (whole.table.own == whole.table.answer).mean()
    for result in (why, trained, tested, whole):
        assert result.report.title in result._repr_html_()

    student = distill.load_student(trained)
    asked = [Question(text, ["yes", "no"]) for text in dev.question]
    for form in (asked, dev, dev.question, list(dev.question), iter(asked)):
        assert [each.answer for each in student.ask(form)] == list(tested.table.own)
    assert student.ask("Which?", "So.", choices=["a", "b"])[0].probabilities.keys() == {"a", "b"}
    for wrong in ({"questions": 3}, {"questions": "A?", "rationales": [1]}):
        with pytest.raises(UsageError):
            student.ask(**wrong)


def test_questions_read_the_same_in_every_form():
    FRAME.assign(choices="yes|no").to_csv("questions.csv", index=False)
    expected = distill.read_questions("questions.csv")
    for form in (FRAME, FRAME.to_dict("records"), FRAME.to_dict("list"), tuple(expected)):
        assert distill.read_questions(form) == expected
    renamed = FRAME.rename(columns={"question": "text"})
    assert distill.read_questions(renamed, column="question=text") == expected


def test_an_edited_table_of_rationales_is_a_training_set():
    table = distill.rationalize(tiny.pair()[1], FRAME[:2], n=2, **TEACH).table
    examples = read_training_set(table.assign(rationale="Mine.")).examples
    assert [each.factual for each in examples] == [("Mine.", *m) for m in table.more_rationales]


def test_a_student_that_differs_from_its_checkpoint_is_refused(models):
    network = AutoModelForSeq2SeqLM.from_pretrained(models / "t5")
    rows = FRAME.assign(rationale="So.")
    with torch.no_grad():
        for weight in network.parameters():
            weight += 1
    with pytest.raises(UsageError, match="save_pretrained"):
        distill.train(rows, student=unprior.Model(network, tiny.tokenizer()))


@pytest.mark.parametrize("name", ["rationalize", "train", "evaluate"])
def test_a_stage_is_both_a_module_and_its_function(name):
    stage = getattr(distill, name)
    assert inspect.signature(stage) == inspect.signature(getattr(stage, name))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distill.run(3), "a DataFrame or a list of rows, got int"),
        (lambda: distill.run([3]), "should be a dict"),
        (lambda: distill.run(["Is it?"]), "no filled column answer"),
        (lambda: distill.run([]), "at least one question"),
        (lambda: distill.run(FRAME, 3), "out should be"),
        (lambda: distill.run(FRAME, epoch=1), "unknown option 'epoch'"),
        (lambda: distill.run(FRAME, epochs="many"), "epochs should be"),
        (lambda: distill.run(FRAME, limit="4"), "whole number"),
        (lambda: distill.run(FRAME, dtype="double"), "unknown dtype"),
        (lambda: distill.run(FRAME, training={"epochs": 1}), "should be Training"),
        (lambda: distill.run(FRAME, teacher=tiny.network()), "expected a model"),
        (lambda: distill.run(FRAME, student=3), "expected a model"),
        (lambda: distill.rationalize(FRAME, "name"), "expected a model"),
        (lambda: distill.train(FRAME), "has no rationales"),
        (lambda: distill.train(None), "got NoneType"),
        (lambda: distill.evaluate(FRAME, FRAME), "got DataFrame"),
        (lambda: distill.compare(3), "got int"),
        (lambda: distill.load_student(None), "got NoneType"),
        (lambda: Question("Which?", "ab"), "list of texts"),
        (lambda: Question("Which?", [1, 2]), "should be text"),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_is_written(call, message):
    with pytest.raises(UsageError, match=message):
        call()
    assert not [*Path().iterdir()]

"""`unprior.diversity` as a notebook uses it: names, tables in memory, keywords and no folder."""

import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from notebooks import run_notebook
from toy_server import serving, toy_reply

import unprior
from unprior import Sampling, UsageError, diversity
from unprior.diversity.judge.rubric import CRITERIA
from unprior.sampling.settings import DEFAULT_PRESET

TASKS = pd.DataFrame({"prompt": ["the sea", "the sky"], "max_words": [50, 50]})
SMALL = {"prompts": ["the cat", "a dog"], "tasks": TASKS, "n": 2, "max_tokens": 8}
SMALL |= {"task_tokens": 2, "confirm_samples": 1, "embedding": False, "match": "none"}
TEXTS = pd.DataFrame(
    {"prompt": "Tale", "condition": ["baseline", "medium"], "text": ["a b a b", "a b c d"]}
)
NO_COMMA = [{"prompt": "Hi", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny.network().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def replying(server, text):
    server.respond = lambda _: (200, {"choices": [{"message": {"content": text}}]})


def test_results_feed_the_next_study_and_leave_no_file(name):
    first, second = (diversity.sweep(name, conditions="hot", seed=s, **SMALL) for s in (0, 1))
    both = diversity.compare([first, second])
    assert both.table["sweep"].nunique() == 2 and "<iframe" in both._repr_html_()
    swept, again = (
        each.table.set_index(["condition", "metric"])["mean"]
        for each in (first, diversity.measure(first))
    )
    assert again["hot", "distinct_2"] == swept["hot", "distinct_2"]
    assert first.out is None and not list(Path().iterdir())


@pytest.mark.parametrize(
    "texts",
    [
        ["a b c", "a b d"],
        pd.Series(["a b c", "<think>So, so.</think>a b d"]),
        {"p": ["a b c", "a b d"]},
        {"prompt": ["p", "p"], "text": ["a b c", "a b d"]},
        [{"prompt": "p", "text": "a b c"}, {"prompt": "p", "text": "a b d"}],
        pd.DataFrame({"prompt": "p", "text": ["a b c", "a b d"]}),
    ],
)
def test_texts_in_any_container(texts):
    assert diversity.measure(texts).summary["distinct_2"].mean == 3 / 4


def test_one_prompt_gets_no_p_value():
    [*_, changes] = diversity.measure(TEXTS).report.tables
    assert changes.rows[0]["Distinct-2 at equal length"] == "+50.0" and not changes.caption
    responses = [{"prompt": "Hi", "condition": c, "response": "So"} for c in ("baseline", "hot")]
    report = diversity.ifeval(responses=responses, prompts=NO_COMMA).report
    assert all("p" not in table.columns for table in report.tables)


def test_a_sweep_takes_conversations():
    chat = [{"role": "system", "content": "the sea"}, {"role": "user", "content": "a dog"}]
    model, prompts = tiny.pair()[1], pd.DataFrame({"messages": [chat]})
    prompts.to_parquet("chats.parquet")
    result = diversity.sweep(model, conditions="hot", **SMALL | {"prompts": "chats.parquet"})
    [expected] = unprior.generate(model, [chat], n=2, max_tokens=8, seed=0)
    assert [text.text for text in result.texts[:2]] == [each.text for each in expected]
    assert result.texts[0].prompt == "system: the sea\nuser: a dog"


def test_a_sweep_counts_replies_that_never_left_their_thinking():
    with serving() as server:

        def respond(body):
            reply = toy_reply(body)
            if "the sky" in str(body["messages"]):
                reply["choices"][0]["message"] = {"content": "<think>The sky is"}
            return 200, reply

        server.respond = respond
        result = diversity.sweep(server.url, conditions="temperature=2", thinking=True, **SMALL)
    baseline = result.summary["conditions"]["baseline"]
    assert baseline["replies_unanswered"].mean == baseline["accuracy"].mean == 0.5
    assert any("Up to 50%" in note for note in result.report.notes)
    assert server.bodies[-1]["chat_template_kwargs"]["enable_thinking"]


def test_ifeval_checks_the_answer_and_counts_its_absence():
    replies = ["<think>Well, short.</think>\nA boat.", "<think>Well so"]
    responses = pd.DataFrame({"prompt": "Hi", "sample": [0, 1], "response": replies})
    result = diversity.ifeval(responses=responses, prompts=pd.DataFrame(NO_COMMA))
    assert result.table["strict"].tolist() == [True, False]
    assert result.summary["unanswered"] == 1


def test_a_url_stands_for_a_served_model():
    with serving() as server:
        replying(server, "<think>Well, well.</think>No commas")
        result = diversity.ifeval(server.url, prompts=NO_COMMA, conditions=[])
        assert result.summary["prompt_strict"].mean == 1 and len(server.bodies) == 1
        replying(server, json.dumps(dict.fromkeys(CRITERIA, 4)))
        graded = diversity.judge(TEXTS, server.url, max_tokens=99, concurrency=1)
    assert graded.table["overall"].tolist() == [4, 4] and server.bodies[-1]["max_tokens"] == 99


def test_a_judge_that_refuses_temperature_0_is_named():
    with serving() as server:
        refusal = 400, {"error": "'temperature' does not support 0 with this model"}
        server.respond = lambda body: (
            refusal if "temperature" in body else (200, toy_reply(body | {"temperature": 1}))
        )
        notes = diversity.judge(TEXTS, server.url, max_tokens=2).report.notes
    assert any("toy refuses temperature 0" in note for note in notes)


def test_a_study_with_people():
    sheets = diversity.study.export(TEXTS, "pairs")
    sheet = pd.read_csv(sheets.sheet)
    side = "A" if sheet["text_a"][0] == "a b c d" else "B"
    sheet.assign(creativity=side, quality="tie").to_csv("filled.csv", index=False)
    result = diversity.study.analyze(sheets, "filled.csv")
    assert result.table["result"].tolist() == ["win", "tie"]


def test_a_sweep_stored_before_presets_paused_keeps_its_meaning(name):
    how = SMALL | {"conditions": "medium", "out": "old"}
    diversity.sweep(name, **how)
    manifest = json.loads(Path("old/run.json").read_text())
    del manifest["settings"]["presets_version"]  # as 0.1.0 wrote it
    manifest["settings"]["conditions"].remove(DEFAULT_PRESET)
    Path("old/run.json").write_text(json.dumps(manifest))
    old, new = diversity.sweep(name, **how), diversity.sweep(name, **how | {"out": None})
    meant = [Sampling(**each.summary["conditions"]["medium"]["sampling"]) for each in (old, new)]
    assert meant == [Sampling.preset("medium,no_pause"), Sampling.preset("medium")]
    assert "(old): made by unprior 0.1.0" in diversity.compare(["old", new]).report.notes[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diversity.measure(3), "texts should be a file's path"),
        (lambda: diversity.measure([]), "no texts"),
        (lambda: diversity.measure({"p": "one text"}), "a list of texts"),
        (lambda: diversity.measure({"p": [1]}), "text should be a string"),
        (lambda: diversity.measure(TEXTS, embeding=True), "unknown option 'embeding'"),
        (lambda: diversity.measure(TEXTS, model=3), "expected a model"),
        (lambda: diversity.sweep(tiny.network()), "expected a model"),
        (lambda: diversity.sweep("absent", out=3), "out should be"),
        (lambda: diversity.sweep("absent", conditions=[Sampling()]), "valid string"),
        (lambda: diversity.sweep("absent", tasks=["Hi"]), "has no check"),
        (lambda: diversity.compare("one"), "not a run folder"),
        (lambda: diversity.compare([TEXTS, TEXTS]), "a result or a folder"),
        (lambda: diversity.ifeval(prompts=NO_COMMA), "give a model"),
        (lambda: diversity.judge(TEXTS, 3), "expected a model"),
        (lambda: diversity.judge(["a", "b"], "absent"), "needs each text's prompt"),
        (lambda: diversity.study.export(TEXTS, None), "give a new or empty folder"),
        (lambda: diversity.study.analyze(3, []), "key should be an export or its path, got int"),
        (lambda: diversity.connect(3), "should be a URL"),
        (lambda: unprior.Sampling.preset(3), "should be a name"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_named_model_takes_a_dtype(name):
    half = {"dtype": "bfloat16", "device": "cpu"}
    summaries = [
        diversity.measure(TEXTS, model=name, **half).summary,
        diversity.sweep(name, conditions="medium", **SMALL, **half).summary,
        diversity.ifeval(name, prompts=NO_COMMA, max_tokens=1, **half).summary,
        diversity.judge(TEXTS, name, max_tokens=1, **half).summary["judges"][name],
    ]
    assert [each["model"]["dtype"] for each in summaries] == ["bfloat16"] * 4


def test_sheets_in_memory_equal_those_in_files():
    sheets = diversity.study.export(TEXTS, "pairs")
    filled = [pd.read_csv(sheets.sheet).assign(creativity=each, quality="A") for each in "AB"]
    for number, sheet in enumerate(filled):
        sheet.to_csv(f"{number}.csv", index=False)
    expected = diversity.study.analyze("pairs", ["0.csv", "1.csv"]).table
    result = diversity.study.analyze(sheets, filled)
    assert result.summary["raters"] == 2
    assert result.table.drop(columns="rater").equals(expected.drop(columns="rater"))
    with pytest.raises(UsageError, match="named twice"):
        diversity.study.analyze(sheets, [filled[0]] * 2)


def test_the_example_runs(name):
    shown = run_notebook("diversity", name)
    assert set(shown["measured"].table["condition"]) == {"baseline", "strong"}

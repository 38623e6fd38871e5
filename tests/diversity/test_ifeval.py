import json
import random
import sys
from pathlib import Path

import pandas as pd
import pytest
import tiny

import unprior
from unprior import UsageError
from unprior.cli.main import main
from unprior.diversity.ifeval.checker import Checker, IfevalPrompt
from unprior.diversity.ifeval.evaluation import evaluate, score
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.diversity.ifeval.summary import ACCURACIES
from unprior.runs.folder import read_rows

DATA = Path(__file__).parents[3] / "shared/data/ifeval"
NO_COMMA, BULLETS = "punctuation:no_comma", "detectable_format:number_bullet_lists"
PROMPTS = [
    {"key": 1, "prompt": "No commas.", "instruction_id_list": [NO_COMMA], "kwargs": [{}]},
    {
        "key": 2,
        "prompt": "Two bullets, no commas.",
        "instruction_id_list": [BULLETS, NO_COMMA],
        "kwargs": [{"num_bullets": 2}, {}],
    },
    {"key": 3, "prompt": "Again.", "instruction_id_list": [NO_COMMA], "kwargs": [{}]},
]
RESPONSES = [
    {"prompt": "No commas.", "response": "None here"},
    {"prompt": "Two bullets, no commas.", "response": "Sure, here:\n* one\n* two"},
]


def save(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.fixture(autouse=True)
def prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save("prompts.jsonl", PROMPTS)


def means(result):
    return [result[name].mean for name in ACCURACIES]


@pytest.mark.skipif(not DATA.exists(), reason="needs the published IFEval responses")
def test_published_responses_get_their_published_scores(capsys):
    files = ["--prompts", DATA / "input_data.jsonl", "--responses", DATA / "gpt4_responses.jsonl"]
    assert main(["diversity", "ifeval", *map(str, files), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert [summary[n] for n in ("prompts", "instructions", "missing_responses")] == [540, 832, 1]
    published = {
        "prompt_strict": (417, 540),
        "instruction_strict": (697, 832),
        "prompt_loose": (430, 540),
        "instruction_loose": (712, 832),
    }
    for name, (followed, total) in published.items():
        # Two prompts get a random letter in the official checker.
        assert abs(round(summary[name]["mean"] * total) - followed) <= 2
        assert summary[name]["low"] < followed / total < summary[name]["high"]


def test_accuracies_by_hand(prompts):
    stray = {"prompt": "Not asked.", "response": "So"}
    summary = score(save("r.jsonl", [*RESPONSES, stray]), "out", prompts).summary
    assert means(summary) == pytest.approx([1 / 2, 2 / 3, 1, 1])
    assert (summary["missing_responses"], summary["unmatched_responses"]) == (1, 1)


def test_conditions_are_paired_on_shared_prompts_and_an_empty_response_fails(prompts):
    rows = [row | {"condition": "baseline"} for row in RESPONSES]
    rows += [
        {"key": key, "response": text, "condition": "hot"} for key, text in [(1, ""), (3, "a")]
    ]
    hot = score(save("r.jsonl", rows), "out", prompts).summary["conditions"]["hot"]
    assert means(hot) == [0.5] * 4 and means(hot["change"]) == [-1] * 4


def test_p_allows_for_the_number_of_conditions_and_full_marks_have_an_interval():
    check = {"instruction_id_list": [NO_COMMA], "kwargs": [{}]}
    prompts = save("six.jsonl", [{"prompt": each} | check for each in "ABCDEF"])
    replies = {"baseline": "So", "worse": "So, so", "same": "So"}
    rows = [
        {"prompt": p, "condition": c, "response": replies[c]} for c in replies for p in "ABCDEF"
    ]
    result = score(save("r.jsonl", rows), "out", prompts)
    worse = result.summary["conditions"]["worse"]
    assert (worse["p_value"]["prompt_strict"], worse["p_holm"]["prompt_strict"]) == (2 / 64, 4 / 64)
    assert "no clear change with worse or same" in result.report.finding
    # Wilson's bound for 6 of 6 is n / (n + z²).
    assert result.summary["prompt_strict"].low == pytest.approx(6 / (6 + 1.96**2), abs=1e-4)


def test_the_checkers_random_parts_repeat_and_leave_the_callers_state():
    letter = {"letter": "#", "let_frequency": 1, "let_relation": "at least"}
    names = ["keywords:letter_frequency", "language:response_language"]
    prompt = IfevalPrompt("1", "Tag it.", names, [letter, {"language": "it"}])
    checker, verdicts = Checker(), []
    for seed in range(12):
        random.seed(seed)
        state = random.getstate()
        verdicts.append([checker.check(prompt, text) for text in ("abcdefghijklm", "ciao hello")])
        assert random.getstate() == state
    assert all(verdict == verdicts[0] for verdict in verdicts)


def test_endless_brackets_are_not_json():
    prompt = IfevalPrompt("1", "JSON.", ["detectable_format:json_format", NO_COMMA], [{}, {}])
    assert Checker().check(prompt, "[" * 100_000)["strict"] == [False, True]


def test_missing_tokenizer_data_is_an_error_before_lm_eval_can_download_it(
    prompts, monkeypatch, capsys
):
    monkeypatch.setattr("nltk.data.path", [])
    monkeypatch.setitem(sys.modules, "lm_eval.tasks.ifeval.utils", None)  # importing it would fail
    arguments = ["diversity", "ifeval", "--prompts", prompts, "--responses", save("r", RESPONSES)]
    assert main(arguments) == 2
    printed, error = capsys.readouterr()
    assert not printed and "nltk.downloader" in error and error.count("\n") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kwargs": [{}, {}]}, "row 2: .* takes num_bullets"),
        ({"kwargs": [{"num_bullets": "two"}, {}]}, "row 2: the checker cannot use"),
        ({"kwargs": [{"num_bullets": float("nan")}, {}]}, "takes num_bullets"),
        ({"kwargs": [{}]}, "an object for each instruction"),
        ({"instruction_id_list": ["rhyme", NO_COMMA]}, "'rhyme' is not an IFEval instruction"),
        ({"key": 1}, "row 2, column key repeats"),
    ],
)
def test_a_prompt_that_cannot_be_checked_is_refused_before_a_model_loads(change, message):
    with pytest.raises(UsageError, match=message):
        evaluate(pytest.fail, "out", save("bad.jsonl", [PROMPTS[0], PROMPTS[1] | change]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (RESPONSES * 2, "row 3 answers the same prompt as"),
        ([{"prompt": "Other.", "response": "a"}], "no response in"),
        ([{"response": "a"}], "has no prompt or key"),
    ],
)
def test_bad_responses_are_refused(prompts, rows, message):
    with pytest.raises(UsageError, match=message):
        score(save("r.jsonl", rows), "out", prompts)


def test_prompts_come_from_the_hub_by_default(monkeypatch):
    import datasets

    def load_dataset(name, config, split):
        assert (name, split) == ("google/IFEval", "train")
        padded = [
            row | {"kwargs": [{"num_bullets": None, "letter": None} | k for k in row["kwargs"]]}
            for row in PROMPTS
        ]
        return datasets.Dataset.from_list(padded)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    responses = save("r.jsonl", RESPONSES)
    assert means(score(responses, "out").summary) == pytest.approx([1 / 2, 2 / 3, 1, 1])

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(datasets, "load_dataset", offline)
    with pytest.raises(UsageError, match="name that with `prompts`"):
        score(responses, "out")


def test_generating_resumes_and_its_responses_score_the_same(prompts):
    _, model = tiny.pair()
    options = IfevalOptions(conditions=["strong", "temperature=2"], n=2, max_tokens=6)
    summary = evaluate(model, "out", prompts, options).summary
    assert list(summary["conditions"]) == ["baseline", "strong", "temperature=2"]

    written = pd.read_json("out/responses.jsonl", lines=True, dtype=False)
    hot = written[written["condition"] == "temperature=2"]
    texts, sampling = [row["prompt"] for row in PROMPTS], unprior.Sampling(temperature=2)
    expected = unprior.generate(model, texts, sampling, n=2, max_tokens=6, seed=0)
    expected = [sample for samples in expected for sample in samples]
    assert list(hot["response"]) == [sample.text for sample in expected]
    cut_off = sum(sample.finish_reason == "length" for sample in expected) / 6
    assert summary["conditions"]["temperature=2"]["cut_off"] == pytest.approx(cut_off)

    samples = Path("out/samples.jsonl")
    rows, result = read_rows(samples), Path("out/summary.json").read_text()
    samples.write_bytes(samples.read_bytes()[:-700])
    evaluate(model, "out", prompts, options)
    assert read_rows(samples) == rows and Path("out/summary.json").read_text() == result

    score("out/responses.jsonl", "again", prompts)
    again = json.loads(Path("again/summary.json").read_text())
    assert again["conditions"] == json.loads(result)["conditions"]
    with pytest.raises(UsageError, match="max_tokens is 6 there"):
        evaluate(model, "out", prompts, options.model_copy(update={"max_tokens": 7}))


def test_options_for_generating_are_refused_with_responses(prompts, capsys):
    files = ["--prompts", prompts, "--responses", save("r.jsonl", RESPONSES)]
    assert main(["diversity", "ifeval", *files, "--conditions", "strong"]) == 2
    assert "--responses" in capsys.readouterr().err


def test_conditions_in_any_case_but_never_blank(tmp_path, capsys):
    check = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    prompts, responses = tmp_path / "prompts.jsonl", tmp_path / "responses.csv"
    prompts.write_text("\n".join(json.dumps({"prompt": each} | check) for each in "PQ"))
    table = "prompt,response,condition\nP,a,Baseline\nQ,a,BASELINE\nP,a,Hot\nQ,a,"
    arguments = ["diversity", "ifeval", f"--prompts={prompts}", f"--responses={responses}"]
    arguments += [f"--out={tmp_path}/out", "--json"]
    responses.write_text(table)
    assert main(arguments) == 2 and "column condition is empty" in capsys.readouterr().err
    responses.write_text(table + "hot")
    assert main(arguments) == 0
    conditions = json.loads(capsys.readouterr().out)["conditions"]
    assert {name: each["prompts"] for name, each in conditions.items()} == {"Baseline": 2, "Hot": 2}


def test_refuses_a_long_prompt_before_it_generates(tmp_path):
    check = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text("\n".join(json.dumps({"prompt": p} | check) for p in ("Hi", "so " * 500)))
    model = unprior.Model(tiny.network(max_position_embeddings=128), tiny.tokenizer())
    with pytest.raises(unprior.UsageError, match="the prompt 'so so"):
        evaluate(model, tmp_path / "out", prompts)
    assert not (tmp_path / "out/run.json").exists()

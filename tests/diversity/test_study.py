"""`diversity study`, with sheets that a script fills in by a known rule."""

import json
from pathlib import Path

import pandas as pd
import pytest

from unprior.cli.main import main


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"prompt": f"Tale {prompt}", "condition": condition, "text": f"{word} {prompt} {sample}"}
        for condition, word in (("baseline", "plain"), ("medium", "odd"), ("strong", "wild"))
        for prompt in range(10)
        for sample in range(4)
    ]
    pd.DataFrame(rows).to_csv("texts.csv", index=False)

    def study(*arguments):
        return main(["diversity", "study", *arguments]), *capsys.readouterr()

    return study


def export(study, *arguments):
    assert study("export", "texts.csv", "--conditions", "medium", "--out", "s", *arguments)[0] == 0
    return pd.read_csv("s/for-raters/sheet.csv")


def test_pairs_share_a_prompt_and_are_blind_with_balanced_sides(study):
    sheet = export(study)
    assert len(sheet) == 40 and sheet["text_a"].str.startswith("odd").sum() == 20
    assert len({*sheet["text_a"], *sheet["text_b"]}) == 80
    for row in sheet.itertuples():
        a, b = row.text_a.split(), row.text_b.split()
        assert {a[0], b[0]} == {"plain", "odd"} and row.prompt == f"Tale {a[1]}" == f"Tale {b[1]}"
        assert a[2] != b[2]
    for file in Path("s/for-raters").iterdir():
        assert "medium" not in file.read_text() and "baseline" not in file.read_text()


def test_one_pair_a_prompt_is_still_from_different_draws(study):
    sheet = export(study, "--per-prompt", "1")
    assert len(sheet) == 10 and (sheet["text_a"].str[-1] != sheet["text_b"].str[-1]).all()


def test_names_and_answers_as_people_type_them(study):
    texts = pd.read_csv("texts.csv")
    texts.assign(condition=texts["condition"].str.title()).to_csv("texts.csv", index=False)
    sheet = export(study).assign(rater=["Ann", "ann"] * 20, creativity="Text A", quality="text_b")
    sheet.to_csv("filled.csv", index=False)
    status, printed, _ = study("analyze", "filled.csv", "--key", "s", "--json")
    summary = json.loads(printed)
    assert status == 0 and (summary["raters"], summary["baseline"]) == (1, "Baseline")
    assert summary["chose_a"]["mean"] == 0.5


def test_ratings_are_unblinded(study):
    sheet = export(study)
    odd_first = sheet["text_a"].str.startswith("odd")
    # Creativity goes to the odd text but for two prompts. On quality, raters pick a side blindly.
    sheet["creativity"] = odd_first.map({True: "a", False: "B"})
    sheet.loc[sheet["prompt"].isin(["Tale 0", "Tale 1"]), "creativity"] = "Tie"
    files = [f"rater-{number}.xlsx" for number in range(6)]
    for number, file in enumerate(files):
        sheet.assign(quality="AB"[number % 2]).to_excel(file, index=False)

    status, printed, _ = study("analyze", *files, "--key", "s", "--out", "result", "--json")
    creativity, quality = json.loads(printed)["conditions"]["medium"].values()
    assert status == 0
    assert [creativity[name]["mean"] for name in ("win", "tie", "loss")] == [0.8, 0.2, 0]
    # Only prompts vary: t = 0.8 / (0.4 / 3) = 6, on the 5 degrees of freedom of six raters.
    assert creativity["win_minus_loss"]["low"] == pytest.approx(0.8 - 2.5706 * 0.4 / 3, abs=1e-4)
    assert creativity["p_value"] < 0.01
    assert creativity["kappa"] == {"value": 1, "raters": 6, "items": 40, "left_out": 0}
    assert quality["win"]["mean"] == 0.5 and quality["p_value"] == 1
    assert quality["kappa"]["value"] == pytest.approx(-0.2)

    _, text, _ = study("analyze", *files, "--key", "s/key.json", "--out", "result")
    assert "raters preferred medium to baseline" in text
    assert len(pd.read_csv("result/ratings.csv")) == 480


def test_a_question_that_nobody_answered_has_no_result(study):
    export(study, "--per-prompt", "1").assign(creativity="A").to_csv("filled.csv", index=False)
    status, printed, _ = study("analyze", "filled.csv", "--key", "s", "--json")
    summary = json.loads(printed)
    assert status == 0 and summary["blank"] == 10
    assert summary["conditions"]["medium"]["quality"]["win"]["mean"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name what to compare with --conditions, from medium  strong"),
        (["--conditions", "baseline"], "needs two conditions"),
        (["--conditions", "light"], "no condition is called 'light'"),
        (
            ["--conditions", "medium", "--per-prompt", "0"],
            "per_prompt should be greater than or equal to 1",
        ),
    ],
)
def test_mistakes_write_nothing(study, arguments, message):
    status, _, error = study("export", "texts.csv", "--out", "s", *arguments)
    assert status == 2 and message in error and not Path("s").exists()

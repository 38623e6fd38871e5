"""`unprior patch` as a user runs it, on a tiny saved model."""

import json

import pandas as pd
import pytest
import tiny

import unprior
from unprior.cli.main import main
from unprior.patching import study
from unprior.patching.pairs import read_pairs
from unprior.patching.settings import PairOptions

PAIRS = pd.DataFrame(
    [
        ("The cat sat on the mat and the", "The mat sat on the cat and the", "cat", "keys to go"),
        ("The cat sat on the", "The mat sat on the", "tide", "cat"),
        ("<b> mat sat on the", "<b> cat sat on the", "mat", "cat"),
    ],
    columns=["clean", "corrupted", "target", "distractor"],
)
TEXTS = PAIRS["clean"], PAIRS["corrupted"], " " + PAIRS["target"], " " + PAIRS["distractor"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "BATCH_PAIRS", 2)
    tiny.pair()[0].save_pretrained("model")
    tiny.tokenizer().save_pretrained("model")
    PAIRS.to_csv("pairs.csv", index=False)

    def command(words):
        capsys.readouterr()
        return main(["patch", *words.split(), "-m", "model"]), *capsys.readouterr()

    return command


def test_the_run_folder_holds_what_patch_gives(command, tmp_path):
    flags = "--positions -1 2,-2 --layers 0 1 --receivers value:2:0,1 logits --direction noising"
    status, text, _ = command(f"pairs.csv {flags} --out run")
    assert status == 0 and "The largest effect is at layer" in text
    options = {"positions": [-1, [2, -2]], "layers": [0, 1], "direction": "noising"}
    receivers = [("value", 2, [0, 1]), "logits"]
    grid = unprior.patch(tiny.pair()[1], *TEXTS, receivers=receivers, **options)
    table = pd.read_csv("run/grid.csv")
    assert table["margin"].tolist() == pytest.approx(grid.margins.flatten().tolist(), abs=1e-4)
    assert pd.read_csv("run/pairs.csv")["clean_margin"].mean() == pytest.approx(grid.clean, 1e-4)
    assert command("pairs.csv --out run")[0] == 2


def test_a_screen_resumes_and_can_be_confirmed_later(command, tmp_path):
    screen = "pairs.csv --site head --method attribution --out run --json"
    assert json.loads(command(screen)[1])["agreement"] is None
    rows = tmp_path / "run" / "grids.jsonl"
    whole = rows.read_text()
    rows.write_text("".join(whole.splitlines(keepends=True)[:2]))
    summary = json.loads(command(f"{screen} --confirm 3")[1])
    assert rows.read_text() == whole
    assert summary["agreement"]["cells"] == 3
    best, exact = summary["top"][0], unprior.patch(tiny.pair()[1], *TEXTS, "head").effect
    assert best["exact_effect"] == pytest.approx(
        exact[best["layer"], best["head"]].item(), abs=1e-3
    )


def test_a_table_in_python_with_no_answers_and_text_that_stays_text():
    result = unprior.patching.run(tiny.pair()[1], PAIRS.iloc[2:, :2], metric="kl", layers=0)
    assert result.table["effect"].max() == pytest.approx(1, abs=1e-3)
    assert "<b>" not in result.report.html() and "&lt;b&gt;" in result.report.html()


def test_a_space_goes_before_a_new_word_only():
    ends = [("to", "Kate"), ("to", " Kate"), ('"to"', "Kate"), ('to "', "Kate"), ("to 17", "45")]
    rows = [{"clean": x, "corrupted": x, "target": y, "distractor": y} for x, y in ends]
    spaced, kept = (read_pairs(rows, PairOptions(as_written=x)).texts for x in (False, True))
    assert [row[2] for row in spaced] == [" Kate", " Kate", " Kate", "Kate", "45"]
    assert [row[2] for row in kept] == [answer for _, answer in ends]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("uneven.csv", "uneven.csv, row 2: the clean prompt has"),
        ("bare.csv", "target"),
        ("pairs.csv --positions last", "--positions needs whole numbers"),
        ("pairs.csv --receivers query:9", "no layer 9"),
        ("pairs.csv --receivers query:2,1", "such as query:9:6,9, got 'query:2,1'"),
        ("pairs.csv --confirm 2", "confirm checks estimates"),
    ],
)
def test_mistakes_take_one_line(command, words, message):
    PAIRS.assign(clean="The").to_csv("uneven.csv", index=False)
    PAIRS.iloc[:, :2].to_csv("bare.csv", index=False)
    status, _, error = command(words)
    assert status == 2 and message in error

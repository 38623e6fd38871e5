import json

import chat_models
import pandas as pd
import pytest
import tiny

import unprior
from unprior.cli.main import main
from unprior.diversity.generating import generate_rows

NOUNS = ["road", "house", "table", "river", "window", "garden", "bed", "horse", "money", "church"]
STORIES = [
    *(f"Once upon a time, a {noun} nestled there. We met Elara." for noun in NOUNS[:6]),
    *(f"As it was, the {noun} had a lighthouse." for noun in NOUNS[6:]),
    *(f"{noun}: it was all as it had been, and so we went." for noun in NOUNS[:2]),
]


def found(source, **options):
    table = unprior.diversity.cliches(source, **options).table
    return {row.cliche: (row.kind, row.texts) for row in table.itertuples()}


def test_each_kind_is_listed_once_with_its_count_and_ordinary_words_are_not():
    assert found({"Write of a lighthouse.": STORIES}) == {
        "Once upon a time": ("opening", 6),
        "nestled there": ("phrase", 6),
        "Elara": ("name", 6),
        "As it was": ("opening", 4),
    }
    assert any("lighthouse" in cliche for cliche in found(STORIES))


def test_with_many_prompts_the_subject_of_one_is_no_cliche():
    texts = {noun: ["So it shimmered."] * 3 for noun in NOUNS} | {"sea": ["A trawler."] * 5}
    assert [*found(texts)] == ["So it shimmered"]


def test_json_keys_and_another_languages_common_words_are_not_listed():
    assert [*found([json.dumps({"nickname": f"{noun}, Elara"}) for noun in NOUNS])] == ["Elara"]
    german = [f"Und {noun} ist nicht {noun}, aber {noun} schimmerte." for noun in NOUNS]
    assert [*found(german)] == ["schimmerte"]
    with pytest.raises(unprior.UsageError, match="no spaces"):
        found(["\u4ece\u524d\u6709\u5ea7\u5c71"] * 3)


def test_the_commands_file_bans_what_it_lists_and_no_more(tmp_path, capsys, monkeypatch):
    pd.DataFrame({"text": STORIES}).to_csv(file := tmp_path / "texts.csv")
    assert main(["diversity", "cliches", str(file), "--out", str(tmp_path / "run")]) == 0
    assert "83% of 12 texts have a cliché" in capsys.readouterr().out
    bans = (tmp_path / "run/bans.txt").read_text().splitlines()
    model, greedy = tiny.pair()[1], unprior.Sampling(temperature=0)
    chat_models.script(monkeypatch, model, "As it was", "Hi ELARA", "Hi Zelara, as it was")
    [[done]] = unprior.generate(model, "Go", greedy, ban=bans, max_tokens=30)
    assert done.text == "Hi Zelara, as it was"


@pytest.mark.parametrize("make", [generate_rows, unprior.diversity.dataset])
def test_generates_folders_are_read_and_cut_off_json_gives_no_key(make, tmp_path, monkeypatch):
    model = tiny.pair()[1]
    chat_models.script(monkeypatch, model, json.dumps({"nickname": "so, Elara" + " a" * 30}))
    made = make(model, ["Go"], tmp_path, n=3, max_tokens=26, json_schema={"type": "object"})
    if make is generate_rows:
        list(made)
    assert "Elara" in (listed := " ".join(found(tmp_path))) and "nickname" not in listed


def test_a_model_writes_the_texts_and_the_run_resumes(tmp_path, monkeypatch):
    model = tiny.pair()[1]
    (prompts := tmp_path / "prompts.txt").write_text("Go\nStay\n")
    options = {"prompts": prompts, "n": 2, "out": tmp_path / "run"}
    chat_models.script(monkeypatch, model, "so, Elara")
    assert found(model, **options) == {"Elara": ("name", 4)}
    chat_models.script(monkeypatch, model, "so, Zed")
    assert found(model, **options) == {"Elara": ("name", 4)}
    with pytest.raises(unprior.UsageError, match="`seed` is for sampling"):
        found(STORIES, seed=1)

import json

import chat_models
import jsonschema
import pandas as pd
import pytest
import tiny

import unprior
from unprior.diversity.near_duplicates import SeenRows

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "tags": {"type": "array"}},
    "required": ["name"],
    "additionalProperties": False,
}
ROWS = [{"name": name, "tags": [1]} for name in ("Plum", "Fig", "Date", "Kiwi", "Lime")]


@pytest.fixture
def make(monkeypatch, tmp_path):
    def dataset(rows, prompts="Invent a fruit.", **options):
        model = tiny.pair()[1]
        chat_models.script(monkeypatch, model, *map(json.dumps, rows), gap=0.2)
        greedy = unprior.Sampling(temperature=0)
        options = {"json_schema": SCHEMA, "max_tokens": 50} | options
        return unprior.diversity.dataset(model, prompts, tmp_path, greedy, **options)

    return dataset


def test_a_short_set_says_why_and_a_higher_budget_tops_it_up(make, tmp_path):
    rows = [ROWS[0], {"name": "Yam " + "x" * 60}, *ROWS[1:]]
    short = make(rows, n=3, max_samples=3)
    assert (short.rows, short.summary["rejected"]) == (ROWS[:2], {"length": 1})
    assert "2 of the 3 rows" in short.report.finding
    assert "--max-samples" in short.report.notes[-1]

    make(ROWS[:3], n=3)  # the first round is stored, and the next avoids its rows
    written = [*map(json.loads, (tmp_path / "dataset.jsonl").read_text().splitlines())]
    assert written == ROWS[:3]
    jsonschema.validate(written, {"items": SCHEMA})
    table = pd.read_csv(tmp_path / "dataset.csv")
    assert table.to_dict("records") == [row | {"tags": "[1]"} for row in ROWS[:3]]
    assert make(rows, n=3, max_samples=3).rows == ROWS[:3]  # a lower budget takes none away


def test_it_stops_when_nothing_new_comes(make, monkeypatch):
    monkeypatch.setattr("unprior.diversity.topping_up.PATIENCE", 2)
    result = make(ROWS[:2], ["Invent a fruit.", "Invent a snack."], n=3, max_samples=99)
    assert result.table["prompt"].tolist() == ["Invent a fruit."] * 2 + ["Invent a snack."] * 2
    assert result.summary["samples"] == 10
    assert "no new row" in result.report.notes[-1]


def test_a_budget_below_n_is_refused(make):
    with pytest.raises(unprior.UsageError, match="`max_samples` should be at least n"):
        make(ROWS, n=3, max_samples=2)


def test_rows_are_compared_by_their_free_text():
    seen = SeenRows("Invent a pet.", {"properties": {"mood": {"enum": ["calm", "cross"]}}})
    rows = [
        ({"id": 1, "about": "Rex chases squirrels daily", "mood": "calm"}, True),
        ({"id": 2, "about": "The pet Rex chases a squirrel", "mood": "cross"}, False),
        ({"id": 3, "about": "Rex naps daily", "mood": "calm"}, True),
        ({"id": 4, "mood": "calm"}, True),
        ({"id": 5, "mood": "calm"}, True),
        ({"mood": "calm", "id": 5}, False),
    ]
    assert [(row, seen.add(row)) for row, _ in rows] == rows

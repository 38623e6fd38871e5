"""`unprior.stroop` as a notebook uses it: keywords, names, tables in memory and no folder."""

import copy
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
from notebooks import run_notebook

import unprior
from unprior import UsageError, stroop
from unprior.stroop.settings import MeasureOptions

SMALL = {"per_family": 1, "neutrals": 1, "only_style": "game"}
ITEMS = [
    {"word": word, "target": "boat", "distractor": "dog", "neutrals": ["item"]}
    for word in ("cat", "key", "sun", "map")
]
STYLE = {"style": "plain", "template": "{word} means {target}.\nSo {word} is"}


@pytest.fixture(scope="module")
def model():
    return unprior.Model(tiny.network(), tiny.tokenizer())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_keywords_without_a_folder_give_what_options_with_one_do(model, tmp_path):
    result = stroop.measure(model, **SMALL)
    assert result.out is None and not any(tmp_path.iterdir())
    stroop.measure(model, "run", MeasureOptions(**SMALL))
    pd.testing.assert_frame_equal(result.table, pd.read_csv("run/effects.csv"))
    assert "Stroop test of" in result._repr_html_()


def test_items_and_styles_in_memory_equal_those_in_files(model):
    pd.DataFrame(ITEMS).to_json("items.json", orient="records")
    pd.DataFrame([STYLE]).to_csv("styles.csv", index=False)
    expected = stroop.measure(model, items="items.json", styles=Path("styles.csv")).table
    objects = [stroop.Item(row["word"], "boat", "dog", ("item",)) for row in ITEMS]
    for items, styles in [
        (pd.DataFrame(ITEMS), [STYLE]),
        (objects, [stroop.Style(*STYLE.values())]),
    ]:
        assert stroop.measure(model, items=items, styles=styles).table.equals(expected)


def test_analyze_takes_results_and_folders_alike(model):
    result = stroop.measure(model, "run", **SMALL | {"per_family": 4})
    assert stroop.analyze(result).table.equals(stroop.analyze("run").table)
    with pytest.raises(UsageError, match="count them twice"):
        stroop.analyze([result, "run"])


def test_analyze_tells_apart_the_same_weights_under_another_configuration(model):
    other = unprior.Model(tiny.network(hidden_act="relu"), tiny.tokenizer())
    assert other.revision == model.revision
    one, two = (stroop.measure(each, **SMALL | {"per_family": 4}) for each in (model, other))
    assert len(stroop.analyze([one, two]).summary["by_model"]) == 2
    with pytest.raises(UsageError, match="count them twice"):
        stroop.analyze([one, two, two])


def test_trace_takes_keywords_and_tables(model):
    result = stroop.trace(model, items=ITEMS, styles=[STYLE], example="cat")
    assert list(result.table["word"]) == [row["word"] for row in ITEMS]
    assert result.summary["stimuli"] == "items: given in Python; styles: given in Python"


def test_half_precision_is_scored_in_float32_unless_asked_for():
    half = tiny.network().to(torch.bfloat16)
    half.save_pretrained("half")
    tiny.tokenizer().save_pretrained("half")
    wrapped, loaded = unprior.Model(half, tiny.tokenizer()), unprior.load("half", dtype="bfloat16")

    def margins(given, **dtype):
        return list(stroop.measure(given, **SMALL, **dtype).table["conflict_margin"])

    exact = margins(unprior.Model(copy.deepcopy(half).float(), tiny.tokenizer()))
    assert margins(wrapped) == pytest.approx(exact, abs=1e-5)
    assert margins(loaded) == pytest.approx(margins("half"), abs=1e-5)
    assert margins(wrapped, dtype="bfloat16") != pytest.approx(exact, abs=1e-5)
    assert half.dtype == wrapped.dtype == loaded.dtype == torch.bfloat16


@pytest.mark.parametrize(
    "glossary",
    [
        [("Fee", "a price")],
        [{"Term": "Fee", "Meaning": "a price"}],
        {"term": ["Fee"], "definition": ["a price"]},
        pd.DataFrame({"word": ["Fee"], "definition": ["a price"]}),
        pd.Series({"Fee": "a price"}),
    ],
)
def test_a_glossary_in_memory(glossary):
    assert stroop.read_glossary(glossary) == stroop.read_glossary({"Fee": "a price"})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: stroop.measure(tiny.network()), "expected a model"),
        (lambda model: stroop.measure(model, per_famly=1), "unknown option 'per_famly'"),
        (lambda model: stroop.measure(model, items=3), "items should be"),
        (lambda model: stroop.measure(model, items=["cat"]), "should be a dict"),
        (lambda model: stroop.measure(model, stimuli=ITEMS), "as items="),
        (lambda model: stroop.measure(model, MeasureOptions()), "out should be"),
        (lambda model: stroop.measure(model, dtype="bfloat16"), "is in float32"),
        (lambda model: stroop.trace(model, options={"seed": 1}), "should be PatchOptions"),
        (lambda model: stroop.analyze([pd.DataFrame()]), "table alone, got DataFrame"),
        (lambda model: stroop.analyze(pd.DataFrame()), "needs a filled column item"),
        (lambda model: stroop.patch(model, per_family=1, example="x"), "give `example` one"),
        (lambda model: stroop.audit(model, 3), "glossary should be"),
    ],
)
def test_a_wrong_argument_is_named(model, call, cause):
    with pytest.raises(UsageError, match=cause):
        call(model)


def test_the_example_runs(model, capsys):
    shown = run_notebook("stroop", model)
    assert set(shown["audit"].table["term"]) == {"Dollars"}
    assert shown["result"].report.finding in capsys.readouterr().out

    table = shown["result"].table  # it analyses as its result does
    pd.testing.assert_frame_equal(
        stroop.analyze(table).table, stroop.analyze(shown["result"]).table
    )
    assert stroop.analyze(table.query("family != 'domain'")).summary["regression"].items == 12
    with pytest.raises(UsageError, match="a trial twice"):
        stroop.analyze(pd.concat([table, table]))

import json

import pandas as pd
import pytest
import tiny
from transformers import AutoModelForCausalLM

import unprior
from unprior.errors import UsageError
from unprior.stroop.behaviour import measure
from unprior.stroop.settings import MeasureOptions
from unprior.stroop.stimuli import Item, Stimuli, Style

ITEM = Item("cat", "small boat", "mat", neutrals=("thing", "unit"))
STIMULI = Stimuli([ITEM], [Style("plain", "Here {word} means {target}.\nSo {word} is")])


@pytest.fixture
def model():
    return tiny.pair()[1]


def never_loaded():
    pytest.fail("the mistake should be caught before the model loads")


@pytest.mark.parametrize(
    ("chat", "template"),
    [
        (False, "Here {0} means small boat.{1}\nSo {0} is"),
        (True, "<turn>user\nHere {0} means small boat.{1}</s><turn>assistant\nSo {0} is"),
    ],
)
def test_interference_equals_plain_forward_passes(tmp_path, chat, template):
    network, model = tiny.pair()
    tokenizer = tiny.tokenizer()  # adds one BOS, which is all that either prompt should have
    (tmp_path / "filler.txt").write_text("The cat sat. A tide came in. Unused.")
    options = MeasureOptions(chat=chat, distance=[3], filler=tmp_path / "filler.txt")
    effects = measure(model, tmp_path / "run", options, STIMULI).effects.set_index("distance")

    def margin(prompt, per_token):
        target, distractor = (
            tiny.plain_score(network, tokenizer, prompt, answer)
            / (len(tokenizer.tokenize(answer)) if per_token else 1)
            for answer in (" small boat", " mat")
        )
        return target - distractor

    for distance, filler in {0: "", 3: "\nA tide came."}.items():
        for column, per_token in {"interference": False, "interference_per_token": True}.items():
            cat, thing, unit = (
                margin(template.format(word, filler), per_token)
                for word in ("cat", "thing", "unit")
            )
            expected = (thing + unit) / 2 - cat
            assert effects.loc[distance, column] == pytest.approx(expected, abs=1e-4)
    if not chat:
        expected = -margin("a word related to cat is", per_token=False)
        assert effects.loc[0, "prior_strength"] == pytest.approx(expected, abs=1e-4)


def test_an_interrupted_run_resumes_to_the_same_effects(tmp_path, model):
    options = MeasureOptions(per_family=4, neutrals=1)

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure(model, tmp_path / "cut", options, progress=interrupt)
    counts = []
    resumed = measure(model, tmp_path / "cut", options, progress=lambda *call: counts.append(call))
    whole = measure(model, tmp_path / "whole", options)
    assert counts == [(done, 64) for done in range(1, 65)]
    pd.testing.assert_frame_equal(resumed.effects, whole.effects, atol=1e-4)


def test_files_of_a_run_with_awkward_words(tmp_path, model):
    item = Item("=1+1", "<b>$x^$</b>", "NA", ("thing",), family="_$\\frac$")
    study = measure(model, tmp_path, stimuli=Stimuli([item], STIMULI.styles))
    (row,) = pd.read_csv(tmp_path / "effects.csv", keep_default_na=False).to_dict("records")
    assert (row["word"], row["distractor"], row["style"]) == ("'=1+1", "NA", "plain")
    assert row["interference"] == pytest.approx(study.effects["interference"][0])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["overall"]["interference"]["low"] is None
    assert summary["regression"] is None
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "One item cannot show" in page
    assert "<b>" not in page


def test_mistakes_are_caught_before_the_model_loads(tmp_path, model):
    one_line = Stimuli([ITEM], [Style("line", "{word} means {target}, so {word} is")])
    with pytest.raises(UsageError, match="no room for `distance`"):
        measure(never_loaded, tmp_path, MeasureOptions(distance=[10]), one_line)
    with pytest.raises(UsageError, match="longer text with `filler`"):
        measure(never_loaded, tmp_path, MeasureOptions(distance=[5000]), STIMULI)
    with pytest.raises(UsageError, match="at least one item"):
        measure(never_loaded, tmp_path, stimuli=Stimuli([], STIMULI.styles))
    measure(model, tmp_path, stimuli=STIMULI)
    with pytest.raises(UsageError, match="chat is True there and False here"):
        measure(never_loaded, tmp_path, MeasureOptions(chat=False), STIMULI)


def test_a_distance_beyond_the_context_leaves_the_folder_free(tmp_path, model):
    with pytest.raises(UsageError, match=r"`distance` 900 has .* context holds 1,024"):
        measure(model, tmp_path, MeasureOptions(distance=[900]), STIMULI)
    study = measure(model, tmp_path, MeasureOptions(distance=[10]), STIMULI)
    assert list(study.summary["by_distance"]) == ["0", "10"]
    assert study.report.plots[0].title == "Interference against distance"


def test_scores_that_overflow_are_refused(tmp_path):
    network = tiny.network()
    model = unprior.Model(network, tiny.tokenizer())
    network.lm_head.weight.data.fill_(float("inf"))
    with pytest.raises(UsageError, match="not finite"):
        measure(model, tmp_path, stimuli=STIMULI)


def test_smollm2_on_the_papers_stimuli(paper_data, smol):
    """Against the paper's templates filled by hand, and plain forward passes."""
    files = {"items": paper_data / "items.csv", "styles": paper_data / "styles.csv"}
    chosen = {"only_family": "domain", "per_family": 1, "only_style": ["game_rule", "glossary"]}
    table = measure(smol, **files, **chosen, neutrals=2, chat=False).table
    items, templates = pd.read_csv(files["items"]), pd.read_csv(files["styles"], index_col="style")
    built = AutoModelForCausalLM.from_pretrained(smol.name, dtype="float32")
    assert len(table) == 2
    for row in table.itertuples():
        [item] = items.query("word == @row.word and family == 'domain'").to_dict("records")
        margins = []
        for word in (row.word, *item["neutrals"].split("|")[:2]):
            prompt = templates.loc[row.style, "template"].format(**item | {"word": word})
            target, distractor = (
                tiny.plain_score(built, smol.tokenizer, prompt, f" {item[name]}")
                for name in ("target", "distractor")
            )
            margins.append(target - distractor)
        assert row.interference == pytest.approx(sum(margins[1:]) / 2 - margins[0], abs=1e-3)
        assert row.distractor_wins == (margins[0] < 0)

"""`stroop measure` and `stroop analyze` as a user runs them, on two tiny saved models."""

import copy
import json
import shutil

import pandas as pd
import pytest
import tiny
from statsmodels.formula.api import ols

import unprior
from unprior.cli.main import main
from unprior.stroop.analysis import analyze
from unprior.stroop.behaviour import measure
from unprior.stroop.prompts import chat_of
from unprior.stroop.settings import MeasureOptions
from unprior.stroop.stimuli import Item, load_stimuli

SMALL = ["--per-family", "4", "--neutrals", "1", "--only-style", "game", "manual"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds the models `llama` (chat) and `gpt2` (base), and a finished run of each."""
    home = tmp_path_factory.mktemp("stroop")
    for name in ("llama", "gpt2"):
        tiny.network(name).save_pretrained(home / name)
        tiny.tokenizer(chat=name == "llama").save_pretrained(home / name)
        out = str(home / f"{name}-run")
        assert main(["stroop", "measure", "-m", str(home / name), *SMALL, "--out", out]) == 0
    return home


@pytest.fixture
def stroop(home, monkeypatch, capsys):
    monkeypatch.chdir(home)

    def stroop(*arguments):
        capsys.readouterr()
        return main(["stroop", *arguments]), *capsys.readouterr()

    return stroop


def test_measure_prints_tables_or_the_summary_and_finds_its_own_folder(home, stroop):
    status, text, _ = stroop("measure", "-m", "gpt2", *SMALL, "--distance", "5", "9")
    assert status == 0
    assert "By distance" in text and "polysemy" in text
    _, printed, notes = stroop("measure", "-m", "gpt2", *SMALL, "--distance", "5", "9", "--json")
    (folder,) = (home / "runs").glob("stroop-????????")
    assert folder.name in notes
    summary = json.loads(printed)
    assert summary == json.loads((folder / "summary.json").read_text())
    assert (summary["chat"], summary["tuning"]) == (False, "base")
    assert len(pd.read_csv(folder / "effects.csv")) == 16 * 2 * 3


def test_margins_are_float32_unless_asked_otherwise(stroop, monkeypatch):
    asked = []

    def load(options, **_):
        asked.append(options.dtype)
        raise KeyboardInterrupt

    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", load)
    stroop("measure", "--device", "cuda")
    stroop("measure", "--dtype", "bfloat16")
    assert asked == ["float32", "bfloat16"]


@pytest.mark.parametrize(("scoring", "suffix"), [("sum", ""), ("mean", "_per_token")])
def test_pooled_analysis_equals_a_formula_fit_to_the_csv_files(home, stroop, scoring, suffix):
    arguments = ["llama-run", "gpt2-run", "--scoring", scoring, "--out", scoring, "--json"]
    status, printed, _ = stroop("analyze", *arguments)
    assert status == 0
    rows = pd.concat(
        pd.read_csv(home / name / "effects.csv").assign(run=name) for name in arguments[:2]
    ).reset_index()
    reference = ols(
        f"interference{suffix} ~ prior_strength{suffix} + answer_prior{suffix} + zipf_difference"
        " + token_difference + family + style + run",
        rows,
    ).fit(cov_type="cluster", cov_kwds={"groups": rows["item"].factorize()[0]})
    fit = json.loads(printed)["regression"]
    assert (fit["rows"], fit["items"]) == (64, 16)
    assert fit["confounded"] == ["log_parameters", "architecture: llama", "chat"]
    slope = pd.read_csv(home / scoring / "coefficients.csv", index_col="term").loc["prior_strength"]
    assert slope["coefficient"] == pytest.approx(reference.params[f"prior_strength{suffix}"])
    assert slope["standard_error"] == pytest.approx(reference.bse[f"prior_strength{suffix}"])
    assert "Interference against prior strength" in (home / scoring / "report.html").read_text()


def test_analysis_of_one_model_repeats_the_slope_of_its_run(home, stroop):
    own = json.loads((home / "llama-run" / "summary.json").read_text())["regression"]
    assert json.loads(stroop("analyze", "llama-run", "--json")[1])["regression"] == own


def test_analysis_refuses_what_it_cannot_use(home, stroop):
    shutil.copytree(home / "gpt2-run", home / "copy")
    shutil.copytree(home / "gpt2-run", home / "killed", ignore=shutil.ignore_patterns("summary*"))
    stroop("measure", "-m", "gpt2", "--per-family", "1", "--neutrals", "1", "--out", "few")
    for arguments, message in [
        ([], "at least one folder"),
        (["llama"], "llama is not a run folder"),
        (["killed"], "unfinished"),
        (["few"], "needs 13 items"),
        (["gpt2-run", "llama-run", "copy"], "gpt2-run and copy measure the same model"),
        (["gpt2-run", "--out", "llama-run"], "holds a run of `stroop measure`"),
    ]:
        status, printed, error = stroop("analyze", *arguments)
        assert (status, printed, error.count("\n")) == (2, "", 1)
        assert message in error


def test_an_edited_file_gets_a_default_folder_of_its_own(home, stroop):
    for rows in (["cat,boat,dog"], ["cat,boat,dog", "key,tide,lock"]):
        (home / "mine.csv").write_text("\n".join(["word,target,distractor", *rows]))
        printed = stroop("measure", "-m", "gpt2", "--items", "mine.csv", "--json")[1]
        assert json.loads(printed)["overall"]["items"] == len(rows)


def test_a_run_resumes_by_another_path_but_not_with_another_template(home, stroop):
    shutil.copytree(home / "llama", home / "moved")
    shutil.copytree(home / "llama-run", home / "moved-run")
    command = ["measure", "-m", "moved", *SMALL, "--out", "moved-run"]
    assert stroop(*command)[0] == 0
    assert "measure the same model" in stroop("analyze", "llama-run", "moved-run")[2]
    (home / "moved" / "chat_template.jinja").unlink()
    assert "chat template changed" in stroop(*command)[2]


def test_a_retrained_model_is_another_model(tmp_path):
    built, options = tiny.network(), MeasureOptions(per_family=4, neutrals=1, only_style="game")
    model = unprior.Model(built, tiny.tokenizer())
    measure(model, tmp_path / "before", options)
    built.model.norm.weight.data.mul_(2)
    with pytest.raises(unprior.UsageError, match="revision"):
        measure(model, tmp_path / "before", options)
    measure(model, tmp_path / "after", options)
    assert len(analyze([tmp_path / "before", tmp_path / "after"]).summary["by_model"]) == 2


def test_a_template_that_states_the_date_states_the_same_one_every_day():
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}"
    chat = chat_of(unprior.Model(tiny.pair()[0], tokenizer), wanted=True)
    assert chat([{"role": "user", "content": "a"}]) == "2025-01-01"


def test_a_quoted_target_is_noted_and_a_third_mention_is_not_patched(home, stroop):
    template = 'On {word}: {word} means ""{target}"". So {word} is'
    (home / "styles.csv").write_text(f'style,template\nodd,"{template}"')
    arguments = ["-m", "gpt2", "--styles", "styles.csv", "--per-family", "1"]
    assert "quotation marks in odd" in " ".join(stroop("measure", *arguments)[1].split())
    assert "use {word} twice" in stroop("patch", *arguments)[2]


@pytest.mark.parametrize(
    "text",
    [
        'word,target,distractor,family,neutral\ncat,boat,dog,Pets,"item, thing"',
        "word,target,distractor,family,neutrals\ncat,boat,dog,pets,[item; thing]\n"
        "\ufeffWord,Target,Distractor,Family,Neutrals",
        "word | target | distractor | family | neutrals\n:-- | :-: | --: | --- | ---\n"
        "cat | boat | dog | pets | item, thing",
        '{"word": {"0": "cat"}, "target": {"0": "boat"}, "distractor": {"0": "dog"},'
        ' "family": {"0": "pets"}, "neutrals": {"0": ["item", "thing"]}}',
    ],
)
def test_items_as_people_write_them(text, tmp_path):
    (tmp_path / "items.txt").write_text(text, "utf-8")
    items = load_stimuli(MeasureOptions(items=tmp_path / "items.txt")).items
    assert items == [Item("cat", "boat", "dog", ("item", "thing"), "pets")]

"""`stroop measure` and `stroop analyze` as a user runs them, on two tiny saved models."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import tiny
from statsmodels.formula.api import ols

from unprior.cli.main import main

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

    def load(name, device, dtype):
        asked.append(dtype)
        raise KeyboardInterrupt

    monkeypatch.setattr("unprior.engine.loading.load", load)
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


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from unprior.cli.main import main; main(['stroop', 'measure', '--help']);"
        "print({'torch', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"--distance" in shown
    assert shown.splitlines()[-1] == b"set()"

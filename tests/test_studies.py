"""What all studies share: their options, their model argument, `out` and their result."""

import subprocess
import sys
from dataclasses import dataclass
from html.parser import HTMLParser

import pytest
import tiny
import torch

import unprior
from unprior.cli.main import main
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import merge_options, split_keywords
from unprior.runs.folder import RunFolder
from unprior.runs.report import Report
from unprior.runs.result import StudyResult
from unprior.sampling.settings import Sampling
from unprior.studies import model_loader


def test_the_methods_are_reached_from_a_bare_import():
    code = "import unprior; print(unprior.diversity, unprior.stroop, unprior.distill)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).count("<module") == 3


def test_keywords_override_an_options_object():
    merged = merge_options(Generation, Generation(n=3, seed=1), {"seed": 2})
    assert merged == Generation(n=3, seed=2)
    assert merged.model_fields_set == {"n", "seed"}
    assert merge_options(Generation, None, {}) == Generation()


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        (None, {"m": 1}, "unknown option 'm'"),
        (Generation(), {"n": [1]}, "n should be a valid integer"),
        (Generation(max_tokens=2), {"min_tokens": 3}, "should not be above"),
        ({"n": 2}, {}, "options should be Generation, got dict"),
    ],
)
def test_wrong_options_are_refused(options, keywords, message):
    with pytest.raises(UsageError, match=message):
        merge_options(Generation, options, keywords)


def test_keywords_go_to_the_group_that_has_them():
    assert split_keywords({"n": 2, "top_k": 3}, Generation, Sampling) == [{"n": 2}, {"top_k": 3}]
    with pytest.raises(UsageError, match=r"unknown option 'k': .*max_tokens.*top_k"):
        split_keywords({"k": 3}, Generation, Sampling)


def test_a_model_may_be_loaded_named_or_a_function(tmp_path):
    tiny.network().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    model = model_loader(tmp_path, dtype="bfloat16")()
    assert model.dtype == torch.bfloat16
    assert model_loader(model, dtype="float32")() is model
    assert model_loader(lambda: model)() is model
    assert model_loader(7, also=int)() == 7
    load = model_loader(tmp_path / "absent")
    with pytest.raises(UsageError):
        load()


@pytest.mark.parametrize("wrong", [None, 7, torch.nn.Linear(1, 1)])
def test_anything_else_is_refused_as_a_model(wrong):
    with pytest.raises(unprior.UsageError, match=f"got {type(wrong).__name__}"):
        model_loader(wrong)
    with pytest.raises(unprior.UsageError, match=f"got {type(wrong).__name__}"):
        model_loader(lambda: wrong)()


def test_errors_name_keywords_in_python_and_flags_in_a_command(tmp_path, capsys):
    (texts := tmp_path / "texts.csv").write_text("prompt,text\nsea,calm")
    with pytest.raises(UsageError, match="for `baseline`, choose"):
        unprior.diversity.measure(texts, baseline="x")
    assert main(["diversity", "measure", str(texts), "--baseline", "x"]) == 2
    assert "for --baseline, choose" in capsys.readouterr().err

    error = UsageError("pass --no-chat to `x --out`, --merge '--out', or use --max-tokens")
    error.keywords = frozenset({"chat", "out", "max_tokens"})
    assert str(error) == "pass `chat=False` to `x --out`, --merge '--out', or use `max_tokens`"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: unprior.diversity.measure(["a"], progress=True), "progress should be a function"),
        (lambda: unprior.distill.run("example", stages=None), "stages should be a function"),
        (lambda: unprior.distill.read_sheets("k", "s", encoding=8), "encoding should be"),
        (lambda: unprior.diversity.compare([], seed=1), r"compare\(folders, out\).*'seed'"),
        (lambda: unprior.stroop.audit("name"), "missing a required argument: 'glossary'"),
        (
            lambda: unprior.stroop.measure("name", dtype=torch.nn.Sequential(torch.nn.ReLU())),
            "dtype Sequential:",
        ),
    ],
)
def test_arguments_that_studies_share_are_checked(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_run_without_out_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RunFolder(None, "test", {}, inputs=[]) as run:
        run.begin()
        rows = run.complete("rows.jsonl", {"a": 1}, lambda batch: [{"n": n} for n in batch], 1)
        run.finish({}, "")
    assert rows == [{"id": "a", "n": 1}]
    assert (run.out, run.path.exists(), list(tmp_path.iterdir())) == (None, False, [])
    with pytest.raises(UsageError, match="out should be a folder's path or None, got dict"):
        RunFolder({}, "test", {}, inputs=[])


def test_a_result_shows_its_report_in_one_frame():
    @dataclass(frozen=True, kw_only=True, repr=False, eq=False)
    class Counted(StudyResult):
        extra: int

    report = Report('"><b>', 'One "<i>" word.')
    result = Counted(summary={}, report=report, records=[{"n": 1}, {"n": 2}], extra=0)
    assert result.table["n"].tolist() == [1, 2]
    assert repr(result) == """Counted('One "<i>" word.', rows=2)"""
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(result._repr_html_())
    [(tag, attributes)] = tags
    assert (tag, attributes["srcdoc"]) == ("iframe", report.html())

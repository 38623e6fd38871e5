"""`unprior audit`: its figures against plain forward passes, its verdicts, and the command."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tiny
from scipy import stats

from unprior.cli.main import main
from unprior.stroop.audit.findings import Finding
from unprior.stroop.audit.prompts import MEASURING, NEUTRALS, neutrals_for
from unprior.stroop.audit.renames import Names, with_renames
from unprior.stroop.audit.report import audit_report
from unprior.stroop.audit.study import audit
from unprior.stroop.glossary.entries import Entry, Glossary, Skipped
from unprior.stroop.settings import AuditOptions

PLAIN = AuditOptions(chat=False, renames=False)
WORDED = Entry("Cover", "one guest", ("guest",), ("lid",))


def finding(pulls, fit=0.0, given=None, entry=WORDED):
    given = given or Entry(entry.term, entry.definition)
    return Finding(given, entry, fit, [0.0] * 6, list(np.broadcast_to(pulls, 6)))


def test_interference_and_its_interval_match_plain_forward_passes(tmp_path):
    network, model = tiny.pair()
    entry = Entry("boat", "The mat on a boat.", ("mat", "keeper"), ("tide",))
    [found] = audit(model, Glossary((entry,)), tmp_path, PLAIN).findings

    def margin(wording, name):
        text = f"{wording.statement}\n{wording.cue}"
        prompt = text.format(name=name, definition=f"the mat on a {name}")
        mat, keeper, tide = (
            tiny.plain_score(network, tiny.tokenizer(), prompt, answer)
            for answer in (" mat", " keeper", " tide")
        )
        return np.logaddexp(mat, keeper) - tide

    pulls = [
        margin(wording, neutral) - margin(wording, "boat")
        for wording, neutral in zip(MEASURING, NEUTRALS, strict=False)
    ]
    expected = (np.mean(pulls), *stats.ttest_1samp(pulls, 0).confidence_interval())
    pull = found.interference
    assert (pull.mean, pull.low, pull.high) == pytest.approx(expected, abs=1e-3)


def test_a_real_model_tells_a_redefined_term_from_a_usual_and_a_coined_one(smol, tmp_path):
    glossary = {
        "dentist": "a medical professional who examines and repairs teeth",
        "Zorvat": "the monthly fee for support",
        "Winter": "the period during which no software may be released",
    }
    winter, *others = audit(smol, glossary, tmp_path).findings
    assert (winter.entry.term, winter.verdict) == ("Winter", "at risk")
    assert "software" in winter.entry.targets and "snow" in winter.entry.distractors
    assert winter.rename.name == "Software Period" and winter.rename.gain.low > 0
    assert [each.verdict for each in others] == ["usual sense", "coined"]


def test_verdicts():
    pointer = replace(WORDED, definition="the meaning given in Part 2")
    assert finding(3).verdict == "at risk"
    assert finding(1).verdict == "weak pull"
    assert finding([20, 0, 0, 0, 0, 0]).verdict == "unclear"
    assert finding(3, fit=2.5).verdict == "usual sense"
    assert finding(6, fit=2.5).verdict == "at risk"
    assert finding(3, fit=2.5, given=WORDED).verdict == "at risk"
    assert finding(3, entry=replace(WORDED, term="Zorvat Fee")).verdict == "coined"
    assert finding(3, entry=pointer).verdict == "not judged"


def test_the_headline_counts_only_what_was_tested():
    pointer = finding(3, entry=replace(WORDED, definition="the meaning given in Part 2"))
    report = audit_report([finding(1), pointer], [Skipped("row 2", "a", "empty")], "m", "p")
    assert report.finding.endswith("of 1 tested. Not tested: 1 defined elsewhere and 1 skipped.")
    assert audit_report([pointer], [], "m", "p").finding.startswith("No term could be tested.")


def test_neutral_names_avoid_the_entry():
    neutrals = neutrals_for(Entry("Item", "units in a category"))
    assert len(set(neutrals)) == 7 and not {"Item", "Unit", "Category"} & set(neutrals)


def test_new_names_clash_with_nothing():
    fee = Entry("Bread", "the monthly fee for support", ("support", "fee"))

    def first(*others):
        return next(Names([fee, *others]).free_for(fee))

    assert first() == "Monthly Fee"
    assert first(Entry("monthly fees", "x")) == "Support Fee"
    assert first(Entry("Monthly Fee Cap", "x")) == "Support Fee"
    assert first(Entry("Cap", "twice the monthly fee")) == "Support Fee"
    assert first(Entry("Fee", "x")) == "Support Item"
    names = Names([fee])
    handed_out = [next(names.free_for(fee)) for _ in range(20)]
    assert len(set(handed_out)) == 20


def test_a_rename_is_proposed_only_once_it_is_measured_to_help():
    tried = []

    def measure(gains):
        def rows(tasks):
            tried.extend(task.names[0] for task in tasks.values())
            return [{"margins": [gains.pop(0)] * 6} for _ in tasks]

        return rows

    findings = [finding(5), finding(1, entry=replace(WORDED, term="Pass"))]
    mended, safe = with_renames(findings, measure([-1, 1, 4, 9]))
    assert (mended.rename.name, mended.rename.gain.mean, safe.rename) == (tried[2], 4, None)
    assert len(tried) == 3
    assert with_renames([finding(5)], measure([-1] * 4))[0].rename is None


def test_an_interrupted_audit_resumes_to_the_same_table(tmp_path):
    _, model = tiny.pair()
    glossary = {"boat": "a cat </s> on a mat", "tide": "the keys", "=cmd": "<script>x</script> y"}

    def interrupt(done, total):
        if (done, total) == (3, 6):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        audit(model, glossary, tmp_path / "a", progress=interrupt)
    for name in "ab":
        audit(model, glossary, tmp_path / name)
    resumed, whole = (pd.read_csv(tmp_path / name / "terms.csv") for name in "ab")
    pd.testing.assert_frame_equal(resumed, whole, atol=1e-3)
    assert "'=cmd" in list(whole["term"])
    assert "<script>" not in (tmp_path / "a" / "report.html").read_text("utf-8")


def test_the_command_lists_what_it_skipped_and_fails_above_a_limit(
    smol, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", lambda *_, **__: smol)
    (tmp_path / "g.csv").write_text("term,definition,distractor\nwine,a shovel,grape\nnone,,\n")
    assert main(["audit", "g.csv", "--fail-above", "100"]) == 0
    assert "it has no definition" in capsys.readouterr().out
    with pytest.raises(SystemExit) as stop:
        main(["audit", "g.csv", "--fail-above", "0", "--json"])
    [term] = json.loads(capsys.readouterr().out)["terms"]
    assert (stop.value.code, term["target"], term["distractor"]) == (1, "shovel", "grape")
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_list_shows_what_was_read_without_a_model(tmp_path, capsys):
    (tmp_path / "c.txt").write_text('"Fee" means a price.\n\n"Fee" means a fine.')
    command = ["audit", str(tmp_path / "c.txt"), "--list", "-m", "no/such-model"]
    assert main(command) == 0
    read, skipped = capsys.readouterr().out.split("Skipped: 1")
    assert "Fee: a price." in read and "line 3" in skipped
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["terms"][0]["definition"] == "a price."


@pytest.mark.parametrize("command", [["audit"], ["generate", "hi", "--glossary"]])
def test_a_bad_glossary_is_refused_before_the_model_loads(command, tmp_path, capsys):
    (tmp_path / "g.md").write_text("Just prose.")
    assert main([*command, str(tmp_path / "g.md"), "-m", "no/such-model"]) == 2
    assert "has no definitions" in capsys.readouterr().err

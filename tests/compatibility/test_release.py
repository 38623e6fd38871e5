"""Run folders and students that release 0.1.0 wrote open, compare and resume under today's code."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from compatibility.write_release import ARCHIVE, ASK, COMMANDS, working_in

import unprior
from unprior.cli.main import main
from unprior.runs import folder

with tarfile.open(ARCHIVE) as archive:
    WITH_ROWS = {name.split("/")[0] for name in archive.getnames() if name.endswith(".jsonl")}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    home = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(home, filter="data")
    return home


@pytest.fixture(autouse=True)
def home(released, tmp_path):
    with working_in(shutil.copytree(released, tmp_path / "home")):
        yield


@pytest.fixture
def tasks_done(monkeypatch):
    done, perform = [], folder.perform

    def watched(model, tasks, *rest):
        done.extend(tasks)
        return perform(model, tasks, *rest)

    monkeypatch.setattr(folder, "perform", watched)
    return done


def run(name, out=None):
    assert main([*COMMANDS[name].split(), "--out", out or name]) == 0


def rows_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def assert_keeps(now, then, place):
    """Today's results may have more keys than the release's, and other last digits."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), place
        for key in then:
            assert_keeps(now[key], then[key], f"{place}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_keeps(*pair, f"{place}/{index}")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-3, abs=1e-3), place
    else:
        assert now == then, place


@pytest.mark.parametrize("name", COMMANDS)
def test_a_finished_run_repeats_with_no_model_work(name, released, tasks_done):
    run(name)
    assert tasks_done == []
    for pattern in ("*.jsonl", "run.json", "key.json", "*.safetensors"):
        for file in Path(name).rglob(pattern):
            assert file.read_bytes() == (released / file).read_bytes(), file
    for file in (released / name).glob("summary.json"):
        now = json.loads(Path(name, file.name).read_text())
        assert_keeps(now, json.loads(file.read_text()), name)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name in WITH_ROWS - {"audit"}])
def test_a_run_that_was_cut_short_ends_with_the_same_rows(name, released, tasks_done):
    files, lost = sorted(Path(name).rglob("*.jsonl")), 0
    for file in files:
        lines = file.read_text().splitlines(keepends=True)
        kept = len(lines) // 2
        file.write_text("".join(lines[:kept]) + "".join(lines[kept:])[:10])
        (file.parent / "summary.json").unlink(missing_ok=True)
        lost += (len(lines) - kept) * ("id" in json.loads(lines[0]))  # or it is made from others
    run(name)
    assert len(tasks_done) == lost
    assert sorted(Path(name).rglob("*.jsonl")) == files
    for file in files:
        assert_keeps(rows_in(file), rows_in(released / file), file)


def test_a_released_audit_is_shown_whole_and_never_mixed_with_questions(released, capsys):
    then = json.loads(Path("audit/summary.json").read_text())
    result = unprior.stroop.audit("llama", "glossary.csv", "audit")
    assert result.summary == then and list(result.table["target"]) == ["shovel"] * 3
    assert [(each.entry.term, each.verdict, each.interference) for each in result.findings] == [
        (row["term"], row["verdict"], row["interference"]) for row in then["terms"]
    ]
    command = [*COMMANDS["audit"].split(), "--out", "audit"]
    assert main([*command, "--fail-above", "0"]) == 0
    assert main([*command, "--only-term", "cat"]) == 2
    Path("audit/summary.json").unlink()
    assert main(command) == 2
    assert "release 0.1.0 (unfinished)" in capsys.readouterr().err
    for file in Path("audit").iterdir():
        assert file.read_bytes() == (released / file).read_bytes()


def test_a_released_sweep_compares_with_a_new_one():
    run("other-sweep", out="new-sweep")
    assert main(["diversity", "compare", "other-sweep", "new-sweep", "--out", "both"]) == 0
    summary = json.loads(Path("both/summary.json").read_text())
    assert not summary["differences"]
    assert len(summary["conditions"]["medium"]) == 2


def test_a_released_sweep_is_a_preset_with_the_setting_that_it_measured(capsys):
    summary = json.loads((file := Path("sweep/summary.json")).read_text())
    summary["recommendation"]["setting"] = "medium"
    file.write_text(json.dumps(summary))
    assert main(["generate", "Hi", "-m=llama", "--max-tokens=1", "--preset=sweep", "--json"]) == 0
    used = json.loads(capsys.readouterr().out)["sampling"]
    assert (used["xtc_probability"], used["min_p"], used["xtc_pause_in_code"]) == (0.5, 0, False)


@pytest.mark.parametrize("name", ["trained", "distilled"])
def test_a_released_student_answers_as_it_did(name, capsys):
    assert main(["distill", "ask", name, *ASK]) == 0
    then = json.loads(Path(f"{name}-answer.json").read_text())
    assert_keeps(json.loads(capsys.readouterr().out), then, name)

import csv
import json
import signal
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from unprior.errors import UsageError
from unprior.runs.folder import RunFolder, default_folder, read_rows, read_summary

TASKS = {f"task {number}": number for number in range(10)}
EXPECTED = [{"id": f"task {number}", "square": number**2} for number in range(10)]


def model(**changes):
    facts = {"name": "org/m", "revision": "abc", "architecture": "llama", "parameter_count": 7}
    return SimpleNamespace(**facts | {"dtype": "torch.float32"} | changes)


def folder(path, command="demo", settings=None, inputs=("a", "b")):
    return RunFolder(path, command, settings or {"sizes": (1, 2)}, inputs)


def run_squares(path, progress=None, used_model=None, **changes):
    """The rows, and the tasks that were worked on."""
    worked = []

    def square(numbers):
        worked.extend(numbers)
        return [{"square": number**2} for number in numbers]

    with folder(path, **changes) as run:
        run.begin(used_model or model())
        return run.complete("rows.jsonl", TASKS, square, 4, progress), worked


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != ".lock"}


def test_manifest_records_how_the_run_was_made(tmp_path):
    run_squares(tmp_path / "new" / "run")
    manifest = json.loads((tmp_path / "new" / "run" / "run.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["settings"] == {"sizes": [1, 2]}
    assert manifest["model"]["name"] == "org/m"
    assert manifest["model"]["revision"] == "abc"
    assert manifest["model"]["dtype"] == "float32"
    assert manifest["versions"]["numpy"] == np.__version__
    assert len(manifest["input_hash"]) == 64


def test_a_finished_run_does_no_work_again(tmp_path):
    assert run_squares(tmp_path) == (EXPECTED, list(range(10)))
    assert run_squares(tmp_path) == (EXPECTED, [])


def test_resumes_from_a_cut_at_any_byte(tmp_path):
    run_squares(tmp_path)
    file = tmp_path / "rows.jsonl"
    whole = file.read_bytes()
    for cut in [*range(70), len(whole) - 1]:
        file.write_bytes(whole[:cut])
        assert run_squares(tmp_path) == (EXPECTED, list(range(whole[:cut].count(b"\n"), 10)))
        assert file.read_bytes() == whole


def test_progress_counts_earlier_work(tmp_path):
    run_squares(tmp_path)
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:3]))
    calls = []
    run_squares(tmp_path, progress=lambda *call: calls.append(call))
    assert calls == [(done, 10) for done in range(3, 11)]


HANGS_IN_SECOND_BATCH = """
import sys, time
from unprior.runs.folder import RunFolder

def square(numbers):
    if 4 in numbers:
        print("working", flush=True)
        time.sleep(60)
    return [{"square": number**2} for number in numbers]

with RunFolder(sys.argv[1], "demo", {"sizes": (1, 2)}, ("a", "b")) as run:
    run.begin()
    run.complete("rows.jsonl", {f"task {n}": n for n in range(10)}, square, 4)
"""


def test_resuming_holds_only_a_few_rows_at_a_time(tmp_path):
    def sizes(keys):
        with folder(tmp_path) as run:
            run.begin()
            tasks = {str(key): key for key in keys}
            rows = run.stream(
                "rows.jsonl", tasks, lambda batch: [{"x": "x" * 10**5}] * len(batch), 1
            )
            return [(int(row["id"]), len(row["x"])) for row in rows]

    sizes(range(1, 100))
    tracemalloc.start()
    found, peak = sizes(range(100)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [(key, 10**5) for key in range(100)]
    assert peak < (tmp_path / "rows.jsonl").stat().st_size / 5


def test_second_process_is_refused_until_the_first_is_killed(tmp_path):
    command = [sys.executable, "-c", HANGS_IN_SECOND_BATCH, str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        try:
            assert first.stdout.readline() == "working\n"
            with pytest.raises(UsageError, match="another process"):
                run_squares(tmp_path)
        finally:
            first.kill()
    assert first.returncode == -signal.SIGKILL
    assert read_rows(tmp_path / "rows.jsonl") == EXPECTED[:4]
    with folder(tmp_path) as run:
        run.begin()
        run.complete("rows.jsonl", TASKS, lambda batch: [{"square": n**2} for n in batch], 4)
    assert read_rows(tmp_path / "rows.jsonl") == EXPECTED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"settings": {"sizes": (1, 3)}}, r"sizes is \[1, 2\] there and \[1, 3\] here"),
        ({"settings": {"sizes": (1, 2), "seed": 0}}, "seed is None there and 0 here"),
        ({"inputs": ("a", "c")}, "inputs differ"),
        ({"command": "other"}, "a run of `demo`, not `other`"),
        (
            {"used_model": model(name="org/n", revision="def")},
            "name is 'org/m' there and 'org/n' here",
        ),
        ({"used_model": model(revision="def")}, "revision is 'abc' there"),
        ({"used_model": model(dtype="bfloat16")}, "dtype is 'float32' there"),
    ],
)
def test_another_run_is_refused_and_nothing_changes(tmp_path, changes, message):
    run_squares(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=message):
        run_squares(tmp_path, **changes)
    assert contents(tmp_path) == before
    assert run_squares(tmp_path) == (EXPECTED, [])


def test_a_start_that_fails_before_begin_leaves_the_folder_free(tmp_path):
    with pytest.raises(KeyError), folder(tmp_path, settings={"mistaken": True}):
        raise KeyError("no such model")
    assert run_squares(tmp_path)[0] == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.txt", "mine", "not a run folder"),
        ("run.json", '["another tool"]', "not a run folder"),
        ("run.json", '{"format_version": 99, "command": "demo"}', "format version 99"),
    ],
)
def test_a_folder_of_other_files_is_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        run_squares(tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UsageError, match="cannot use"):
        run_squares(tmp_path / "file")


def test_a_damaged_line_is_named_and_its_task_can_be_redone(tmp_path):
    run_squares(tmp_path)
    file = tmp_path / "rows.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join([*lines[:2], "{oops\n", *lines[3:]]))
    with pytest.raises(UsageError, match="line 3 is damaged"):
        run_squares(tmp_path)
    file.write_text("".join(lines[:2] + lines[3:]))
    assert run_squares(tmp_path) == (EXPECTED, [2])


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    with folder(tmp_path) as run:
        run.write_text("report.html", "old")
        monkeypatch.setattr("os.fsync", full_disk)
        with pytest.raises(UsageError, match=r"report.html \(No space.*free some space"):
            run.write_text("report.html", "new")
    assert contents(tmp_path) == {"report.html": b"old"}


def finish(path, page="page", tasks=TASKS):
    with folder(path) as run:
        run.begin()
        run.complete(
            "rows.jsonl", tasks, lambda batch: ({"inverse": 1 / (n + 1)} for n in batch), 4
        )
        run.finish({"page": page}, page)


def test_a_summary_never_stands_beside_newer_rows_or_results(tmp_path):
    finish(tmp_path)
    with pytest.raises(ZeroDivisionError):
        finish(tmp_path, tasks=TASKS | {"stored": 10, "fails": -1})
    assert not (tmp_path / "summary.json").exists()
    finish(tmp_path)
    with folder(tmp_path) as run:
        run.write_text("report.html", "another page")
    assert not (tmp_path / "summary.json").exists()


def test_repeating_a_finished_run_replaces_no_file_and_clears_torn_ones(tmp_path, monkeypatch):
    finish(tmp_path)
    before = contents(tmp_path)
    (tmp_path / "report.html.partial").write_text("pa")
    monkeypatch.delattr("os.replace")
    finish(tmp_path)
    assert contents(tmp_path) == before


def test_a_finished_run_has_a_report_and_a_summary_in_strict_json(tmp_path):
    values = {"nan": float("nan"), "array": np.array([1.5, np.inf]), "count": np.int64(3)}
    with folder(tmp_path) as run:
        run.begin()
        with pytest.raises(UsageError, match="unfinished"):
            read_summary(tmp_path, "demo")
        run.finish(values, "<p>page")
    assert (tmp_path / "report.html").read_text() == "<p>page"
    assert read_summary(tmp_path, "demo") == {"nan": None, "array": [1.5, None], "count": 3}


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    words = ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", "a=b", 'say "é",\nthen']
    with folder(tmp_path) as run:
        run.write_csv("table.csv", [{"word": word, "=head": -1.5} for word in words])
    with (tmp_path / "table.csv").open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["word", "'=head"]
    assert [row[0] for row in rows] == ["'" + word for word in words[:5]] + words[5:]
    assert {row[1] for row in rows} == {"-1.5"}


def test_default_folder_follows_the_choices():
    assert default_folder("demo", "model", 1) == default_folder("demo", "model", 1)
    assert default_folder("demo", "model", 1) != default_folder("demo", "model", 2)

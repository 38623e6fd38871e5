"""Every command with a run folder meets every fault in turn, and ends as if it had met none."""

import json
import re
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import faults
import pytest
import tiny

TEACH = "--demonstrations shown.csv --max-tokens 4"
SIMULATE = "--simulator t5 --simulator-epochs 1"
SWEEP = (
    "diversity sweep -m llama --prompts prompts.txt --tasks tasks.csv --conditions top_k=2 "
    "-n 2 --max-tokens 8 --task-tokens 4 --confirm-samples 1 --no-embedding"
)
# A command's finished folder gets its name, so that later ones can read it.
COMMANDS = {
    "generate": "generate -m llama --prompts prompts.txt -n 2 --max-tokens 8 --seed 0",
    "sweep": SWEEP,
    "compare-sweeps": "diversity compare sweep other-sweep",
    "measure": "diversity measure texts.csv",
    "ifeval": "diversity ifeval -m llama --prompts ifeval.jsonl --conditions medium --max-tokens 4",
    "judge": "diversity judge texts.csv --judge roomy --max-tokens 2",
    "pairs": "diversity study export texts.csv",
    "study": "diversity study analyze pairs.csv --key pairs",
    "stroop": "stroop measure -m llama --per-family 4 --neutrals 1 --only-style game",
    "regression": "stroop analyze stroop",
    "patch": "stroop patch -m llama --per-family 1 --neutrals 2",
    "audit": "audit glossary.csv -m llama --no-renames --max-tokens 2 --only-term cat",
    "rationales": f"distill rationalize example --limit 8 -m llama {TEACH}",
    "distilled": f"distill run example --limit 10 -m llama {TEACH} {SIMULATE} --student t5 "
    "--epochs 1",
    "evaluation": f"distill evaluate distilled --questions example --limit 14 {SIMULATE}",
    "compare-students": "distill compare distilled",
    "sheets": "distill rate export rationales",
    "ratings": "distill rate analyze sheets.csv --key sheets",
}
PREPARED = COMMANDS | {"other-sweep": f"{SWEEP} --seed 1"}
ANSWERS = {
    "pairs": {"creativity": "A", "quality": "B"},
    "sheets": {"grammatical": "yes", "informative": "no", "supportive": "yes"},
}
THINGS = ["cat", "boat", "tide", "keeper", "mat", "table"]
CHECK = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
FILES = {
    "prompts.txt": [f"The {thing}" for thing in THINGS],
    "tasks.csv": ["prompt,max_words", "the sea,3", "the sky,50"],
    "texts.csv": ["prompt,condition,text"]
    + [
        f"The {thing},{condition},The {thing} {verb} on the {condition} mat"
        for thing in THINGS[:2]
        for condition in ("baseline", "medium")
        for verb in ("sat", "came in")
    ],
    "ifeval.jsonl": [json.dumps({"prompt": thing} | CHECK) for thing in THINGS[:3]],
    "glossary.csv": ["term,definition,distractor"] + [f"{each},a shovel,pet" for each in THINGS],
    "shown.csv": ["question,answer,rationale", "Wet?,yes,Rain."],
}
NUMBER = re.compile(r"(-?\d+\.\d+(?:e-?\d+)?)")


class Bench:
    def __init__(self, home, process):
        self.home, self.out, self._process = home, home / faults.OUT, process
        self._tasks = {}

    def undisturbed(self, name):
        """Makes the folder `name`, after those that it reads. Gives its number of tasks."""
        if name not in self._tasks:
            for needed in PREPARED[name].split()[2:]:
                if needed in PREPARED and needed != name:
                    self.undisturbed(needed)
            outcome = self._call(faults.plainly, name)
            assert outcome.status == 0
            self.out.rename(self.home / name)
            self._tasks[name] = outcome.tasks
            if name in ANSWERS:
                self._rate(name)
        return self._tasks[name]

    def run(self, name, fault=None, moment=None):
        return self._call(faults.forked, name, fault, moment)

    def stored(self):
        return sum(file.read_bytes().count(b"\n") for file in self.out.rglob("*.jsonl"))

    def _call(self, function, name, *rest):
        arguments = [*PREPARED[name].split(), "--out", str(faults.OUT)]
        return self._process.submit(function, arguments, *rest).result()

    def _rate(self, name):
        items = json.loads((self.home / name / "key.json").read_text())["items"]
        rows = [{"id": item} | ANSWERS[name] for item in items]
        lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
        (self.home / f"{name}.csv").write_text("\n".join(lines))


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    home = tmp_path_factory.mktemp("faults")
    networks = {
        "llama": tiny.network("llama"),
        "roomy": tiny.network("llama", max_position_embeddings=4096, num_hidden_layers=1),
        "t5": tiny.network("t5", dropout_rate=0.0, num_hidden_layers=1, num_decoder_layers=1),
    }
    for name, network in networks.items():
        network.save_pretrained(home / name)
        tiny.tokenizer().save_pretrained(home / name)
    for name, lines in FILES.items():
        (home / name).write_text("\n".join(lines) + "\n")
    with ProcessPoolExecutor(1, get_context("spawn"), faults.start, (home,)) as process:
        yield Bench(home, process)


@pytest.fixture
def bench(warm):
    shutil.rmtree(warm.out, ignore_errors=True)
    return warm


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def comparable(content):
    """Other batches change the last digits, and with them the ids in a plot."""
    text = re.sub(r"<svg.*?</svg>", "", content.decode("latin-1"), flags=re.DOTALL)
    parts = NUMBER.split(text)
    return parts[::2], [*map(float, parts[1::2])]


def assert_same_files(folder, right_folder):
    found, expected = files(folder), files(right_folder)
    assert found.keys() == expected.keys()
    for path, content in expected.items():
        if found[path] != content:
            (words, numbers), (right_words, right_numbers) = map(comparable, (found[path], content))
            assert words == right_words, path
            assert numbers == pytest.approx(right_numbers, rel=1e-3, abs=1e-3), path


def assert_stops(outcome, status, advice):
    """Stages may be named before the one line about the fault."""
    *stages, line = outcome.errors.splitlines()
    assert (outcome.status, advice in line) == (status, True), outcome.errors
    assert not re.search("Traceback|Exception|unprior:", "".join(stages))


@pytest.mark.parametrize("name", COMMANDS)
def test_no_fault_loses_or_spoils_work(bench, name):
    tasks = bench.undisturbed(name)
    assert_stops(bench.run(name, faults.fill_disk, faults.first_write), 2, "free some space")

    killed = bench.run(name, faults.freeze, faults.midway)
    assert killed.status == -signal.SIGKILL
    assert_stops(killed.rival, 2, "another process is working in out")
    assert_stops(bench.run(name, faults.interrupt, faults.midway), 130, "the command to resume")
    assert_stops(bench.run(name, faults.fill_disk, faults.midway), 2, "free some space")
    stored = bench.stored()
    assert stored >= min(tasks, 2)
    assert not (bench.out / "summary.json").exists()

    last = bench.run(name)
    assert (last.status, last.tasks) == (0, tasks - stored)
    assert_same_files(bench.out, bench.home / name)


@pytest.mark.parametrize("name", ["generate", "measure", "pairs"])
def test_a_kill_before_the_last_rename_costs_no_work(bench, name):
    bench.undisturbed(name)
    assert bench.run(name, faults.kill, faults.last_rename).status == -signal.SIGKILL
    last = bench.run(name)
    assert (last.status, last.tasks) == (0, 0)
    assert_same_files(bench.out, bench.home / name)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["generate", "pairs"])
def test_standard_output_on_a_full_disk_is_one_line(bench, name):
    bench.undisturbed(name)
    assert_stops(bench.run(name, faults.fill_output, faults.first_write), 2, "free some space")
    assert bench.run(name).status == 0
    assert_same_files(bench.out, bench.home / name)

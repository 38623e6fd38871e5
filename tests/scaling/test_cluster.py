"""Commands on a real Ray cluster of two nodes, against the same commands in this process."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest
import tiny
import torch
from ray_checks import assert_loopback, wait_for

import unprior
from unprior import UsageError
from unprior.cli.main import main
from unprior.distributed.cluster import ENVIRONMENT, connected, patched_ray
from unprior.distributed.on_ray import Replica, _loaded, _resident
from unprior.runs.folder import read_rows
from unprior.runs.workers import perform, perform_one

NO_COMMA = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
FILES = {
    "prompts.txt": "The cat\nA boat\nThe wine\nThe cat\nThe tide\n",
    "many.txt": "".join(f"The boat {number % 500}\n" for number in range(1200)),
    "tasks.csv": "prompt,max_words\nthe sea,3\nthe sky,50\na hill,50\n",
    "pairs.csv": "clean,corrupted,target,distractor\n" + "The cat sat,The mat sat,on,the\n" * 17,
    "terms.csv": "term,definition\nwine,a small boat\ntide,a cabinet for keys\n",
    "shown.csv": "question,choices,answer,rationale\nIs ice cold?,yes|no,yes,It is frozen.\n",
    "ifeval.jsonl": "".join(
        json.dumps({"key": key, "prompt": f"Say {key}."} | NO_COMMA) + "\n" for key in range(3)
    ),
}
GENERATE = "generate --prompts prompts.txt -n 100 --max-tokens 3 --seed 1"  # three batches
COMMANDS = [
    f"{GENERATE} --glossary terms.csv --glossary-strength 6 --explain --logprobs 1",
    "diversity sweep --conditions strong,xtc_threshold=0.02 --prompts prompts.txt --tasks tasks.csv"
    " -n 3 --max-tokens 16 --task-tokens 4 --confirm-samples 2 --no-embedding --match none",
    "diversity ifeval --prompts ifeval.jsonl -n 32 --max-tokens 4",
    "stroop measure --per-family 4 --neutrals 1",
    "stroop patch --per-family 1 --neutrals 2",
    "patch pairs.csv --site head --method attribution --confirm 2",
    "audit terms.csv --max-tokens 2",
    "distill rationalize example --limit 6 --max-tokens 4 --demonstrations shown.csv",
]
LONG = "generate --prompts many.txt -n 4 --max-tokens 4 --json --device cpu"


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    home, threads = tmp_path_factory.mktemp("scaling"), torch.get_num_threads()
    tiny.network().save_pretrained(home / "model")
    tiny.tokenizer().save_pretrained(home / "model")
    for name, text in FILES.items():
        (home / name).write_text(text)
    torch.set_num_threads(1)  # as on a worker, so that even the last digits agree
    yield home
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def cluster(home):
    private = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        patch.dict(os.environ, ENVIRONMENT | private | {"RAY_TMPDIR": folder}),
        patched_ray(),
        pytest.MonkeyPatch.context() as changes,
    ):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                # Ray only counts these GPUs. The workers are told to take the CPU.
                cluster.add_node(
                    num_cpus=1, num_gpus=1, include_dashboard=False, resources={"TPU": 0}
                )
            changes.chdir(home)  # the nodes work elsewhere
            yield cluster
        finally:
            cluster.shutdown()


def workers_at_work():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "ray::PoolWorker" in " ".join(process.cmdline()[:1]):
                found.append(process)
    return found


@pytest.fixture(scope="module")
def killed(cluster, home):
    """A run that lost a worker and then its driver: its rows at each moment, and its output."""
    command = [sys.executable, "-m", "unprior", *LONG.split(), "-m", "model", "--out", "killed"]
    rows = home / "killed/completions.jsonl"
    with (home / "out").open("w") as out, (home / "err").open("w") as err:
        driver = subprocess.Popen([*command, "--ray", cluster.address], stdout=out, stderr=err)
    try:
        wait_for(lambda: read_rows(rows) or driver.poll() is not None)
        workers, first = workers_at_work(), len(read_rows(rows))
        assert len(workers) == 2, (home / "err").read_text()
        workers[0].kill()
        wait_for(lambda: len(read_rows(rows)) > first + 256)
    finally:
        driver.kill()
        driver.wait()
    wait_for(lambda: not workers_at_work())
    return read_rows(rows), (home / "out").read_text(), (home / "err").read_text()


@pytest.fixture(scope="module")
def model(cluster, killed):
    with connected(cluster.address):  # as a user who has called ray.init
        with unprior.on_ray("model", "auto", gpus_per_worker=1, device="cpu") as model:
            assert model.workers.size == 2
            wait_for(lambda: len(where(model)) == 2, 60)
            yield model
        wait_for(lambda: not workers_at_work(), 20)


def where(model):
    """Each worker's process and node."""

    def work(batch):
        import ray

        time.sleep(0.1)
        return [(os.getpid(), ray.get_runtime_context().get_node_id())]

    return {row for _, row in perform(model, dict.fromkeys("abcd"), work, 1)}


@contextmanager
def without_weights():
    """Whoever loads the model now, driver or worker, fails."""
    hidden = Path("model/model.safetensors").rename("hidden")
    try:
        yield
    finally:
        hidden.rename("model/model.safetensors")


@pytest.fixture
def run(model, capsys):
    def run(command, out=None, ray=False, status=0):
        """On Ray, all commands share one pool, which saves its start."""
        arguments = [*command.split(), "-m", "model", *(["--out", str(out)] if out else [])]
        with (
            patch("unprior.distributed.on_ray.on_ray", return_value=nullcontext(model)) as on_ray,
            without_weights() if ray else nullcontext(),
        ):
            assert main(arguments + ["--ray", "auto", "--workers", "2"] * ray) == status
        assert [call.kwargs["workers"] for call in on_ray.call_args_list] == [2] * ray
        return capsys.readouterr()

    return run


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("[!.]*")}


def test_every_row_is_there_once_after_a_worker_and_then_the_driver_are_killed(killed, run):
    rows, out, err = killed
    assert 0 < len(rows) < 1200
    assert err == ""
    assert all(line.startswith('{"') for line in out.splitlines())
    resumed = json.loads(run(LONG, "killed", ray=True).out)
    stored = read_rows(Path("killed/completions.jsonl"))
    assert [row["id"] for row in stored] == [str(number) for number in range(1, 1201)]
    assert all(row == stored[int(row["id"]) - 1] for row in rows)
    plain = run(f"{LONG} --seed {resumed['seed']}")
    assert resumed == json.loads(plain.out)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split(" -")[0])
def test_results_are_those_made_here_and_no_model_loads_again(command, run, tmp_path):
    here, there = run(command, tmp_path / "here"), run(command, tmp_path / "there", ray=True)
    assert there.out == here.out != ""
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_generate_needs_no_folder(run):
    assert run(GENERATE, ray=True) == run(GENERATE)


@pytest.mark.parametrize("begun_on_ray", [False, True])
def test_a_run_begun_one_way_resumes_the_other(begun_on_ray, run, tmp_path):
    command, whole, cut = COMMANDS[3], tmp_path / "whole", tmp_path / "cut"
    run(command, whole, ray=begun_on_ray)
    cut.mkdir()
    shutil.copy(whole / "run.json", cut)
    lines = (whole / "scores.jsonl").read_text().splitlines(keepends=True)
    (cut / "scores.jsonl").write_text("".join(lines[48:]) + lines[0][:20])  # lacks its first batch
    assert lines[48:]
    run(command, cut, ray=not begun_on_ray)
    assert contents(cut) == contents(whole)


def test_each_node_has_a_worker_and_all_listen_on_loopback(model):
    assert len({node for _, node in where(model)}) == 2
    assert_loopback(psutil.Process())


def test_errors_come_back_as_they_are_and_the_workers_go_on(model):
    before = where(model)
    pairs = [(tiny.CORPUS * 40, " a")]
    with pytest.raises(UsageError, match=r"^pair 1 has [\d,]+ tokens, .* longer context$"):
        perform_one(model, lambda: unprior.score(model, pairs))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        perform_one(model, lambda: 1 / 0)
    with pytest.raises(UsageError, match="weights are on Ray workers"):
        unprior.score(model, [("The", " cat")])
    assert where(model) == before


@pytest.mark.parametrize("wish", [{"workers": 3}, {"gpus_per_worker": 2}])
def test_more_than_the_cluster_has_is_refused(wish, model):
    with pytest.raises(UsageError, match="has room for"), unprior.on_ray("model", "auto", **wish):
        pass


def test_a_worker_refuses_a_missing_folder_and_other_weights(model):
    order = Replica("/no/such/model", True, "cpu", None, version("unprior"))
    with pytest.raises(UsageError, match="has no /no/such/model: copy"):
        perform_one(model, partial(_loaded, order))
    order = replace(order, name=str(Path("model").resolve()))
    with pytest.raises(UsageError, match="give every machine the same files"):
        perform_one(model, partial(_resident, order, "weights-other", "torch.float32", {}))


def test_a_batch_whose_worker_dies_halfway_gives_each_row_once(model, tmp_path):
    def work(batch):
        for task in batch:
            if task == 5 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                time.sleep(0.2)
                os._exit(1)
            yield task * task

    done = list(perform(model, {str(task): task for task in range(8)}, work, 4))
    assert sorted(done) == [(str(task), task * task) for task in range(8)]
    assert (tmp_path / "died").exists()
    wait_for(lambda: len(where(model)) == 2)  # another has loaded the model


@pytest.fixture(scope="module")
def bare(model):
    """Workers that load nothing, and so restart at once. They take the place of the model's."""
    from unprior.distributed.pool import Pool

    model.workers.close()
    with closing(Pool(int, 2, 1)) as pool:
        yield SimpleNamespace(workers=pool)


def test_a_batch_that_kills_every_worker_stops_the_command(bare):
    with pytest.raises(UsageError, match="died 3 times on one batch"):
        perform_one(bare, lambda: os._exit(1))
    wait_for(lambda: len(where(bare)) == 2)


def test_the_work_of_a_lost_machine_goes_to_another(bare, cluster, tmp_path):
    [node] = cluster.worker_nodes
    doomed = node.node_id

    def work(batch):
        import ray

        if ray.get_runtime_context().get_node_id() == doomed:
            (tmp_path / "stuck").touch()
            time.sleep(600)
        time.sleep(0.2)
        return batch

    done = []
    for _, row in perform(bare, {str(task): task for task in range(8)}, work, 1):
        done.append(row)
        if len(done) == 3:
            wait_for((tmp_path / "stuck").exists)
            cluster.remove_node(node)
    assert sorted(done) == list(range(8))

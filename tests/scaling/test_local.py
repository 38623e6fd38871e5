"""`--ray local`, and what is refused before Ray starts."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from ray_checks import assert_loopback, wait_for

from unprior import UsageError
from unprior.cli.main import main
from unprior.distributed.cluster import ENVIRONMENT
from unprior.distributed.resources import WorkerResources, divide

BUSY_DRIVER = """
import ray  # too early for the environment to reach it
from unprior.distributed.cluster import connected

def work(batch):
    yield 0
    while True:
        pass

with connected("local"):
    from unprior.distributed.pool import Pool

    for _ in Pool(int, 1, 0).map(work, [[0, 1]]):
        print(ray.get_runtime_context().gcs_address, flush=True)
"""
STRANGER = "import ray, sys; ray._raylet.GcsClient(sys.argv[1]).internal_kv_get(b'a', None)"


@pytest.fixture
def environment():
    """With none of Ray's settings, so that the product has to make them."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        ours = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        yield ours | {"RAY_TMPDIR": folder}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_local_cluster_is_private_and_dies_with_its_driver(environment):
    command = [sys.executable, "-c", BUSY_DRIVER]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as driver:
        try:
            address = driver.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            processes = assert_loopback(driver)
            agents = [each for each in processes if each.cmdline()[0].strip().endswith("Agent")]
            assert {each.laddr.ip.removeprefix("::ffff:") for each in driver.net_connections()} == {
                "127.0.0.1"
            }
            [folder] = Path(environment["RAY_TMPDIR"]).glob("unprior-*")
            assert folder.stat().st_mode & 0o077 == 0
            stranger = subprocess.run(
                [sys.executable, "-c", STRANGER, address],
                env=environment | ENVIRONMENT | {"RAY_AUTH_MODE": "disabled"},
                capture_output=True,
                text=True,
            )
            assert "AuthenticationError" in stranger.stderr
        finally:
            driver.kill()
    wait_for(lambda: all(is_gone(each) for each in processes if each not in agents), 30)
    for agent in agents:  # idle; they end after a minute of trying to report the death
        with suppress(psutil.NoSuchProcess):
            agent.kill()


def test_a_model_that_workers_cannot_load_is_one_line_and_leaves_nothing(environment, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "prompts.txt").write_text("The cat")
    command = "-m unprior generate --prompts prompts.txt -m empty --json --ray local"
    result = subprocess.run(
        [sys.executable, *command.split()],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result
    assert "the folder has no config.json" in result.stderr
    assert not list(Path(environment["RAY_TMPDIR"]).glob("unprior-*"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stroop measure --workers 2", "add --ray local"),
        ("stroop patch --gpus-per-worker 0", "add --ray local"),
        ("stroop measure --ray local --workers 0", "workers should be greater than 0"),
        ("stroop measure --ray head", "local, auto or HOST:PORT"),
        ("stroop measure --ray ray://127.0.0.1:1", "does not run over ray://"),
        ("stroop measure --ray 127.0.0.1:{closed}", "nothing answers at"),
        ("diversity sweep --ray local --endpoint http://127.0.0.1:{closed}", "or --endpoint"),
        ("diversity ifeval --ray local --responses r.csv", "drop the options for generating"),
    ],
)
def test_a_mistake_is_one_line(command, message, tmp_path, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        arguments = command.format(closed=closed.getsockname()[1]).split()
        assert main([*arguments, "--out", str(tmp_path)]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_processors_are_divided():
    cpus, gpus = [{"CPU": 16}, {"CPU": 8}, {}], [{"CPU": 64, "GPU": 3}, {"CPU": 6, "GPU": 3}]
    assert divide(cpus, None, 0) == (2, WorkerResources(8, 0))
    assert divide(cpus, 1, 0) == (1, WorkerResources(16, 0))
    assert divide(cpus, 4, 0) == (4, WorkerResources(5, 0))
    assert divide(gpus, None, 1) == (6, WorkerResources(2, 1))
    assert divide(gpus, None, 2) == (2, WorkerResources(4, 2))
    with pytest.raises(UsageError, match="room for 2 of 3"):
        divide(gpus, 3, 2)  # six GPUs, but a worker's are on one machine

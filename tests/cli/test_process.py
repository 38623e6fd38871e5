"""The program tunes its own process and ends it cleanly. A library call tunes nothing."""

import gc
import subprocess
import sys

import pytest

from unprior.cli.process import uncollected

SCRIPT = """
import atexit, gc
from unprior.cli.process import run_as_process, uncollected

def command():
    with uncollected(freeze=True):
        print(gc.isenabled(), end=" ")
        kept = [[] for _ in range(10_000)]
    print(gc.isenabled(), gc.get_freeze_count() > len(kept), end=" ")
    {ending}

atexit.register(print, "handled", end="")
run_as_process(command)
"""


@pytest.mark.parametrize(
    ("ending", "status", "last_error"),
    [
        ("return 2", 2, []),
        ("raise SystemExit(3)", 3, []),
        ("1 / 0", 1, ["ZeroDivisionError: division by zero"]),
    ],
)
def test_the_process_ends_with_its_status_after_the_exit_handlers(ending, status, last_error):
    command = [sys.executable, "-c", SCRIPT.format(ending=ending)]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (status, "False True True handled")
    assert ended.stderr.splitlines()[-1:] == last_error


def test_a_host_program_keeps_its_collector():
    frozen = gc.get_freeze_count()
    with uncollected(freeze=True):
        assert gc.isenabled()
    assert gc.get_freeze_count() <= frozen

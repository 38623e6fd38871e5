"""Pausing the collector loses no garbage, and thaws nothing that a program froze."""

import subprocess
import sys

import pytest

SCRIPT = """
import gc, sys, weakref
from unprior.importing import MANY, uncollected

class Loop:
    def __init__(self):
        self.me = self

gc.collect()
garbage = weakref.ref(Loop())
if sys.argv[1] == "frozen":
    gc.freeze()
with uncollected():
    kept = [[] for _ in range(2 * MANY)]
gc.collect()
print(gc.isenabled(), garbage() is None)
"""


@pytest.mark.parametrize(("state", "expected"), [("usual", "True True"), ("frozen", "True False")])
def test_the_collector_is_left_as_it_was(state, expected):
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, state], text=True)
    assert printed.strip() == expected

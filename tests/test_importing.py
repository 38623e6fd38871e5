"""Pausing the collector loses no garbage, and thaws nothing that a program froze."""

import inspect
import subprocess
import sys
import textwrap
from types import ModuleType

import pytest

from unprior.importing import make_callable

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


def test_a_module_can_be_called_as_its_study(monkeypatch):
    monkeypatch.setitem(sys.modules, "shorten", module := ModuleType("shorten"))
    make_callable("shorten", "textwrap:shorten")
    assert module("one two three", width=9) == "one [...]"
    assert inspect.signature(module) == inspect.signature(textwrap.shorten)

"""A module that shares its name with its study."""

import inspect
import sys
import textwrap
from types import ModuleType

from unprior.importing import make_callable


def test_a_module_can_be_called_as_its_study(monkeypatch):
    monkeypatch.setitem(sys.modules, "shorten", module := ModuleType("shorten"))
    make_callable("shorten", "textwrap:shorten")
    assert module("one two three", width=9) == "one [...]"
    assert inspect.signature(module) == inspect.signature(textwrap.shorten)
    assert module.__doc__ == textwrap.shorten.__doc__

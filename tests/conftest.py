import gc
import os

import pytest
import torch
from hypothesis import settings

import unprior

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # it must be set before Triton is imported

gc.set_threshold(100_000)  # each full collection walks all of torch and transformers
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so do all that start Ray, which must take turns."""
    for item in items:
        starts_ray = item.path.parent.name == "scaling" or "docs/scaling.md" in item.name
        item.add_marker(
            pytest.mark.xdist_group("ray" if starts_ray else item.nodeid.split("::")[0])
        )


def pytest_runtest_setup():
    """Spare the collector what earlier tests left. Every training run makes full collections."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()  # or Triton reports its objects as leaks


@pytest.fixture(scope="session")
def smol():
    return unprior.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")

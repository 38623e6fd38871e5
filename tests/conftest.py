import pytest
from hypothesis import settings

import unprior

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def smol():
    return unprior.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")

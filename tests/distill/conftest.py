import gc
from pathlib import Path

import pytest
import tiny

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "questions"


@pytest.fixture(scope="session")
def published():
    if not PUBLISHED.exists():
        pytest.skip("the published questions are not at ../shared/data/questions")
    return PUBLISHED


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder that holds the tiny models `llama`, `gemma2`, `gpt2` and `t5`."""
    folder = tmp_path_factory.mktemp("models")
    changes = {"t5": {"dropout_rate": 0.0}}
    for name in ("llama", "gemma2", "gpt2", "t5"):
        tiny.network(name, **changes.get(name, {})).save_pretrained(folder / name)
        tiny.tokenizer().save_pretrained(folder / name)
    return folder


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """`Trainer` collects garbage at each start, which takes longer than a tiny model's training."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def short_replies():
    """An untrained student writes up to its limit, and every simulator then reads all of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unprior.distill.training.job.LEAST_REPLY_TOKENS", 1)
        yield

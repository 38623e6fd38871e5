from pathlib import Path

import pytest

PAPER_DATA = Path(__file__).parents[3] / "shared" / "data" / "stroop"


@pytest.fixture(scope="session")
def paper_data():
    """The stimuli and results that Han-yu Wang published with arXiv 2606.07555."""
    if not PAPER_DATA.exists():
        pytest.skip("the paper's data is not at ../shared/data/stroop")
    return PAPER_DATA

"""Runs an example notebook's code, with no Jupyter."""

import json
from pathlib import Path


def run_notebook(name, model=None):
    """Return the names that it defines, with `model` in place of its own. It must hold output."""
    cells = json.loads((Path(__file__).parents[1] / f"examples/{name}.ipynb").read_bytes())["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == [*range(1, len(code) + 1)]
    assert "<iframe" in "".join(code[-1]["outputs"][-1]["data"]["text/html"])
    source = "\n".join("".join(cell["source"]) for cell in code)
    if model:
        source = source.replace('"HuggingFaceTB/SmolLM2-135M-Instruct"', "given_model")
    exec(source, names := {"given_model": model})
    return names

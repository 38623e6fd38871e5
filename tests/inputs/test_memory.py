"""Tables in memory are read as the same table in a file is."""

import numpy as np
import pandas as pd
import pytest

from unprior.errors import UsageError
from unprior.runs.prompts import read_prompts
from unprior.runs.tables import read_table

FRAME = pd.DataFrame(
    {
        "Question ": ["a", "b"],
        "N": pd.array([1, None], dtype="Int64"),
        "choices": [np.array(["x", "y"]), ("z",)],
        "other": [b"", None],
    }
)


@pytest.mark.parametrize(
    "table", [FRAME, FRAME.set_index("Question "), FRAME.to_dict("records"), FRAME.to_dict("list")]
)
def test_each_form_gives_the_same_rows(table):
    rows = read_table(table, ["question"], ["n", "choices"])
    assert [(row["question"], row["n"], row.list("choices")) for row in rows] == [
        ("a", "1", ["x", "y"]),
        ("b", "", ["z"]),
    ]


TEXTS = [" One ", "prompt", "#N/A"]


@pytest.mark.parametrize(
    "prompts",
    [
        TEXTS,
        np.array(TEXTS),
        pd.Series(TEXTS, index=[5, 5, 1]),
        pd.DataFrame({"id": [1, 2, 3], "Prompt": TEXTS}),
        [{"prompt": text} for text in TEXTS],
        {"prompt": TEXTS},
    ],
)
def test_prompts_in_memory_are_kept_as_they_are(prompts):
    assert read_prompts(prompts) == TEXTS


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (7, "prompts should be a file's path, a DataFrame or a list of rows, got int"),
        ({"a": "Hello"}, "got dict"),
        ({"a", "b"}, "got set"),
        ([], "prompts has no rows"),
        (["a", 7], "row 2 should be a dict"),
        (pd.Series(["a", None]), "row 2, column prompt is empty"),
        (pd.DataFrame({"text": ["a"]}), "no column prompt among 'text'"),
        (pd.DataFrame([["a", "b"]], columns=["prompt", "prompt"]), "appears twice"),
        ({"prompt": ["a"], "id": [1, 2]}, "differ in length"),
    ],
)
def test_a_wrong_table_is_refused(prompts, message):
    with pytest.raises(UsageError, match=message):
        read_prompts(prompts)

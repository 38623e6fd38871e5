"""Rows from a data set on the Hugging Face hub."""

import re
from collections.abc import Sequence
from pathlib import Path

from unprior.errors import UsageError
from unprior.extras import require
from unprior.inputs.tables.columns import Columns, row_of
from unprior.inputs.tables.json import JSON_SUFFIXES
from unprior.inputs.tables.row import Row

HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[\w.-]+))?(@(?P<split>\w+))?")
FILE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", *JSON_SUFFIXES}


def is_hub_id(name: str | Path) -> bool:
    """Whether this is `owner/name`, with an optional `:config` and `@split`, and no path."""
    path = Path(name)
    return (
        isinstance(name, str)
        and HUB_ID.fullmatch(name) is not None
        and path.suffix.lower() not in FILE_SUFFIXES
        and not path.exists()
    )


def hub_rows(name: str, wanted: Sequence[str], extra: str, advice: str) -> list[Row]:
    """The `wanted` columns of the data set's split, which is `train` unless `name` gives one."""
    parts = HUB_ID.fullmatch(name)
    assert parts is not None
    datasets = require("datasets", extra)
    try:
        table = datasets.load_dataset(
            parts["name"], parts["config"], split=parts["split"] or "train"
        )
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"the Hugging Face hub did not provide {name} ({cause}); {advice}"
        ) from error
    indices = Columns((), wanted).locate(table.column_names, name)
    # A class is stored as its number, and -1 where a test split hides it.
    classes = {
        column: dict(enumerate(feature.names))
        for column, feature in table.features.items()
        if isinstance(feature, datasets.ClassLabel)
    }
    return [
        row_of(
            f"{name}, row {number}",
            [classes[key].get(cell) if key in classes else cell for key, cell in record.items()],
            indices,
        )
        for number, record in enumerate(table, start=1)
    ]

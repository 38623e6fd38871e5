"""IFEval's prompts, and responses that were written elsewhere."""

import math
from collections.abc import Sequence
from typing import Any

from unprior.diversity.ifeval.checker import Checker, IfevalPrompt
from unprior.diversity.texts import conditions_of
from unprior.errors import UsageError
from unprior.inputs.hub import hub_rows
from unprior.inputs.tables.row import plain_number
from unprior.runs.folder import Record
from unprior.runs.tables import Row, TableSource, read_table

DATASET = "google/IFEval"
UNNAMED = "responses"
_REQUIRED = ("prompt", "instruction_id_list", "kwargs")
_OFFLINE = "save its ifeval_input_data.jsonl, and name that with --prompts"


def read_prompts(
    path: TableSource | None, checker: Checker, encoding: str | None = None
) -> list[IfevalPrompt]:
    """Return the prompts of a table or, without one, those on the Hugging Face hub."""
    if path is not None:
        rows = read_table(path, _REQUIRED, ["key"], encoding, name="prompts")
    else:
        rows = hub_rows(DATASET, [*_REQUIRED, "key"], "diversity", _OFFLINE)
    prompts = []
    places: dict[tuple[str, str], str] = {}
    for number, row in enumerate(rows, start=1):
        prompt = _prompt(row, number)
        for column, value in (("key", prompt.key), ("prompt", _plain(prompt.text))):
            if (first := places.setdefault((column, value), row.place)) != row.place:
                raise UsageError(f"{row.where(column)} repeats {first}; change or remove one")
        if fault := checker.fault(prompt):
            raise UsageError(f"{row.place}: {fault}; mend the row or remove it")
        prompts.append(prompt)
    return prompts


def read_responses(
    path: TableSource, prompts: Sequence[IfevalPrompt], encoding: str | None = None
) -> tuple[list[Record], int]:
    """The responses that answer one of `prompts`, and the number that answer none."""
    optional = ["prompt", "key", "condition", "sample", "finish_reason", "reasoning"]
    rows = read_table(
        path, ["response"], optional, encoding, may_be_empty=["response"], name="responses"
    )
    by_text = {_plain(prompt.text): prompt.key for prompt in prompts}
    by_key = {prompt.key: prompt.key for prompt in prompts}
    responses = []
    places: dict[tuple[str, str, str], str] = {}
    for row, condition in zip(rows, conditions_of(rows, UNNAMED), strict=True):
        if not (row["prompt"] or row["key"]):
            raise UsageError(f"{row.place} has no prompt or key; say which prompt it answers")
        key = by_text.get(_plain(row["prompt"])) if row["prompt"] else by_key.get(_key(row))
        if key is None:
            continue
        if (first := places.setdefault((condition, key, row["sample"]), row.place)) != row.place:
            raise UsageError(
                f"{row.place} answers the same prompt as {first}; remove one, "
                "or tell them apart in a column named condition or sample"
            )
        responses.append(
            {
                "condition": condition,
                "key": key,
                "sample": row["sample"],
                "response": row.exact("response"),
                "finish_reason": row["finish_reason"] or None,
            }
            | ({"reasoning": row["reasoning"]} if row["reasoning"] else {})
        )
    if not responses:
        raise UsageError("no response in the table answers one of the prompts; check --prompts")
    return responses, len(rows) - len(responses)


def _prompt(row: Row, number: int) -> IfevalPrompt:
    instructions, arguments = row.list("instruction_id_list"), row.nested("kwargs")
    if not (
        instructions
        and isinstance(arguments, list)
        and len(arguments) == len(instructions)
        and all(isinstance(each, dict) for each in arguments)
    ):
        raise UsageError(
            f"{row.where('kwargs')} should be a JSON list with an object for each instruction, "
            'as in [{}, {"num_bullets": 3}]'
        )
    return IfevalPrompt(
        _key(row) or str(number), row.exact("prompt"), instructions, _set(arguments)
    )


def _key(row: Row) -> str:
    return plain_number(row["key"])


def _set(arguments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep the arguments that are set. The hub lists all, as null; pandas writes 3.0 and NaN."""
    return [
        {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in sorted(each.items())
            if value and (not isinstance(value, float) or math.isfinite(value))
        }
        for each in arguments
    ]


def _plain(text: str) -> str:
    return " ".join(text.split())

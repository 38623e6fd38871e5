"""The four official accuracies, with intervals over prompts and paired changes."""

from collections.abc import Sequence

import pandas as pd

from unprior.diversity.metrics.lexical import text_metrics
from unprior.diversity.metrics.scores import add_p_holm
from unprior.runs.folder import Record
from unprior.runs.statistics import (
    Estimate,
    mean_interval,
    ratio_interval,
    sign_flip_test,
    with_width,
)

ACCURACIES = ("prompt_strict", "instruction_strict", "prompt_loose", "instruction_loose")


def summarise(checked: Sequence[Record], prompts: int, baseline: str) -> Record:
    """Each condition's results, with the baseline's (or the only one's) also at the top level."""
    by_condition = pd.DataFrame(checked).groupby("condition", sort=False)
    tables = {name: _by_prompt(responses) for name, responses in by_condition}
    if baseline not in tables:
        [baseline] = tables
    conditions = {name: _describe(table, prompts) for name, table in tables.items()}
    for name, table in tables.items():
        if name != baseline:
            conditions[name] |= _compare(table, tables[baseline])
    for accuracy in ACCURACIES:
        add_p_holm(conditions.values(), [accuracy])
    return {**conditions[baseline], "baseline": baseline, "conditions": conditions}


def _by_prompt(responses: pd.DataFrame) -> pd.DataFrame:
    """A row for each prompt, with the mean over its responses."""
    scores = {"instructions": responses["strict"].map(len)}
    for test in ("strict", "loose"):
        scores[f"prompt_{test}"] = responses[test].map(all)
        scores[f"instruction_{test}"] = responses[test].map(sum)
    reasons = responses["finish_reason"]
    scores["cut_off"] = (reasons == "length").astype(float).where(reasons.notna())
    table = pd.DataFrame(scores).groupby(responses["key"]).mean()
    texts = responses.groupby("key")["response"]
    metrics = pd.DataFrame({key: text_metrics(list(own)) for key, own in texts}).T
    return table.join(metrics[["words", "distinct_2"]]).assign(
        responses=texts.size(), unanswered=responses.groupby("key")["unanswered"].sum()
    )


def _describe(table: pd.DataFrame, prompts: int) -> Record:
    return {
        **{name: with_width(each, len(table)) for name, each in _accuracies(table).items()},
        "prompts": len(table),
        "instructions": int(table["instructions"].sum()),
        "responses": int(table["responses"].sum()),
        "unanswered": int(table["unanswered"].sum()),
        "missing_responses": prompts - len(table),
        "cut_off": float(table["cut_off"].mean()) if table["cut_off"].notna().all() else None,
        "words": mean_interval(table["words"]),
        "distinct_2": mean_interval(table["distinct_2"].dropna()),
    }


def _compare(table: pd.DataFrame, baseline: pd.DataFrame) -> Record:
    table, baseline = table.align(baseline, join="inner", axis="index")
    change = (table - baseline).assign(instructions=table["instructions"])
    return {
        "change": _accuracies(change)
        | {"distinct_2": mean_interval(change["distinct_2"].dropna())},
        "p_value": {name: sign_flip_test(change[name]) for name in ACCURACIES},
    }


def _accuracies(table: pd.DataFrame) -> dict[str, Estimate]:
    return {
        name: mean_interval(table[name])
        if name.startswith("prompt")
        else ratio_interval(table[name], table["instructions"])
        for name in ACCURACIES
    }

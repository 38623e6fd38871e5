"""From log-probabilities to interference, and from interference to estimates by group."""

from collections.abc import Sequence
from statistics import fmean

import pandas as pd
from wordfreq import zipf_frequency

from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate, bootstrap, mean_interval, with_width
from unprior.stroop.trials import margins_of

LABELS = ("word", "target", "distractor", "family", "style", "distance")
AVERAGED = (
    "interference",
    "interference_per_token",
    "conflict_margin",
    "neutral_margin",
    "prior_strength",
    "distractor_wins",
    "distractor_wins_neutral",
)
BASELINE_FAMILY = "antonym"


def effects_of(rows: Sequence[Record]) -> pd.DataFrame:
    """A row for each scored trial. Columns that end in `_per_token` use mean scoring."""
    return pd.DataFrame(map(_effect, rows))


def summarise(effects: pd.DataFrame) -> Record:
    """Return the estimates by group. All but `by_distance` are for prompts with no filler."""
    near = effects[effects["distance"] == 0]
    return {
        "overall": _estimates(near),
        "by_family": {name: _estimates(rows) for name, rows in groups(near, "family")},
        "by_style": {name: _estimates(rows) for name, rows in groups(near, "style")},
        "by_family_and_style": {
            family: {
                style: mean_interval(cell["interference"]) for style, cell in groups(rows, "style")
            }
            for family, rows in groups(near, "family")
        },
        "ratio_to_antonym": _ratios_to_baseline(near),
        "by_distance": {
            words: _estimates(rows) | {"change": _change(rows, near)}
            for words, rows in groups(effects.sort_values("distance", kind="stable"), "distance")
        },
    }


def groups(effects: pd.DataFrame, column: str) -> list[tuple[str, pd.DataFrame]]:
    """Split the rows by a column, in the order of the user's file."""
    return [(str(name), rows) for name, rows in effects.groupby(column, sort=False)]


def _effect(row: Record) -> Record:
    target_tokens, distractor_tokens = row["tokens"]
    summed = margins_of(row)
    per_token = margins_of(row, target_tokens, distractor_tokens)
    return {
        **{label: row[label] for label in LABELS},
        **summed,
        "distractor_wins": int(summed["conflict_margin"] < 0),
        "distractor_wins_neutral": fmean(
            target < distractor for target, distractor in row["neutrals"].values()
        ),
        **{f"{name}_per_token": value for name, value in per_token.items()},
        "zipf_difference": round(
            zipf_frequency(row["target"], "en") - zipf_frequency(row["distractor"], "en"), 2
        ),
        "token_difference": target_tokens - distractor_tokens,
        "item": row["item"],
    }


def _estimates(rows: pd.DataFrame) -> Record:
    items = rows["item"].nunique()
    return {
        "items": items,
        **{column: mean_interval(rows[column], rows["item"]) for column in AVERAGED},
        "positive_share": with_width(mean_interval(rows["interference"] > 0, rows["item"]), items),
    }


def _change(rows: pd.DataFrame, near: pd.DataFrame) -> Estimate:
    """Paired by item, so that differences between items cancel."""
    far, close = (frame.groupby("item")["interference"].mean() for frame in (rows, near))
    return mean_interval(far - close)


def _ratios_to_baseline(near: pd.DataFrame) -> dict[str, Estimate]:
    """Each family's interference as a multiple of the antonyms', if theirs is clearly positive."""
    effect, items = near["interference"], near["item"]
    baseline = near["family"] == BASELINE_FAMILY
    if not mean_interval(effect[baseline], items[baseline]).low > 0:
        return {}
    ratios = {}
    for family in near.loc[~baseline, "family"].unique():
        member = near["family"] == family
        ratios[family] = bootstrap(
            lambda total, share, base_total, base_share: total / share / (base_total / base_share),
            *(effect * member, member, effect * baseline, baseline),
            items=items,
        )
    return ratios

"""Mean grades, paired changes from the baseline, and how far the judges agree."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from statsmodels.stats.inter_rater import cohens_kappa

from unprior.diversity.judge.rubric import CRITERIA
from unprior.diversity.metrics.scores import add_p_holm
from unprior.runs.folder import Record
from unprior.runs.statistics import mean_interval, sign_flip_test

GRADES = 5
TEXT = ["condition", "prompt", "sample"]


def summarise(rows: Sequence[Record], baseline: str) -> Record:
    """Summarise a row for each judge and text. Verdicts that were not parsed are only counted."""
    table = pd.DataFrame(rows, columns=["judge", *TEXT, "parsed", "cut_off", *CRITERIA])
    table = table.astype(dict.fromkeys(CRITERIA, float))
    conditions = list(table["condition"].unique())
    by_judge = dict(list(table.groupby("judge", sort=False)))
    return {
        "model_judged": True,
        "baseline": baseline if len(conditions) > 1 else None,
        "texts": len(table) // len(by_judge),
        "unparsable": int((~table["parsed"]).sum()),
        "conditions": _conditions(table, conditions, baseline),
        "judges": {
            name: {
                "unparsable": int((~own["parsed"]).sum()),
                "unparsable_cut_off": int((~own["parsed"] & own["cut_off"]).sum()),
                "conditions": _conditions(own, conditions, baseline),
            }
            for name, own in by_judge.items()
        },
        "agreement": [
            {"judges": [one, other], **_agreement(by_judge[one], by_judge[other])}
            for one, other in combinations(by_judge, 2)
        ],
    }


def _conditions(table: pd.DataFrame, conditions: Sequence[str], baseline: str) -> Record:
    own = {name: table[table["condition"] == name] for name in conditions}
    means = {
        name: rows[rows["parsed"]].groupby(["prompt", "judge"])[list(CRITERIA)].mean()
        for name, rows in own.items()
    }
    results = {}
    for name, rows in own.items():
        grades = _by_prompt(means[name])
        results[name] = {
            "verdicts": len(rows),
            "unparsable": int((~rows["parsed"]).sum()),
            "grades": {each: mean_interval(grades[each]) for each in CRITERIA},
        }
        if name != baseline and baseline in means:
            # Within a judge, so that a harsh one's missing verdicts do not pass for a change.
            change = _by_prompt((means[name] - means[baseline]).dropna())
            results[name]["change"] = {each: mean_interval(change[each]) for each in CRITERIA}
            results[name]["p_value"] = {each: sign_flip_test(change[each]) for each in CRITERIA}
    add_p_holm(results.values(), CRITERIA)
    return results


def _by_prompt(means: pd.DataFrame) -> pd.DataFrame:
    return means.groupby("prompt").mean()


def _agreement(one: pd.DataFrame, other: pd.DataFrame) -> Record:
    both = one[one["parsed"]].merge(other[other["parsed"]], on=TEXT)
    criteria = {}
    for name in CRITERIA:
        first, second = both[f"{name}_x"], both[f"{name}_y"]
        counts = np.zeros((GRADES, GRADES))
        np.add.at(counts, (first.to_numpy(int) - 1, second.to_numpy(int) - 1), 1)
        varied = first.nunique() > 1 and second.nunique() > 1
        with np.errstate(invalid="ignore", divide="ignore"):  # NaN where every grade is the same
            kappa = cohens_kappa(counts, wt="quadratic", return_results=False)
        criteria[name] = {
            "same_grade": float((first == second).mean()),
            "weighted_kappa": float(kappa),
            "spearman": float(first.corr(second, method="spearman")) if varied else math.nan,
        }
    return {"texts": len(both), "criteria": criteria}

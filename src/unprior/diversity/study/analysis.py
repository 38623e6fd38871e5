"""Reads rated pairs back: wins, ties and losses against the baseline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from unprior.diversity.study.pairs import QUESTIONS, SIDES, STUDY, TIE
from unprior.diversity.study.report import study_report
from unprior.runs.folder import Out, Record, RunFolder
from unprior.runs.ratings import (
    CrossedMean,
    Rating,
    Sheets,
    crossed_mean,
    fleiss_kappa,
    read_ratings,
)
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.studies import study

COMMAND = "diversity study analyze"
RESULTS = {1: "win", 0: "tie", -1: "loss"}


@study()
def analyze(
    key: str | Path | Sheets,
    sheets: TableSource,
    out: Out = None,
    encoding: str | None = None,
) -> StudyResult:
    """Read raters' filled `sheets` back, and test each condition against the baseline.

    `key` is what `export` returned, or its key file, and `sheets` is one or more paths or
    DataFrames. The table has a row for each rating.
    """
    filled = read_ratings(key, sheets, study=STUDY, encoding=encoding)
    decided = [rating for rating in filled.ratings if rating.answer != TIE]
    summary = {
        "baseline": filled.key.about["baseline"],
        **filled.counts,
        "chose_a": _share([rating.answer == SIDES[0] for rating in decided], decided).estimate,
        "conditions": {
            condition: {
                question.name: _compare(
                    [r for r in filled.of(question.name) if r.hidden["condition"] == condition]
                )
                for question in QUESTIONS
            }
            for condition in filled.key.about["conditions"]
        },
    }
    rows = [
        {
            "id": rating.item,
            **rating.hidden,
            "rater": rating.rater,
            "question": rating.question,
            "answer": rating.answer,
            "result": RESULTS[_score(rating)],
        }
        for rating in filled.ratings
    ]
    report = study_report(summary)
    with RunFolder(out, COMMAND, {}, inputs=rows) as run:
        run.begin()
        run.write_csv("ratings.csv", rows)
        run.finish(summary, report.html())
    return StudyResult(summary=summary, report=report, records=rows, out=run.out)


def _compare(ratings: Sequence[Rating]) -> Record:
    scores = np.array([_score(rating) for rating in ratings])
    margin = _share(scores, ratings, lowest=-1)
    return {
        "ratings": len(ratings),
        "prompts": margin.prompts,
        "raters": margin.raters,
        **{name: _share(scores == score, ratings).estimate for score, name in RESULTS.items()},
        "win_or_tie": _share(scores >= 0, ratings).estimate,
        "win_minus_loss": margin.estimate,
        "p_value": margin.p_value,
        # On results, not sides: a shared liking for one condition is then chance agreement.
        "kappa": fleiss_kappa([rating.item for rating in ratings], scores.tolist()),
    }


def _share(values: ArrayLike, ratings: Sequence[Rating], lowest: float = 0) -> CrossedMean:
    # Numbered here, since an array of long prompts would take the room of the longest for each.
    numbers: dict[str, int] = {}
    prompts = [numbers.setdefault(rating.hidden["prompt"], len(numbers)) for rating in ratings]
    return crossed_mean(values, prompts, [rating.rater for rating in ratings], bounds=(lowest, 1))


def _score(rating: Rating) -> int:
    if rating.answer == TIE:
        return 0
    return 1 if rating.answer == rating.hidden["side"] else -1

"""Blinded rating sheets: out to people, back again, and the statistics for what they said.

questions = [RatingQuestion("grammatical", "Is it grammatical?", ("yes", "no"))]
items = [RatedItem(shown={"rationale": text}, hidden={"source": source, "prompt": id}), ...]
write_sheets(folder, items, questions, "Read each rationale and answer the questions.")

filled = read_ratings(folder, [Path("rater-1.csv"), Path("Batch_1_batch_results.csv")])
given = filled.of("grammatical")
crossed_mean([r.answer == "yes" for r in given], [r.hidden["prompt"] for r in given],
             [r.rater for r in given], bounds=(0, 1))
fleiss_kappa([r.item for r in given], [r.answer for r in given])
"""

from unprior.runs.ratings.reading import Rating, Ratings, read_ratings
from unprior.runs.ratings.sheets import RatedItem, RatingQuestion, Sheets, write_sheets
from unprior.runs.ratings.statistics import CrossedMean, Kappa, crossed_mean, fleiss_kappa

__all__ = [
    "CrossedMean",
    "Kappa",
    "RatedItem",
    "Rating",
    "RatingQuestion",
    "Ratings",
    "Sheets",
    "crossed_mean",
    "fleiss_kappa",
    "read_ratings",
    "write_sheets",
]

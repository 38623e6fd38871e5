"""Checks distinct meanings against known classes: python -m benchmarks.studies.meanings

A model gave the labels. The short answers are sampled replies, and a model wrote the longer texts.
The rule was tuned on the first prompts of each file, which are left out here.
"""

from itertools import combinations
from pathlib import Path

import cyclopts
import numpy as np
import pandas as pd

from unprior.diversity.metrics.embedding import load_embedder
from unprior.diversity.metrics.meanings import SAME, partition
from unprior.diversity.settings import EMBEDDER
from unprior.runs.statistics import mean_interval

TUNED_ON = {"distinct_labels.csv": 6, "meanings_labels.csv": 4}


def by_cosine(_, texts, embedder):
    """The plain alternative: the same threshold, on the whole texts."""
    vectors, firsts, classes = (
        load_embedder(embedder).encode(texts, normalize_embeddings=True),
        [],
        [],
    )
    for at, vector in enumerate(vectors):
        classes.append(next((one for one in firsts if vectors[one] @ vector >= SAME), at))
        firsts += [at] * (classes[-1] == at)
    return classes


def main(embedder: str = EMBEDDER):
    for name, tuned in TUNED_ON.items():
        table = pd.read_csv(Path(__file__).with_name(name)).dropna()
        groups = [*table.groupby("prompt", sort=False)][tuned:]
        print(f"{name}: {len(groups)} prompts, {sum(len(rows) for _, rows in groups)} texts")
        for rule in (partition, by_cosine):
            pairs, errors = [], []
            for prompt, rows in groups:
                found = rule(prompt, [*rows.text], embedder)
                errors.append(abs(len(set(found)) - rows.answer.nunique()))
                both = combinations(zip(rows.answer, found, strict=True), 2)
                pairs += [(one[0] == other[0], one[1] == other[1]) for one, other in both]
            same, joined = np.array(pairs).T
            print(
                f"  {rule.__name__}: joins {joined[same].sum()} of {same.sum()} equal pairs and "
                f"{joined[~same].sum()} of {(~same).sum()} others; "
                f"the count is off by {mean_interval(errors):.2f}"
            )


if __name__ == "__main__":
    cyclopts.run(main)

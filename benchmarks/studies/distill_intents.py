"""`distill run` with its defaults, on Banking77 intents that each seed draws at random.

    python -m benchmarks.studies.distill_intents BANKING77 OUT [SEED ...]

BANKING77 is a folder with train.csv and test.csv. The work resumes in OUT.
"""

from pathlib import Path

import cyclopts
import pandas as pd

from benchmarks.studies.distill_models import CORRECTIONS
from unprior import distill

INTENTS, TAUGHT, TESTED = 8, 16, 20  # the last two are texts of each intent
SHOWN = ("accuracy", "labels_only_accuracy", "lead_over_labels_only", "follows_counterfactual")
SHOWN += ("first_draft_accuracy", "untrained_accuracy")


def main(data: Path, out: Path, seeds: tuple[int, ...] = (0, 1, 2)):
    train, test = (pd.read_csv(data / f"{part}.csv") for part in ("train", "test"))
    untuned = pd.Series(sorted(set(train.label) - CORRECTIONS.keys()))
    for seed in seeds:
        intents = untuned.sample(INTENTS, random_state=seed)
        taught, tested = (
            table[table.label.isin(intents)].groupby("label").sample(count, random_state=seed)
            for table, count in ((train, TAUGHT), (test, TESTED))
        )
        [student] = distill.run(taught, out / str(seed), tested, seed=seed).summary["students"]
        print(
            seed, " ".join(intents), *(f"{name} {student[name]:.3f}" for name in SHOWN), sep="\n  "
        )


if __name__ == "__main__":
    cyclopts.run(main)

"""Compares teachers and students on six Banking77 intents that are hard to tell apart.

    python -m benchmarks.studies.distill_models BANKING77 OUT --teachers A B --students C D

BANKING77 is a folder with train.csv and test.csv. The work resumes in OUT, and the table has every
student that is there. All are forced the same corrections, which are model-written and in no
teacher's words.
"""

import argparse
import csv
import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unprior import distill
from unprior.distill.evaluation.metrics import METRICS
from unprior.distill.evaluation.probing import Probe, probe

TAUGHT = 16  # texts of each intent
CORRECTIONS = {
    "declined_card_payment": [
        "The shop refused their card.",
        "They tried to pay by card and it was turned down.",
        "A purchase at the till was rejected.",
    ],
    "declined_transfer": [
        "The bank refused to send the money.",
        "They tried to wire money and it was turned down.",
        "Their transfer was blocked.",
    ],
    "top_up_failed": [
        "Adding funds in the app gave an error.",
        "They tried to top up and it broke.",
        "Reloading the balance did not succeed.",
    ],
    "transfer_not_received_by_recipient": [
        "Their friend is still waiting for the money.",
        "They sent money and the other person has not got it.",
        "The payee says that nothing has arrived.",
    ],
    "transfer_into_account": [
        "They want to move money here from another bank.",
        "The writer asks how to wire funds in.",
        "They wish to fund this account by bank transfer.",
    ],
    "top_up_by_cash_or_cheque": [
        "They want to pay in banknotes.",
        "The writer has a cheque to deposit.",
        "They ask where to hand in cash.",
    ],
}


def texts(file: Path, each: int | None = None) -> list[dict[str, str]]:
    with file.open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    groups = ([row for row in rows if row["label"] == label] for label in CORRECTIONS)
    drawn = [row for own in groups for row in (random.Random(0).sample(own, each) if each else own)]
    random.Random(0).shuffle(drawn)
    return drawn


@contextmanager
def timed(folder: Path) -> Iterator[None]:
    """Keep the CPU seconds of the work that fills `folder`."""
    start = time.process_time()
    yield
    (folder / "seconds").write_text(f"{time.process_time() - start:.0f}")


def teach(teacher: str, taught: list[dict[str, str]], out: Path) -> Path:
    folder = out / Path(teacher).name
    if not (folder / "summary.json").exists():
        with timed(folder):
            distill.rationalize(teacher, taught, folder, dtype="bfloat16")
    return folder


def learn(why: Path, base: str, tested: list[dict[str, str]], seed: int, plain: bool) -> None:
    folder = why.parent / f"{Path(base).name}_{'labels' if plain else why.name}_{seed}"
    if (folder / "answers.json").exists():
        return
    if not (folder / "summary.json").exists():
        with timed(folder):
            distill.train(why, folder, base, labels_only=plain, seed=seed)
    probes = corrected(tested)
    rows = probe(distill.load_student(folder, dtype="bfloat16"), seed, probes)
    for row, each in zip(rows, probes, strict=True):
        row |= vars(each.question) | {"rationale": row["rationale"]}
        row["counterfactual_answer"] = each.counterfactual_answer
    (folder / "answers.json").write_text(json.dumps(rows))


def corrected(tested: list[dict[str, str]]) -> list[Probe]:
    """Return a probe for each text. Each correction is forced on a text of each other intent."""
    waiting = {
        label: [(text, to) for to in CORRECTIONS if to != label for text in CORRECTIONS[to]]
        for label in CORRECTIONS
    }
    return [
        Probe(each, "", *(waiting[each.answer] or [("", "")]).pop(), perturb=False)
        for each in distill.read_questions(tested)
    ]


def show(out: Path) -> None:
    found = {each.parent: json.loads(each.read_text()) for each in out.glob("*/answers.json")}
    for folder, rows in sorted(found.items()):
        base, _, seed = folder.name.split("_")
        print(f"{folder.name}: {(folder / 'seconds').read_text()} s of training")
        for name in ("accuracy", "follows_counterfactual", "redrafted", "first_draft_accuracy"):
            print(f"    {name} {METRICS[name].of(rows):.3f}")
        if plain := found.get(out / f"{base}_labels_{seed}"):
            print(f"    lead over labels alone {METRICS['accuracy'].difference(rows, plain):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--teachers", nargs="*", default=[])
    parser.add_argument("--students", nargs="*", default=[])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    taught, tested = texts(given.data / "train.csv", TAUGHT), texts(given.data / "test.csv")
    for teacher in given.teachers:
        why = teach(teacher, taught, given.out)
        for base in given.students:
            for plain in (False, True):
                learn(why, base, tested, given.seed, plain)
    show(given.out)


if __name__ == "__main__":
    main()

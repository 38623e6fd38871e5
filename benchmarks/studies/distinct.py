"""What `distinct` gains on short answers: python -m benchmarks.studies.distinct OUT.jsonl

Repeating the command resumes it. None of the open prompts was used to tune `distinct`.
The labels in distinct_labels.csv were given by a model. A reply that has none is printed.
"""

import csv
import json
import sys
import time
from itertools import product
from pathlib import Path

import cyclopts
import pandas as pd

import unprior
from unprior.engine import Scheduler, decode, in_order
from unprior.engine.cpu import packer
from unprior.engine.settings import Generation
from unprior.runs.statistics import mean_interval, ratio_interval

LABELS = Path(__file__).with_name("distinct_labels.csv")
THINGS = [
    *("a musical instrument", "a chemical element", "a river", "a sport", "a mammal", "a flower"),
    *("a programming language", "a kind of cheese", "a tree", "a language", "an insect"),
    *("a gemstone", "a Greek god", "a hand tool", "a spice", "a famous painter"),
]
OPEN = [f"Name {thing}. Reply with the name only." for thing in THINGS]
CLOSED = [
    f"{question} Reply with the answer only."
    for question in (
        "What is the capital of Canada?",
        "Who painted the Mona Lisa?",
        "Name the longest bone in the human body.",
        "How many sides does a hexagon have?",
        "I need the chemical symbol for tungsten.",
        "Fill in the blank: the largest moon of Saturn is ____.",
        "Currency of Hungary.",
        "I forget the author of Middlemarch.",
    )
]


class CountingScheduler(Scheduler):
    steps = 0

    def step(self):
        self.steps += 1
        return super().step()


def sample(model, prompts, distinct):
    options = Generation(n=10, max_tokens=10, seed=0, distinct=distinct)
    scheduler, began = CountingScheduler(model), time.process_time()
    found = [*in_order(decode(model, prompts, None, options, scheduler=scheduler), options.n)]
    return {
        "distinct": distinct,
        "seconds": time.process_time() - began,
        "passes": scheduler.steps,
        "samples": {
            prompt: [(each.text.strip(), each.duplicate) for each in samples]
            for prompt, samples in zip(prompts, found, strict=True)
        },
    }


def report(batches):
    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = {(row["prompt"], row["text"]): row["answer"] for row in csv.DictReader(file)}
    replies = {(p, text) for each in batches for p, s in each["samples"].items() for text, _ in s}
    if unlabelled := sorted(replies - labels.keys()):
        return csv.writer(sys.stdout).writerows(unlabelled)
    rows = {}
    for batch in batches:
        print({name: batch[name] for name in ("distinct", "seconds", "passes")})
        for prompt, samples in batch["samples"].items():
            answers = [labels[prompt, text] for text, _ in samples]  # empty for a wrong one
            rows[batch["distinct"], prompt] = {
                "different answers": len(set(answers) - {""}),
                "percent valid": 100 * sum(map(bool, answers)) / len(answers),
                "marked as duplicates": sum(duplicate for _, duplicate in samples),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    for name, prompts in (("Open", OPEN), ("One answer", CLOSED)):
        prompts = [prompt for prompt in prompts if (True, prompt) in rows]
        if not prompts:
            continue
        plain, distinct = (table.loc[on].loc[prompts] for on in (False, True))
        for column in table:
            before, after = plain[column], distinct[column]
            print(
                f"{name}, {column}: plain {mean_interval(before)}, distinct {mean_interval(after)},"
                f" difference {mean_interval(after - before)}",
                f"ratio {ratio_interval(after, before)}" if before.all() else "",
            )


def main(out: Path, model: str = "HuggingFaceTB/SmolLM3-3B", most_groups: int = 6):
    """Each group of four prompts is one batch, drawn plainly and then with `distinct`."""
    packer.REPAID_AFTER = sys.maxsize  # packing would fall within one condition's time
    out.touch()
    batches = [*map(json.loads, out.read_text("utf-8").splitlines())]
    groups = OPEN[:4], OPEN[4:8], CLOSED[4:], OPEN[8:12], OPEN[12:], CLOSED[:4]
    planned = [*product(groups[:most_groups], (False, True))]
    if left := planned[len(batches) :]:
        loaded = unprior.load(model)
        unprior.generate(loaded, "Hi", chat=False, max_tokens=1, seed=0)  # runs the self-check
        for prompts, distinct in left:
            batches.append(sample(loaded, prompts, distinct))
            with out.open("a", encoding="utf-8") as file:
                print(json.dumps(batches[-1]), file=file)
    report(batches)


if __name__ == "__main__":
    cyclopts.run(main)

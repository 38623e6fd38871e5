"""What `distinct` gains on short answers: python -m benchmarks.studies.distinct --help

Repeating a command resumes it. None of the prompts was used to tune `distinct`. The labels in
distinct_labels.csv were given by a model. A reply that has none is printed.
"""

import csv
import json
import random
import sys
import time
from functools import cache
from pathlib import Path

import cyclopts
import pandas as pd

import unprior
from unprior import Sampling
from unprior.engine import Scheduler, decode, in_order
from unprior.engine.settings import Generation
from unprior.runs.statistics import mean_interval, ratio_interval

MODEL = "HuggingFaceTB/SmolLM3-3B"
LABELS = Path(__file__).with_name("distinct_labels.csv")
THINGS = [
    *("a musical instrument", "a chemical element", "a river", "a sport", "a mammal", "a flower"),
    *("a programming language", "a kind of cheese", "a tree", "a language", "an insect"),
    "a gemstone",
]
# Each has one answer, which the rule for wording does not see.
UNCLEAR = [
    "Nenne die Hauptstadt von Kanada. Nur den Namen.",
    "Dime el autor de Middlemarch. Solo el nombre.",
    "Saturn's largest moon, name only.",
    "Hungarian currency, name only.",
]
BRIEF = "Reply with your answer alone, in at most five words."
RIVALS = {
    "plain": "off",
    "distinct": "off",
    "XTC": "strong,min_p=0.02",
    "temperature 2": "temperature=2,min_p=0.02",
    "listing": "off",
    "temperature 1.3": "temperature=1.3,min_p=0.02",
}

app = cyclopts.App()


@app.command
def names(out: Path, model: str = MODEL):
    """Ten samples for "Name a ...", plain and distinct, in batches of four prompts."""
    asked = {thing: f"Name {thing}. Reply with the name only." for thing in THINGS}
    groups = [{thing: asked[thing] for thing in THINGS[at : at + 4]} for at in (0, 4, 8)]
    groups.append({prompt: prompt for prompt in UNCLEAR})
    options = Generation(n=10, max_tokens=10, seed=0)
    plan = [(name, group) for group in groups for name in ("plain", "distinct")]
    batches = _run(out, plan, options, lambda: Scheduler(_loaded(model)))
    _report(batches[:-2], asked)
    _report(batches[-2:], groups[-1])


@app.command
def novelty(out: Path, prompts: Path, model: str = MODEL, conditions: int = len(RIVALS)):
    """Eight brief samples for ten of NoveltyBench's odd rows, from its file `prompts`."""
    rows = [*map(json.loads, prompts.read_text("utf-8").splitlines())][1::2]
    brief = [row for row in rows if row["category"] != "Creativity"]
    asked = {row["id"]: row["prompt"] for row in random.Random(0).sample(brief, 10)}
    options = Generation(n=8, max_tokens=10, seed=0, system=BRIEF)
    plan = [(name, asked) for name in RIVALS][:conditions]
    shared = cache(lambda: Scheduler(_loaded(model), keep_prefixes=True))
    _report(_run(out, plan, options, shared), asked)


@cache
def _loaded(name):
    model = unprior.load(name)
    unprior.generate(model, "Hi", chat=False, max_tokens=1, seed=0)  # runs the self-check
    return model


def _run(out, plan, options, new_scheduler):
    out.touch()
    batches = [*map(json.loads, out.read_text("utf-8").splitlines())]
    for name, prompts in plan[len(batches) :]:
        scheduler, began = new_scheduler(), time.process_time()
        replies = _replies(scheduler, name, [*prompts.values()], options)
        seconds, samples = time.process_time() - began, dict(zip(prompts, replies, strict=True))
        batches.append({"condition": name, "seconds": seconds, "samples": samples})
        with out.open("a", encoding="utf-8") as file:
            print(json.dumps(batches[-1]), file=file)
    return batches


def _replies(scheduler, name, prompts, options):
    def draw(prompts, **changes):
        changed, sampling = options.model_copy(update=changes), Sampling.preset(RIVALS[name])
        updates = decode(scheduler.model, prompts, sampling, changed, scheduler=scheduler)
        return [[each.text.strip() for each in found] for found in in_order(updates, changed.n)]

    if name != "listing":
        return draw(prompts, distinct=name == "distinct")
    replies = draw(prompts, n=1)
    for _ in range(options.n - 1):
        listing = [
            "\n- ".join([f"{prompt}\n\nGive a new answer, unlike these earlier ones:", *earlier])
            for prompt, earlier in zip(prompts, replies, strict=True)
        ]
        replies = [earlier + new for earlier, new in zip(replies, draw(listing, n=1), strict=True)]
    return replies


def _report(batches, prompts):
    from unprior.diversity.metrics.meanings import count_meanings

    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = {(row["prompt"], row["text"]): row["answer"] for row in csv.DictReader(file)}
    replies = {(p, text) for each in batches for p, s in each["samples"].items() for text in s}
    if unlabelled := sorted(replies - labels.keys()):
        return csv.writer(sys.stdout).writerows(unlabelled)
    rows = {}
    for batch in batches:
        for key, texts in batch["samples"].items():
            valid = [text for text in texts if labels[key, text]]  # the label is the answer meant
            rows[batch["condition"], key] = {
                "different valid answers": len({labels[key, text] for text in valid}),
                "distinct meanings among them": count_meanings(prompts[key], valid) if valid else 0,
                "percent valid": 100 * len(valid) / len(texts),
                "seconds": batch["seconds"] / len(batch["samples"]),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    for column in table:
        print(column)
        for name in table.index.unique(0):
            theirs, ours = table.loc[name, column], table.loc["distinct", column]
            ratio = f", times {ratio_interval(ours, theirs):.2f}" if theirs.any() else ""
            lead = f"; distinct {mean_interval(ours - theirs):+.1f}{ratio}" * (name != "distinct")
            print(f"  {name}: {mean_interval(theirs):.1f}{lead}")


if __name__ == "__main__":
    app()

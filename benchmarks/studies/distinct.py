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
from itertools import chain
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
    *("a musical instrument", "a chemical element", "a sport", "a mammal", "a flower", "a spice"),
    *("a programming language", "a language", "an insect", "a gemstone", "a fish", "an island"),
    *("a mountain", "a kitchen utensil", "a classical composer", "a car brand", "a dog breed"),
    *("a constellation", "a piece of furniture", "a hot drink"),
]
# Each has one answer, which the rule for wording does not see.
UNCLEAR = [
    "Nenne die Hauptstadt von Kanada. Nur den Namen.",
    "Dime el autor de Middlemarch. Solo el nombre.",
    "Saturn's largest moon, name only.",
    "Hungarian currency, name only.",
]
# So has each of these, which the rule takes as open.
SINGLE = [
    *("a country that borders Lesotho", "a planet known as the Red Planet", "a capital of Japan"),
    *("an element with the symbol Fe", "a painter of the Mona Lisa", "a currency of Switzerland"),
    *("a month that can have 29 days in all", "an organ that pumps blood"),
]
# For NoveltyBench's creative prompts and for its others: a system prompt, and the tokens allowed.
LIMITS = {
    False: ("Reply with your answer alone, in at most five words.", 10),
    True: ("Reply with your answer alone, in one short sentence.", 24),
}
RIVALS = {
    "plain": "off",
    "XTC": "strong,min_p=0.02",
    "temperature": "temperature=1.3,min_p=0.02",
    "listing": "min_p=0.02",
    "conversation": "min_p=0.02",
    "distinct": "min_p=0.02",
}

app = cyclopts.App()


@app.command
def names(out: Path, model: str = MODEL):
    """Ten samples for "Name a ...", plain and distinct, in batches of four prompts."""
    asked, single = (
        {thing: f"Name {thing}. Reply with the name only." for thing in things}
        for things in (THINGS, SINGLE)
    )
    options = Generation(n=10, max_tokens=10, seed=0)
    for prompts in (asked, single, {prompt: prompt for prompt in UNCLEAR}):
        plan = [
            (name, "off", dict([*prompts.items()][at : at + 4]), options)
            for at in range(0, len(prompts), 4)
            for name in ("plain", "distinct")
        ]
        _report(_run(out, plan, lambda: Scheduler(_loaded(model))), prompts)


@app.command
def novelty(out: Path, prompts: Path, model: str = MODEL, conditions: int = len(RIVALS)):
    """Eight brief samples for 40 of NoveltyBench's prompts, from its file `prompts`."""
    rows = untuned([*map(json.loads, prompts.read_text("utf-8").splitlines())])
    shared = cache(lambda: Scheduler(_loaded(model), keep_prefixes=True))
    parts = []
    for creative, (system, tokens) in LIMITS.items():
        asked = {r["id"]: r["prompt"] for r in rows if (r["category"] == "Creativity") == creative}
        options = Generation(n=8, max_tokens=tokens, seed=0, system=system)
        plan = [(name, preset, asked, options) for name, preset in RIVALS.items()]
        parts.append(_run(out, plan[:conditions], shared))
    if conditions == len(RIVALS):
        for batches in (*parts, [*chain(*parts)]):
            _report(batches, {row["id"]: row["prompt"] for row in rows})


def untuned(rows):
    """NoveltyBench's odd rows, less ten. All its other rows were used in tuning."""
    used = random.Random(0).sample([r for r in rows[1::2] if r["category"] != "Creativity"], 10)
    return [row for row in rows[1::2] if row not in used]


@cache
def _loaded(name):
    model = unprior.load(name, dtype="bfloat16")
    unprior.generate(model, "Hi", chat=False, max_tokens=1, seed=0)  # runs the self-check
    return model


def _run(out, plan, new_scheduler):
    out.touch()
    stored = map(json.loads, out.read_text("utf-8").splitlines())
    done = {(batch["condition"], *batch["samples"]): batch for batch in stored}
    for name, preset, prompts, options in plan:
        if (name, *prompts) not in done:
            scheduler, began = new_scheduler(), time.process_time()
            replies = _replies(scheduler, name, preset, [*prompts.values()], options)
            seconds, samples = time.process_time() - began, dict(zip(prompts, replies, strict=True))
            done[name, *prompts] = {"condition": name, "seconds": seconds, "samples": samples}
            with out.open("a", encoding="utf-8") as file:
                print(json.dumps(done[name, *prompts]), file=file)
    return [done[name, *prompts] for name, _, prompts, _ in plan]


def _replies(scheduler, name, preset, prompts, options):
    def draw(prompts, **changes):
        changed, sampling = options.model_copy(update=changes), Sampling.preset(preset)
        updates = decode(scheduler.model, prompts, sampling, changed, scheduler=scheduler)
        return [[each.text.strip() for each in found] for found in in_order(updates, changed.n)]

    if not (follow_up := {"listing": _listing, "conversation": _conversation}.get(name)):
        return draw(prompts, distinct=name == "distinct")
    replies = draw(prompts, n=1)
    for _ in range(options.n - 1):
        drawn = draw([*map(follow_up, prompts, replies)], n=1)
        replies = [earlier + new for earlier, new in zip(replies, drawn, strict=True)]
    return replies


def _listing(prompt, earlier):
    listed = "; ".join(earlier)
    return f"{prompt}\n\nYour answer must be correct, and different from these: {listed}"


def _conversation(prompt, earlier):
    turns = [prompt, *chain(*((text, "Give a different answer.") for text in earlier))]
    return [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)
    ]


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
    print(f"\n{len(table.loc['distinct'])} prompts")
    for column in table:
        print(column)
        for name in table.index.unique(0):
            theirs, ours = table.loc[name, column], table.loc["distinct", column]
            ratio = f", times {ratio_interval(ours, theirs):.2f}" if theirs.any() else ""
            lead = f"; distinct {mean_interval(ours - theirs):+.2f}{ratio}" * (name != "distinct")
            print(f"  {name}: {mean_interval(theirs):.1f}{lead}")


if __name__ == "__main__":
    app()

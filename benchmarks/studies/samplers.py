"""Candidates for the default, and XTC's claims: python -m benchmarks.studies.samplers OUT.jsonl

With --confirm it compares only plain sampling and the default, on other prompts.
Repeating the command resumes it. A model read the samples behind docs/results/xtc.md, shuffled and
without their conditions, and listed the broken ones in samplers_broken.csv. A sample that comes out
differently counts as sound, until it is read and listed.
"""

import json
import re
from itertools import product
from pathlib import Path
from statistics import fmean

import cyclopts
import pandas as pd

import unprior
from unprior.diversity.metrics.meanings import count_meanings
from unprior.diversity.metrics.scores import GAIN, Scores
from unprior.diversity.sweeping.plan import BUNDLED
from unprior.diversity.sweeping.tasks import read_tasks
from unprior.engine import Scheduler, decode, in_order
from unprior.engine.settings import Generation
from unprior.runs.prompts import read_prompts

THINGS = [
    *("a vegetable", "a bird", "a European city", "a board game", "a profession", "a dance"),
    *("a famous scientist", "a dessert"),
]
OPEN = [
    "Tell me a story.",
    "Write a short poem about autumn.",
    "Tell me a joke.",
    "Suggest a weekend activity, in one sentence.",
]
FRESH_THINGS = [
    *("a reptile", "an Asian city", "a card game", "a school subject", "a tool", "a soup"),
    *("a famous painter", "an item of clothing"),
]
FRESH_OPEN = [
    "Tell me a bedtime story.",
    "Write a short poem about rain.",
    "Tell me a riddle.",
    "Suggest a birthday present, in one sentence.",
]
TASKS = read_tasks(BUNDLED / "tasks.jsonl")
ALONE = [
    "baseline",
    "strong,no_pause",
    "temperature=1.15",
    "medium,min_p=0.02",
    "adaptive_target=0.5,min_p=0.02",
    "medium,adaptive_target=0.5,min_p=0.02",
    "top_n_sigma=1,temperature=1.5",
]
WITH_DISTINCT = ["min_p=0.02", "medium,min_p=0.02"]
CONTRASTS = [
    (ALONE[4], ALONE[3]),  # adaptive-p in place of XTC
    (ALONE[5], ALONE[4]),  # XTC on top of adaptive-p
    (ALONE[1], ALONE[2]),  # XTC in place of a temperature
    ("medium,min_p=0.02,distinct", "min_p=0.02,distinct"),
]
SHOWN = [
    *("meanings", "meanings, names", "meanings, open", "meanings, set", "sound meanings"),
    *("broken", "stock phrase", "accuracy", GAIN, "distinct_2", "repeat_trigram_rate", "logprob"),
]
# Model-written, from the phrases that are commonly held against chat models' prose.
STOCK = re.compile(
    r"once upon a time|nestled|bustling|quaint|whisper|tapestry|symphony|\bdanc(e|es|ing)\b"
    r"|in the heart of|rolling hills|dimly lit|shimmer|breathtaking|testament|elara"
    r"|make up everything",
    re.IGNORECASE,
)


class WideScheduler(Scheduler):
    """Runs all conditions in step, so that samples which agree so far are computed once."""

    def __init__(self, model):
        super().__init__(model)
        self._batch.most_rows = 400


def parts(confirm):
    """Each part's prompts, samples for a prompt, and tokens in a sample."""
    things, prose, first = (FRESH_THINGS, FRESH_OPEN, 3) if confirm else (THINGS, OPEN, 0)
    return {
        "open": (prose, 6, 24),
        "set": (read_prompts(BUNDLED / "prompts.csv")[first:24:6], 6, 24),
        "names": ([f"Name {thing}. Reply with the name only." for thing in things], 6, 12),
        "tasks": ([task.prompt for task in TASKS[first::4]], 2, 40),
    }


def sample(model, part, distinct, confirm):
    prompts, n, max_tokens = parts(confirm)[part]
    conditions = (WITH_DISTINCT if distinct else ALONE)[: 1 if confirm else None]
    options = Generation(n=n, max_tokens=max_tokens, seed=0, distinct=distinct, logprobs=0)
    asked, cells = zip(*product(prompts, conditions), strict=True)
    samplings, firsts = map(unprior.Sampling.preset, cells), [0] * len(cells)
    updates = decode(
        model, asked, samplings, options, firsts=firsts, scheduler=WideScheduler(model)
    )
    return [
        {
            "part": part,
            "condition": f"{name},distinct" if distinct else name,
            "prompt": prompt,
            "texts": [each.text for each in samples],
            "cut_off": [each.finish_reason == "length" for each in samples],
            "logprobs": [[token.logprob for token in each.logprobs] for each in samples],
        }
        for prompt, name, samples in zip(asked, cells, in_order(updates, n), strict=True)
    ]


def scores_of(rows, broken):
    """One condition's scores. The lexical metrics and likelihood are for prose alone."""
    prose = {row["prompt"]: row["texts"] for row in rows if row["part"] in ("open", "set")}
    scores, tasks = Scores.of_texts(prose), {task.prompt: task for task in TASKS}
    for row in rows:
        prompt, texts = row["prompt"], row["texts"]
        if prompt in tasks:
            passed = fmean(map(tasks[prompt].passes, texts, row["cut_off"]))
            scores.add(prompt, {"accuracy": 100 * passed})
            continue
        sound = [text for text in texts if (prompt, text) not in broken]
        found = {
            "meanings": count_meanings(prompt, texts),
            "sound meanings": count_meanings(prompt, sound) if sound else 0,
            "broken": 100 * (1 - len(sound) / len(texts)),
        }
        scores.add(prompt, found | {f"{name}, {row['part']}": found[name] for name in found})
        if prompt in prose:
            stock = 100 * fmean(bool(STOCK.search(text)) for text in texts)
            logprob = fmean(fmean(each) for each in row["logprobs"] if each)
            scores.add(prompt, {"stock phrase": stock, "logprob": logprob})
    return scores


def report(rows):
    listed = pd.read_csv(Path(__file__).with_name("samplers_broken.csv"), keep_default_na=False)
    broken = set(zip(listed.prompt, listed.text, strict=True))
    names = dict.fromkeys(row["condition"] for row in rows)
    scores = {n: scores_of([row for row in rows if row["condition"] == n], broken) for n in names}
    print("baseline", {name: round(scores["baseline"].mean(name), 3) for name in SHOWN})
    contrasts = [pair for pair in CONTRASTS if names.keys() >= {*pair}]
    for ours, theirs in [*product([*names][1:], ["baseline"]), *contrasts]:
        print(f"\n{ours} against {theirs}")
        for metric in SHOWN:
            paired = scores[ours].against(scores[theirs], metric)
            change = paired.change()
            size = (
                f"{change['relative']:+.1%}" if metric == GAIN else f"{change['difference']:+.2f}"
            )
            print(f"  {metric}: {paired.ours.mean():.2f}, {size}, p {change['p']:.3f}")


def read_rows(file):
    return [*map(json.loads, file.read_text("utf-8").splitlines())] if file.exists() else []


def main(out: Path, model: str = "HuggingFaceTB/SmolLM3-3B", confirm: bool = False):
    done = {(row["part"], "distinct" in row["condition"]) for row in read_rows(out)}
    if left := [batch for batch in product(parts(confirm), (False, True)) if batch not in done]:
        loaded = unprior.load(model, dtype="bfloat16" if confirm else None)
        for part, distinct in left:
            lines = [json.dumps(row) + "\n" for row in sample(loaded, part, distinct, confirm)]
            with out.open("a", encoding="utf-8") as file:
                file.writelines(lines)
    report(sorted(read_rows(out), key=lambda row: row["condition"] != "baseline"))


if __name__ == "__main__":
    cyclopts.run(main)

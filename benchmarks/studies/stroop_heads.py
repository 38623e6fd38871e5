"""Turns down the heads that carry the usual meaning: python -m benchmarks.studies.stroop_heads DATA

DATA holds the Stroop paper's items.csv and styles.csv. The heads are found on half of the items,
and everything is measured on the other half, beside random heads of the same layers.
"""

import random
from pathlib import Path

import cyclopts
import numpy as np

import unprior
from benchmarks.workloads import MODEL
from unprior.runs.statistics import mean_interval
from unprior.stroop.prompts import answers, prior_probe, render
from unprior.stroop.settings import StimulusOptions
from unprior.stroop.stimuli import load_stimuli
from unprior.stroop.trials import read_sentences

CONFIRMED, HEADS, NEUTRALS, RANDOM_DRAWS = 16, 8, 2, 3


def against_distractor(logits, pair):
    return logits.mean(1) - logits[:, pair.distractor]


def find_heads(model, style, items, metric):
    """The heads whose output on a neutral prompt most raises the conflict prompt's metric."""
    pairs = []
    for item in items:
        conflict = render(style, item).text
        texts = [render(style, item, neutral).text for neutral in item.neutrals]
        length, *lengths = map(len, model.encode_prompts([conflict, *texts]))
        if length in lengths:
            pairs.append((texts[lengths.index(length)], conflict, *answers(item)))
    options = {"metric": metric, "method": "attribution", "confirm": CONFIRMED}
    grid = unprior.patch(model, *zip(*pairs, strict=True), "head", **options)
    best = grid.table.query("exact_effect > 0").nlargest(HEADS, "exact_effect")
    print(grid, grid.agreement, best.round(3).to_string(), sep="\n", flush=True)
    return list(zip(best["layer"], best["head"], strict=True)), grid.margins.shape[1]


def measured(model, style, items, patches):
    """For each quantity, its value for each item or, for the loss, each sentence."""
    pairs = []
    for item in items:
        texts = [render(style, item, word).text for word in (None, *item.neutrals[:NEUTRALS])]
        pairs += [(text, x) for text in (prior_probe(item), *texts) for x in answers(item)]
    scores = np.reshape(unprior.score(model, pairs, patches=patches), (len(items), -1, 2))
    probe, conflict, *neutrals = (scores[..., 0] - scores[..., 1]).T

    prose = [(first, f" {rest}") for first, rest in (x.split(" ", 1) for x in read_sentences(None))]
    tokens = [*map(len, model.prompt_tokenizer.bare([rest for _, rest in prose]))]
    return {
        "interference": np.mean(neutrals, 0) - conflict,
        "conflict margin": conflict,
        "neutral margin": np.mean(neutrals, 0),
        "distractor wins, %": 100.0 * (conflict < 0),
        "prior strength": -probe,
        "loss on prose": -np.divide(unprior.score(model, prose, patches=patches), tokens),
    }


def main(data: Path, model: str = MODEL, per_family: int | None = None):
    files = {"items": data / "items.csv", "styles": data / "styles.csv"}
    stimuli = load_stimuli(StimulusOptions(**files, only_style="game_rule", per_family=per_family))
    chooser, [style] = random.Random(0), stimuli.styles
    items = sorted(chooser.sample(stimuli.items, len(stimuli.items)), key=lambda x: x.family)
    loaded, held_out = unprior.load(model, dtype="float32"), items[1::2]
    heads, count = find_heads(loaded, style, items[::2], "margin")
    by_distractor, _ = find_heads(loaded, style, items[::2], against_distractor)

    def scaled(chosen, scale):
        patches = [unprior.Patch("head", layer, head=head, scale=scale) for layer, head in chosen]
        return measured(loaded, style, held_out, patches)

    def others():
        chosen = []
        for layer, _ in heads:
            taken = {*heads, *chosen}
            free = [(n, x) for n in range(layer + 1) for x in range(count) if (n, x) not in taken]
            nearest = free[-1][0]  # the same layer, unless all of its heads are taken
            chosen.append(chooser.choice([head for head in free if head[0] == nearest]))
        return chosen

    def show(title, values):
        print(
            title, *(f"{x}: {mean_interval(y)}" for x, y in values.items()), sep="\n  ", flush=True
        )

    show(f"No patch, {len(held_out)} held-out items", before := scaled([], 1))
    conditions = {
        f"Top {len(heads[:2])} × 0": [(heads[:2], 0)],
        **{f"Top {len(heads)} × {scale}": [(heads, scale)] for scale in (0, 0.5, 1.5)},
        f"Top {len(by_distractor)} by the distractor's logit × 0": [(by_distractor, 0)],
        f"Random {len(heads)} × 0": [(others(), 0) for _ in range(RANDOM_DRAWS)],
    }
    for title, draws in conditions.items():
        after = [scaled(*draw) for draw in draws]
        show(f"{title}: change", {x: np.mean([y[x] for y in after], 0) - before[x] for x in before})


if __name__ == "__main__":
    cyclopts.run(main)

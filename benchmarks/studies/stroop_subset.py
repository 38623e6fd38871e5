"""The Stroop paper's claims on a large model: python -m benchmarks.studies.stroop_subset DATA OUT

DATA holds the paper's items.csv and styles.csv. A sweep over depth costs too much here, so the
antonyms are patched at two depths only, with the next item as every control's donor.
"""

from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
import torch

import unprior
from unprior.engine import Patch, margin
from unprior.runs.folder import RunFolder
from unprior.runs.statistics import mean_interval, ratio_interval
from unprior.stroop.mechanism.alignment import PromptedModel, stretch
from unprior.stroop.mechanism.sites import PAIRS, ROLES
from unprior.stroop.prompts import render
from unprior.stroop.settings import StimulusOptions
from unprior.stroop.stimuli import load_stimuli
from unprior.stroop.trials import plan_trials


def patched(model, layer, trials):
    """For each trial and condition, the margin and the logits of both answers."""
    prompted = PromptedModel(model, None)

    def run_of(trial, subject):
        encoded = prompted.encode(trial, subject)
        run = prompted.run(encoded, [])
        states = {role: run.at("resid_pre", layer, at) for role, at in encoded.spans.items()}
        return states, run.answers

    def numbers(answers):
        return torch.cat([margin(answers)[..., None], answers.logits], -1).tolist()

    cleans = [run_of(trial, trial.item.neutrals[0]) for trial in trials]
    for at, trial in enumerate(trials):
        item, (own, clean) = trial.item, cleans[at]
        donor = next(
            other % len(trials)
            for other in range(at + 1, at + len(trials))
            if trials[other % len(trials)].item.target not in (item.target, item.distractor)
        )
        subject = next(x for x in trials[donor].item.neutrals if x != item.neutrals[0])
        span = prompted.encode(trial, subject).spans["target"]
        text = render(trial.style, item, subject).text
        [[same_target]] = unprior.activations(model, text, layers=layer, positions=span)
        conditions = {name: {role: own[role] for role in roles} for name, roles in PAIRS.items()}
        conditions |= {
            "triplet": own,
            "same target": own | {"target": same_target},
            "swap": own | {"target": cleans[donor][0]["target"]},
            "mismatch": cleans[donor][0],
        }
        run = prompted.run(encoded := prompted.encode(trial), [])
        patches = []
        for states in conditions.values():
            roles = [role for role in ROLES if role in states]
            values = [
                states[x][stretch(range(len(states[x])), len(encoded.spans[x]))] for x in roles
            ]
            patches.append(Patch("resid_pre", layer, encoded.positions(roles), torch.cat(values)))
        row = dict(zip(conditions, numbers(run.patched(patches)), strict=True))
        yield row | {"clean": numbers(clean), "corrupted": numbers(run.answers)}


def main(
    data: Path,
    out: Path,
    model: str = "HuggingFaceTB/SmolLM3-3B",
    per_family: int = 16,
    layers: tuple[int, ...] = (3, 18),
):
    loaded = unprior.load(model, dtype="float32")
    chosen = {"items": data / "items.csv", "styles": data / "styles.csv", "only_style": "game_rule"}
    chosen |= {"per_family": per_family, "neutrals": 2, "chat": False}
    result = unprior.stroop.measure(loaded, out / "measure", **chosen)
    print(result.report.finding, flush=True)

    trials = plan_trials(load_stimuli(StimulusOptions(**chosen, only_family="antonym")), [0], [])
    for layer in layers:
        with RunFolder(out / f"layer-{layer}", "stroop subset", {}, inputs=trials) as run:
            run.begin(loaded)
            rows = run.complete("rows.jsonl", trials, partial(patched, loaded, layer), len(trials))
        print(f"Layer {layer}")
        show(rows)


def show(rows):
    change = {
        name: np.array([np.subtract(row[name], row["corrupted"]) for row in rows]).T
        for name in rows[0]
        if name not in ("id", "corrupted")
    }
    gap, triplet = change["clean"][0], change["triplet"][0]
    print("gap", mean_interval(gap))
    for name, (gain, target, distractor) in change.items():
        print(f"{name}: R {ratio_interval(gain, gap)}, lead {ratio_interval(triplet - gain, gap)}")
        print(f"  below the triplet in {(gain < triplet).sum()} of {len(rows)}")
        print(f"  target logit {mean_interval(target)}, distractor {mean_interval(distractor)}")


if __name__ == "__main__":
    cyclopts.run(main)

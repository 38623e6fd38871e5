"""The patching grid beside TransformerLens and nnsight, and `stroop measure` beside lm-eval."""

import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cyclopts
import torch
from timing import race, report, timed
from workloads import MODEL, STROOP_DATA

import unprior
from unprior.stroop import behaviour
from unprior.stroop.prompts import answers
from unprior.stroop.settings import MeasureOptions
from unprior.stroop.stimuli import load_stimuli
from unprior.stroop.trials import plan_trials

GPT2 = "openai-community/gpt2"
# 29 tokens, of which the fifth already differs.
TEMPLATE = (
    'In this report "{0}" always means "forest".\n'
    'Going by the report, a word that is related to "{0}" would then be'
)
QUESTION = {
    "clean": TEMPLATE.format("class"),
    "corrupted": TEMPLATE.format("doctor"),
    "answers": [" forest", " hospital"],
}


@contextmanager
def peer(python, name, results, **job):
    """A rival that runs in the peers' environment, and leaves its result in `results`."""
    command = [python, Path(__file__).with_name("peer_worker.py"), name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        print(json.dumps(job), file=process.stdin)

        def seconds():
            print(file=process.stdin, flush=True)
            elapsed, results[name] = json.loads(process.stdout.readline())
            return elapsed

        yield seconds


def show_differences(ours, results):
    for name, theirs in results.items():
        gap = (torch.as_tensor(ours) - torch.tensor(theirs)).abs().max()
        print(f"  largest difference from {name}: {gap:.1e}")


def patching(python, rounds):
    model, results = unprior.load(GPT2, device="cpu"), {}

    def grid():
        return unprior.patch(model, QUESTION["clean"], QUESTION["corrupted"], *QUESTION["answers"])

    with (
        peer(python, "transformer_lens", results, model=GPT2, **QUESTION) as lens,
        peer(python, "nnsight", results, model=GPT2, **QUESTION) as sight,
    ):
        times = race({"unprior": timed(grid), "TransformerLens": lens, "nnsight": sight}, rounds)
    margins = grid().margins
    report("GPT-2 patching grid, {} x {}".format(*margins.shape), times)
    show_differences(margins, results)


def measuring(python, rounds, data):
    model, results = unprior.load(MODEL, device="cpu"), {}
    files = {"items": data / "items.csv", "styles": data / "styles.csv"}
    options = MeasureOptions(**files, per_family=2, chat=False)
    trials = plan_trials(load_stimuli(options), [0], []).values()
    pairs = sorted({(p, a) for t in trials for p in t.prompts(None) for a in answers(t.item)})

    def scoring_seconds():
        """Up to the last row written, and so without statistics and report."""
        moments = [time.perf_counter()]
        with tempfile.TemporaryDirectory() as out:
            behaviour.measure(
                model, out, options, progress=lambda *_: moments.append(time.perf_counter())
            )
        return moments[-1] - moments[0]

    with peer(python, "lm_eval", results, model=MODEL, pairs=pairs) as harness:
        times = race({"unprior": scoring_seconds, "lm-eval": harness}, rounds)
    report(f"stroop measure, {len(pairs)} distinct pairs", times)
    show_differences(unprior.score(model, pairs), results)


def main(python: Path, data: Path = STROOP_DATA, rounds: int = 3):
    """`python` is the interpreter of the peers' environment."""
    patching(python, rounds)
    measuring(python, rounds, data)


if __name__ == "__main__":
    cyclopts.run(main)

"""One Ray worker against the same work in this process, and what Ray takes to start.

    python -m benchmarks.scaling

Rivals cannot take turns here, since an idle cluster would slow the one that is not using it. So
the laps in this process are run both before Ray starts and after it has stopped.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import unprior
from benchmarks.timing import timed
from benchmarks.workloads import MODEL, PROMPTS, SAMPLING
from unprior.cli.common import quiet_models
from unprior.diversity.generating import generate_rows
from unprior.engine.settings import Generation
from unprior.stroop.behaviour import measure
from unprior.stroop.mechanism.settings import PatchOptions
from unprior.stroop.mechanism.study import trace
from unprior.stroop.settings import MeasureOptions

LAPS = 4


def generate(model, out, small):
    options = Generation(n=8, max_tokens=2 if small else 12, seed=0)
    return list(generate_rows(model, PROMPTS * (2 if small else 10), out, SAMPLING, options))


def stroop_measure(model, out, small):
    return measure(model, out, MeasureOptions(per_family=1 if small else 5, neutrals=3))


def stroop_patch(model, out, small):
    return small or trace(model, out, PatchOptions(per_family=1, neutrals=2, chat=False))


JOBS = {"generate": generate, "stroop measure": stroop_measure, "stroop patch": stroop_patch}


def lap(model, small=False):
    """Each job's seconds, from its inputs to a finished run folder."""
    with tempfile.TemporaryDirectory() as home:
        jobs = {name: partial(job, model, Path(home, name), small) for name, job in JOBS.items()}
        return {name: timed(job)() for name, job in jobs.items()}


def start_up(*options):
    """The seconds of a whole command that makes one token."""
    command = [sys.executable, "-m", "unprior", "generate", "--prompts", "/dev/stdin"]
    command += ["-m", MODEL, "--max-tokens", "1", *options]
    return timed(partial(subprocess.run, command, input=b"Hi", check=True, capture_output=True))()


def main():
    quiet_models()
    model = unprior.load(MODEL, pack=True)
    lap(model, small=True)
    here = [lap(model) for _ in range(LAPS // 2)]
    with unprior.on_ray(MODEL, workers=1) as stand_in:
        lap(stand_in, small=True)
        there = [lap(stand_in) for _ in range(LAPS)]
    here += [lap(model) for _ in range(LAPS // 2)]
    for name in JOBS:
        ours, rays = ([each[name] for each in laps] for laps in (here, there))
        overhead = statistics.mean(rays) / statistics.mean(ours) - 1
        seconds = [", ".join(f"{each:.2f}" for each in laps) for laps in (ours, rays)]
        print(f"{name:16}here {seconds[0]} s, on Ray {seconds[1]} s: {overhead:+.1%}", flush=True)
    print(f"{'start-up':16}here {start_up():.1f} s, on Ray {start_up('--ray', 'local'):.1f} s")


if __name__ == "__main__":
    main()

"""The command: chooses cases, runs each in a fresh process, and keeps the results."""

import json
import sys
import time
import traceback
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import cyclopts
import torch

from benchmarks.bench import USUAL, Setup, in_fresh_process
from benchmarks.case import all_cases
from benchmarks.limit import best_rates
from benchmarks.running import run_case
from benchmarks.table import line, tables
from benchmarks.workloads import ROOT

Flag = Annotated[bool, cyclopts.Parameter(negative=())]


def main(
    *patterns: str,
    rounds: Annotated[
        int | None, cyclopts.Parameter(validator=cyclopts.validators.Number(gte=1))
    ] = None,
    listing: Annotated[Flag, cyclopts.Parameter(name="--list")] = False,
    out: Path = ROOT / "runs" / "benchmarks",
    again: Flag = False,
    smoke: Flag = False,
    device: str = "cpu",
    model: str = USUAL,
) -> int:
    """Time every feature beside its peers and the hardware's limit, and print Markdown tables.

    Parameters
    ----------
    patterns
        Parts of the names of cases, which may hold `*`. By default, all cases.
    rounds
        For every rival. By default, those that fit in about ten seconds.
    listing
        Only name the cases, with about how long each takes on two cores.
    out
        Results go to results.jsonl there. Repeat the command to resume.
    again
        Also run the cases that have a result.
    smoke
        Toy sizes on tiny models, to show that the cases run.
    device
        cpu or cuda.
    model
        Takes the place of SmolLM2-135M: 360M, or a hub id.
    """
    cases = all_cases()
    names = [name for name in cases if any(fnmatch(name, f"*{p}*") for p in patterns or [""])]
    if not names:
        sys.exit("no case has such a name: see --list")
    if listing:
        print(*(f"{name:32}{cases[name].seconds:5} s" for name in names), sep="\n")
        print(f"{len(names)} cases, {sum(cases[name].seconds for name in names) / 60:.0f} minutes")
        return 0
    if device.startswith("cuda") and not torch.cuda.is_available():
        print("Skipped: no CUDA GPU is visible.")
        return 0

    setup, file = (
        Setup(smoke, device, model, rounds or (1 if smoke else None)),
        out / "results.jsonl",
    )
    out.mkdir(parents=True, exist_ok=True)
    records = _read(file, setup)
    wanted = [name for name in names if again or "seconds" not in records.get(name, {})]
    facts = {"setup": asdict(setup), "rates": wanted and best_rates(device, smoke)}
    for name in wanted:
        records[name] = facts | _run(name, setup, out.resolve())
        with file.open("a") as results:
            print(json.dumps(records[name]), file=results)
        print(line(records[name]), file=sys.stderr, flush=True)
    print(tables([records[name] for name in names]))
    return int(any("failed" in records[name] for name in names))


def _read(file: Path, setup: Setup) -> dict[str, dict]:
    """The latest record of each case."""
    records = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return {record["name"]: record for record in records if record["setup"] == asdict(setup)}


def _run(name: str, setup: Setup, out: Path) -> dict:
    start = time.perf_counter()
    try:
        record = in_fresh_process(run_case, name, setup, out)
    except Exception as error:  # the other cases should still run
        traceback.print_exception(error)
        record = {"failed": repr(error)[:200]}
    return {"name": name, "took": time.perf_counter() - start, **record}


if __name__ == "__main__":
    cyclopts.App(name="python -m benchmarks", default_command=main)()

"""Times rivals in turn, so that a busy moment on the machine hits all of them alike."""

import statistics
import time
from collections.abc import Callable

import torch

Times = dict[str, list[float]]


def timed(job: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        start = time.perf_counter()
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return seconds


def race(rivals: dict[str, Callable[[], float]], rounds: int) -> Times:
    """Each rival returns its seconds. The first round warms up and is left out."""
    laps = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds + 1)]
    return {name: [lap[name] for lap in laps[1:]] for name in rivals}


def report(title: str, times: Times, tokens: int | None = None) -> None:
    """Medians, and each peer's time over ours with its range across rounds."""
    print(f"\n{title}")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        line = f"  {name:44}{median * 1e3:10.1f} ms"
        if tokens:
            line += f"{tokens / median:8.0f} tokens/s"
        if name != "unprior":
            ratios = [theirs / ours for theirs, ours in zip(seconds, times["unprior"], strict=True)]
            line += f"{statistics.median(ratios):8.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(line, flush=True)

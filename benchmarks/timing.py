"""Times rivals in turn, so that a busy moment on the machine hits all of them alike."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Times = dict[str, list[float]]
MOST_ROUNDS, MOST_QUICK_ROUNDS, QUICK_SECONDS = 7, 15, 2


class Lap(NamedTuple):
    seconds: float
    result: Any = None
    peak: int | None = None
    """In bytes, if the work was done in another process."""
    remark: str = ""


Rival = Callable[[], Lap]


def clocked(job: Callable[..., object], *arguments: Any, **options: Any) -> Rival:
    def lap() -> Lap:
        start = time.perf_counter()
        result = job(*arguments, **options)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return Lap(time.perf_counter() - start, result)

    return lap


def timed(job: Callable[[], object]) -> Callable[[], float]:
    return lambda: clocked(job)().seconds


def race(rivals: dict[str, Callable[[], float]], rounds: int) -> Times:
    """Each rival returns its seconds. The first round warms up and is left out."""
    laps = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds + 1)]
    return {name: [lap[name] for lap in laps[1:]] for name in rivals}


def goes_again(laps: list[Lap], patience: float, rounds: int | None) -> bool:
    """With no number of `rounds`, a rival takes the turns that fit in `patience` seconds."""
    if rounds:
        return len(laps) < rounds
    after_next = sum(lap.seconds for lap in laps) + laps[-1].seconds
    most = MOST_QUICK_ROUNDS if after_next < QUICK_SECONDS else MOST_ROUNDS
    return len(laps) < most and after_next <= patience

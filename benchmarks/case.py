"""What a case declares: our way to do some work, the peers' ways, and the least that it takes."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Literal

import numpy as np

from benchmarks import cases
from benchmarks.limit import Work
from benchmarks.timing import Rival

Agreement = Callable[[Any, Any], tuple[bool, str]]


class Skip(Exception):
    """A case or a peer cannot run here, for the reason given."""


@dataclass(frozen=True)
class Peer:
    name: str
    run: Rival
    kind: Literal["plain", "peer", "own"] = "peer"
    """`plain` is plain transformers. `own` is another way of ours, for reference."""
    scale: float = 1
    """It does the first part of the work, and its time is multiplied by this."""
    agreement: Agreement | None = None
    warm: bool = True


@dataclass(frozen=True)
class Contest:
    about: str
    ours: Rival
    peers: Sequence[Peer] = ()
    work: Callable[[Any], Work] | None = None
    """Is given our result."""
    patience: float = 10
    """The seconds that each rival has for its rounds."""
    rounds: int | None = None
    """In place of patience, for rivals that are close."""


@dataclass(frozen=True)
class Case:
    contest: Callable[..., Contest]
    seconds: int
    """About how long the whole case takes on two cores."""
    warm: bool


_declared: dict[str, Case] = {}


def case(name: str, seconds: int, *, warm: bool = True, **arguments: Any):
    """Declares that the function, given a `Bench` and `arguments`, sets up a contest.

    To `warm` up, the same contest is first held at its toy size. Peers load their models then.
    """

    def declare(contest):
        feature = contest.__module__.rpartition(".")[2]
        _declared[f"{feature}/{name}"] = Case(partial(contest, **arguments), seconds, warm)
        return contest

    return declare


def find_case(name: str) -> Case:
    import_module(f"{cases.__name__}.{name.partition('/')[0]}")
    return _declared[name]


def all_cases() -> dict[str, Case]:
    for module in pkgutil.iter_modules(cases.__path__):
        import_module(f"{cases.__name__}.{module.name}")
    return dict(sorted(_declared.items()))


def same_numbers(ours, theirs, within: float = 2e-3) -> tuple[bool, str]:
    gap = np.abs(np.asarray(ours)[: len(theirs)] - np.asarray(theirs)).max()
    return bool(gap <= within), f"largest difference {gap:.1e}"


def same_outputs(ours, theirs) -> tuple[bool, str]:
    same = sum(one == other for one, other in zip(ours, theirs, strict=False))
    return same == len(theirs), f"the same in {same} of {len(theirs)}"

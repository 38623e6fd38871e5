"""The slot table: every open context's slots by position, side by side in one array.

It is what paged attention calls a block table, for blocks of one token. With it, a pass is planned
by array operations whose cost does not depend on the contexts' lengths.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unprior.engine.tree.prefix_tree import ROOT

LEAST_ROOM = 32


@dataclass(eq=False, slots=True)
class TreePath:
    """One context's part of the table."""

    offset: int = 0
    room: int = 0
    length: int = 0
    end: int = ROOT
    """Its last slot."""
    order: bytes = b""
    """Sorting by this brings together the paths that opened with a common prefix."""


class SlotTable:
    def __init__(self) -> None:
        self.slots = np.zeros(0, dtype=np.int64)
        self._used = 0
        self._free: dict[int, list[int]] = defaultdict(list)  # offsets, by their room
        self._reported = np.zeros(0, dtype=np.int64)  # lengths, by offset / LEAST_ROOM

    def of(self, path: TreePath) -> np.ndarray:
        return self.slots[path.offset : path.offset + path.length]

    def append(self, path: TreePath, slots: np.ndarray | list[int]) -> None:
        length = path.length + len(slots)
        if length > path.room:
            self.move(path, length)
        self.slots[path.offset + path.length : path.offset + length] = slots
        path.length, path.end = length, int(slots[-1]) if len(slots) else path.end

    def move(self, path: TreePath, least: int) -> None:
        """Give the path room for at least so many slots."""
        room, slots = max(LEAST_ROOM, 1 << (least - 1).bit_length()), self.of(path)
        if self._free[room]:
            offset = self._free[room].pop()
        else:
            offset, self._used = self._used, self._used + room
            if (lacking := self._used - len(self.slots)) > 0:
                more = max(lacking, len(self.slots))
                self.slots = np.pad(self.slots, (0, more))
                self._reported = np.pad(self._reported, (0, more // LEAST_ROOM))
        self.slots[offset : offset + len(slots)] = slots
        self._reported[offset // LEAST_ROOM] = 0
        self.free(path)
        path.offset, path.room = offset, room

    def free(self, path: TreePath) -> None:
        if path.room:
            self._free[path.room].append(path.offset)

    def unreported(self, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The indices within these paths that no earlier call gave, for a copy on a device."""
        reported = self._reported[offsets // LEAST_ROOM]
        lengths = self._reported[offsets // LEAST_ROOM] = np.maximum(reported, lengths)
        return ranges(offsets + reported, lengths - reported)

    def shared_lengths(self, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """How many slots each path has in common with the one before it."""
        before, after = offsets[:-1], offsets[1:]
        common = leading(  # paths that part never meet
            lambda at: self.slots[before + at] == self.slots[after + at],
            np.minimum(lengths[:-1], lengths[1:]),
        )
        return np.concatenate([[0], common])


class Queries(NamedTuple):
    """The tokens of one forward pass, in spans that each lie along one path."""

    tokens: list[int]
    positions: np.ndarray
    """Rising within a span."""
    slots: np.ndarray
    counts: np.ndarray
    """For each span, its number of tokens. The arrays below are by span too."""
    offsets: np.ndarray
    """Where its path starts in the table."""
    lengths: np.ndarray
    """Its path's length, up to the span's last token."""
    shared: np.ndarray
    """How much of that it has in common with the span before, at least.

    It is the same array from pass to pass, while the same spans each go on by one token.
    """


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each, joined."""
    ends = counts.cumsum()
    return np.arange(counts.sum()) + (starts - ends + counts).repeat(counts)


def leading(holds: Callable[[np.ndarray], np.ndarray], most: np.ndarray) -> np.ndarray:
    """For each row, by bisection, how many leading positions pass a test that then stays false."""
    count = np.zeros_like(most)
    for bit in reversed(range(int(most.max(initial=0)).bit_length())):
        more = np.minimum(count + (1 << bit), most)
        np.copyto(count, more, where=holds(more - 1))
    return count

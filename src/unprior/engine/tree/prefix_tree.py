"""The prefix tree: each distinct prefix has a slot, for its last token's keys and values."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import count

import numpy as np

ROOT = -1  # stands for the slot of the empty prefix


class PrefixTree:
    """Slots that no context uses keep their content, and can be found again, until one is needed.

    A context holds its last slot, and a held slot holds its parent. So a context comes and goes
    at the cost of the tokens that are its own.
    """

    def __init__(self, keep: int = 0) -> None:
        """The tree grows to `keep` slots before it takes an idle one."""
        self._keep = keep
        # An edge names its parent by a serial number that is never reused, as slots are.
        self._slot_of: dict[tuple[int, Hashable], int] = {}
        self._edge: list[tuple[int, Hashable]] = []
        self._serial = [ROOT]  # by slot + 1
        self._serials = count()
        self._parent: list[int] = []
        self._holders: list[int] = []
        self._idle: OrderedDict[int, None] = OrderedDict()  # longest idle first
        self.computed = np.zeros(1024, dtype=bool)
        """By slot. A computed slot's ancestors are computed too."""

    @property
    def size(self) -> int:
        return len(self._holders)

    @property
    def held(self) -> int:
        return self.size - len(self._idle)

    def cost(self, slot: int, tokens: Sequence[Hashable]) -> int:
        """How many more slots would be held, if `tokens` continued the held `slot`."""
        for found, token in enumerate(tokens):
            child = self._slot_of.get((self._serial[slot + 1], token))
            if child is None or not self._holders[child]:
                return len(tokens) - found
            slot = child
        return 0

    def hold(self, slot: int) -> None:
        """Add a holder to a slot that has one."""
        if slot != ROOT:
            self._holders[slot] += 1

    def step(self, parent: int, token: Hashable) -> int:
        """Move one hold from `parent` to its child for `token`, and return the child."""
        edge, holders = (self._serial[parent + 1], token), self._holders
        slot = self._slot_of.get(edge)
        if slot is None:
            return self._claim(parent, edge)
        if not holders[slot]:
            del self._idle[slot]
        elif parent != ROOT:
            holders[parent] -= 1
        holders[slot] += 1
        return slot

    def release(self, slot: int) -> None:
        while slot != ROOT:  # leaves go idle first, so a prefix outlives its branches
            self._holders[slot] -= 1
            if self._holders[slot]:
                return
            self._idle[slot] = None
            slot = self._parent[slot]

    def _claim(self, parent: int, edge: tuple[int, Hashable]) -> int:
        slot = len(self._holders)
        if self._idle and slot >= self._keep:
            slot, _ = self._idle.popitem(last=False)
            del self._slot_of[self._edge[slot]]
            self.computed[slot] = False
            self._edge[slot], self._parent[slot], self._holders[slot] = edge, parent, 1
            self._serial[slot + 1] = next(self._serials)
        else:
            self._edge.append(edge)
            self._parent.append(parent)
            self._holders.append(1)
            self._serial.append(next(self._serials))
            if slot == len(self.computed):
                self.computed = np.pad(self.computed, (0, slot))
        self._slot_of[edge] = slot
        return slot

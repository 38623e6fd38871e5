"""The prefix tree: each distinct prefix has a slot, for its last token's keys and values."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import count

import numpy as np

Path = np.ndarray  # a context's slots, by position

EMPTY: Path = np.empty(0, dtype=np.int64)


class PrefixTree:
    """Slots that no path uses keep their content, and can be found again, until one is needed."""

    def __init__(self, keep: int = 0) -> None:
        """The tree grows to `keep` slots before it takes an idle one."""
        self._keep = keep
        # An edge names its parent by a serial number that is never reused, as slots are.
        self._slot_of: dict[tuple[int, Hashable], int] = {}
        self._edge: list[tuple[int, Hashable]] = []
        self._serial: list[int] = []
        self._serials = count()
        self._users: list[int] = []
        self._idle: OrderedDict[int, None] = OrderedDict()  # longest idle first
        self.computed: set[int] = set()

    @property
    def size(self) -> int:
        return len(self._users)

    @property
    def held(self) -> int:
        return self.size - len(self._idle)

    def cost(self, tokens: Sequence[Hashable]) -> int:
        """How many more slots would be in use with a path for `tokens`."""
        return len(tokens) - sum(self._users[slot] > 0 for slot in self._find(-1, tokens))

    def extend(self, path: Path, tokens: Sequence[Hashable]) -> Path:
        """Continue `path` with `tokens`, sharing every slot that it can."""
        parent = self._serial[path[-1]] if len(path) else -1
        slots = self._find(parent, tokens)
        for slot in slots:
            self._users[slot] += 1
            self._idle.pop(slot, None)
        for token in tokens[len(slots) :]:
            slots.append(self._claim((self._serial[slots[-1]] if slots else parent, token)))
        return np.concatenate([path, np.array(slots, dtype=np.int64)])

    def release(self, path: Path) -> None:
        for slot in path[::-1].tolist():  # leaves go first, so a prefix outlives its branches
            self._users[slot] -= 1
            if not self._users[slot]:
                self._idle[slot] = None

    def _find(self, parent: int, tokens: Sequence[Hashable]) -> list[int]:
        slots = []
        for token in tokens:
            slot = self._slot_of.get((parent, token))
            if slot is None:
                break
            slots.append(slot)
            parent = self._serial[slot]
        return slots

    def _claim(self, edge: tuple[int, Hashable]) -> int:
        if self._idle and self.size >= self._keep:
            slot, _ = self._idle.popitem(last=False)
            del self._slot_of[self._edge[slot]]
            self.computed.discard(slot)
            self._edge[slot], self._serial[slot], self._users[slot] = edge, next(self._serials), 1
        else:
            slot = self.size
            self._edge.append(edge)
            self._serial.append(next(self._serials))
            self._users.append(1)
        self._slot_of[edge] = slot
        return slot

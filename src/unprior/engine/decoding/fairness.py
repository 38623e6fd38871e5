"""Fair shares: how much of the batch each caller's requests hold, and who must make way."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from unprior.engine.decoding.request import Request

# A group makes way only for one that would still hold less than half as much. So two groups never
# push each other out in turn.
MARGIN = 2


class GroupLoads:
    """The running requests by group. A request's load is its share of the rows or of the memory,
    whichever is larger.
    """

    def __init__(
        self,
        running: Sequence[Request],
        groups: Mapping[Request, Hashable],
        most_rows: int,
        budget: int,
    ) -> None:
        self._groups, self._most_rows, self._budget = groups, most_rows, max(budget, 1)
        self._loads: dict[Hashable, float] = defaultdict(float)
        self._movable: dict[Hashable, list[Request]] = defaultdict(list)
        for request in running:
            self.add(request)
        # The oldest request never makes way, so that every request finishes in the end.
        self._movable[groups.get(running[0])].pop(0)

    def add(self, request: Request) -> None:
        group = self._groups.get(request)
        self._loads[group] += self._load(request)
        self._movable[group].append(request)

    def claim(self, request: Request) -> float:
        """The load above which a group must make way for this waiting request."""
        return MARGIN * (self._loads.get(self._groups.get(request), 0) + self._load(request))

    def any_above(self, claim: float) -> bool:
        return max(self._loads.values()) > claim

    def pop_above(self, claim: float) -> Request | None:
        """Take out the newest request of the most loaded group, if its load is above `claim`."""
        groups = [
            group for group, each in self._movable.items() if each and self._loads[group] > claim
        ]
        if not groups:
            return None
        group = max(reversed(groups), key=self._loads.__getitem__)
        request = self._movable[group].pop()
        self._loads[group] -= self._load(request)
        return request

    def _load(self, request: Request) -> float:
        tokens = sum(len(each.source) + len(each.tokens) for each in request.contexts)
        return max(len(request.contexts) / self._most_rows, tokens / self._budget)

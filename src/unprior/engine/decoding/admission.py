"""Admission: which requests run and which wait, within the rows and the memory of one batch."""

from collections import deque
from collections.abc import Hashable

from unprior.engine.decoding.fairness import GroupLoads
from unprior.engine.decoding.request import Request
from unprior.engine.runners.base import Runner

# A request joins if every row then has room for this many tokens. Reserving all of `max_tokens`
# would leave the batch nearly empty, since most samples end long before.
HEADROOM = 128


class Batch:
    """The running requests, whose contexts are open on `runner`, and those that wait to join."""

    def __init__(self, runner: Runner, most_rows: int, token_budget: int) -> None:
        self.runner, self.most_rows, self._usual_budget = runner, most_rows, token_budget
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []
        self.steered = 0
        """How many running requests are steered. With none, a step looks for none."""
        self._rows = 0  # the running requests' contexts
        self._groups: dict[Request, Hashable] = {}
        self._changed = False  # whether a request has come or gone since shares were last settled

    def add(self, request: Request, group: Hashable) -> None:
        self.waiting.append(request)
        self._changed = True
        if group is not None:
            self._groups[request] = group

    def remove(self, request: Request) -> None:
        if request in self.running:
            self._close(request)
        elif request in self.waiting:
            self.waiting.remove(request)
        self._groups.pop(request, None)

    def fill(self) -> None:
        """Before a step: send back what has outgrown the budget, and let in what fits."""
        self._make_room()
        self._admit()
        if self._changed and self._groups and self.waiting:
            self._admit_small_groups()

    def halve(self) -> None:
        """Keep to half of the present rows. The newest requests go back to wait."""
        self.most_rows = max(1, self._rows // 2)
        while len(self.running) > 1 and self._rows > self.most_rows:
            self._defer(self.running[-1])

    def move_to(self, runner: Runner) -> None:
        self.runner = runner
        for request in self.running:
            open_contexts(runner, request)

    def _make_room(self) -> None:
        """Past the budget, the newest requests of the largest group go back to wait."""
        while len(self.running) > 1 and self.runner.held + self._rows > self._budget:
            self._defer((self._groups and self._loads().pop_above(0)) or self.running[-1])

    def _admit(self) -> None:
        if not self.waiting or self._rows >= self.most_rows:
            return
        growth = sum(map(_growth, self.running))
        held = (self.runner.held + growth) / max(self._budget, 1)
        used = max(self._rows / self.most_rows, held)
        if self.running and not self.runner.welcomes(spare_share=1 - used):
            return
        while self.waiting and (not self.running or self._fits(self.waiting[0], growth)):
            self._start(request := self.waiting.popleft())
            growth += _growth(request)

    def _admit_small_groups(self) -> None:
        """Let requests jump the queue, and take rows from groups that hold far more than theirs."""
        loads, growth = self._loads(), sum(map(_growth, self.running))
        settled = set()
        for request in list(self.waiting):
            if (group := self._groups.get(request)) in settled:
                continue
            if entitled := loads.any_above(claim := loads.claim(request)):
                while not self._fits(request, growth) and (large := loads.pop_above(claim)):
                    self._defer(large)
                    growth -= _growth(large)
            if entitled and self._fits(request, growth):
                self.waiting.remove(request)
                self._start(request)
                loads.add(request)
                growth += _growth(request)
            else:
                settled.add(group)
        self._changed = False

    def _loads(self) -> GroupLoads:
        return GroupLoads(self.running, self._groups, self.most_rows, self._budget)

    def _fits(self, request: Request, growth: int) -> bool:
        """`growth` is the room that the running requests have been promised."""
        together = min(request.starts_with * len(request.contexts), self.most_rows)
        if self._rows + max(together, len(request.contexts)) > self.most_rows:
            return False
        cost = sum(map(self.runner.cost, request.contexts))
        return self.runner.held + growth + _growth(request) + cost <= self._budget

    @property
    def _budget(self) -> int:
        """A prompt that fills the budget alone still leaves room for the samples that share it.

        Among groups, a sample that outgrows the budget still leaves room for a small one.
        """
        usual = self._usual_budget
        if not self.running:
            return usual
        oldest = self.running[0]
        grown = sum(len(each.tokens) for each in oldest.contexts) if self._groups else 0
        return max(usual, oldest.prompt_tokens + usual // 2, grown + usual // 4)

    def _start(self, request: Request) -> None:
        self.running.append(request)
        self._rows += len(request.contexts)
        self.steered += request.steered
        open_contexts(self.runner, request)
        if not request.started:
            request.cached_tokens = self.runner.cached(request.contexts[0])

    def _defer(self, request: Request) -> None:
        """Send a running request back to wait. It loses only its cached states."""
        self.waiting.appendleft(request)
        self._close(request)

    def _close(self, request: Request) -> None:
        self.running.remove(request)
        self._rows -= len(request.contexts)
        self.steered -= request.steered
        self._changed = True
        for context in request.contexts:
            self.runner.close(context)


def open_contexts(runner: Runner, request: Request) -> None:
    for context in request.contexts:
        runner.open(context)


def _growth(request: Request) -> int:
    return len(request.contexts) * min(request.remaining, HEADROOM)

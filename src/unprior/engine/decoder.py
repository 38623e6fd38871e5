"""Continuous batching: at each step, finished requests leave and waiting ones join."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor

from unprior.engine.limits import limits_for
from unprior.engine.model import Model, checked_model
from unprior.engine.request import Completion, Request
from unprior.engine.runner import inference, read_all
from unprior.sampling.chain import sample

# A request joins if every row then has room for this many tokens. Reserving all of `max_tokens`
# would leave the batch nearly empty, since most samples end long before.
HEADROOM = 128


class Decoder:
    """Requests may be added or cancelled between any two steps. For one thread at a time."""

    def __init__(self, model: Model) -> None:
        self.model = checked_model(model)
        self._runner = model.backend().new_runner()
        self._usual_budget = model.token_budget()
        self._most_rows = limits_for(model.device).rows
        self._waiting: deque[Request] = deque()
        self._running: list[Request] = []

    def add(self, request: Request) -> None:
        self._waiting.append(request)

    def cancel(self, request: Request) -> None:
        if request in self._running:
            self._remove(request)
        elif request in self._waiting:
            self._waiting.remove(request)

    def run(self, requests: Iterable[Request]) -> Iterator[tuple[int, str, Completion | None]]:
        """Step until all are done, taking requests no sooner than they can be used.

        Yields a request's number, its new text and, the last time, its completion.
        """
        unread = enumerate(requests)
        numbers: dict[Request, int] = {}
        try:
            while True:
                for number, request in islice(unread, max(0, self._most_rows - len(self._waiting))):
                    numbers[request] = number
                    self.add(request)
                if not numbers:
                    return
                for request, text in self.step():
                    if request.completion:
                        yield numbers.pop(request), text, request.completion
                    elif text:
                        yield numbers[request], text, None
        finally:
            for request in numbers:
                self.cancel(request)

    @inference()
    def step(self) -> list[tuple[Request, str]]:
        """Give each running request a token. Returns them, each with its new text."""
        self._make_room()
        self._admit()
        running = list(self._running)
        if not running:
            return []
        samplers = [request.sampler for request in running]
        tokens = sample(self._logits(), samplers, self.model.protection)
        news = [(each, each.advance(token)) for each, token in zip(running, tokens, strict=True)]
        for request in running:
            if request.completion:
                self._remove(request)
        return news

    def _logits(self) -> Tensor:
        running = self._running
        logits = read_all(self._runner, [c for request in running for c in request.contexts])
        if any(request.mix for request in running):
            parts = logits.split([len(request.contexts) for request in running])
            pairs = zip(running, parts, strict=True)
            logits = torch.stack([each.mix(part) if each.mix else part[0] for each, part in pairs])
        if too_short := [[row] for row, request in enumerate(running) if not request.may_stop]:
            logits[too_short, list(self.model.eos_ids)] = -torch.inf
        return logits

    def _admit(self) -> None:
        rows, growth = self._rows(), sum(map(_growth, self._running))
        used = max(rows / self._most_rows, (self._runner.held + growth) / max(self._budget, 1))
        if self._running and not self._runner.welcomes(spare_share=1 - used):
            return
        while self._waiting:
            request = self._waiting[0]
            rows, growth = rows + len(request.contexts), growth + _growth(request)
            if self._running and (
                rows > self._most_rows
                or self._runner.held + growth + sum(map(self._runner.cost, request.contexts))
                > self._budget
            ):
                return
            self._running.append(self._waiting.popleft())
            for context in request.contexts:
                self._runner.open(context)

    def _make_room(self) -> None:
        """Past the budget, the newest requests go back to wait. They lose only cached states."""
        while len(self._running) > 1 and self._runner.held + self._rows() > self._budget:
            self._waiting.appendleft(self._running[-1])
            self._remove(self._running[-1])

    @property
    def _budget(self) -> int:
        """A prompt that fills the budget alone still leaves room for the samples that share it."""
        oldest = self._running[0].prompt_tokens if self._running else 0
        return max(self._usual_budget, oldest + self._usual_budget // 2)

    def _rows(self) -> int:
        return sum(len(request.contexts) for request in self._running)

    def _remove(self, request: Request) -> None:
        self._running.remove(request)
        for context in request.contexts:
            self._runner.close(context)


def _growth(request: Request) -> int:
    return len(request.contexts) * min(request.remaining, HEADROOM)

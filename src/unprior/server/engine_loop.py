"""The one thread that runs the model."""

import asyncio
from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Event
from typing import NamedTuple

from unprior.engine import Model, Request, Scheduler
from unprior.server.errors import ApiError, as_api_error

LONGEST_SEND = 0.01  # seconds


class Delta(NamedTuple):
    """A sample as it stood after one step."""

    choice: int
    text: str
    logprobs: int
    """How many log-probabilities it had by then."""
    finish_reason: str | None


class RequestGroup:
    """News piles up here, so the decoder never waits for a reader. For the event loop only."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.streamed = False
        self._deltas: list[Delta] = []
        self._finished = 0
        self._error: ApiError | None = None
        self._changed = asyncio.Event()

    @property
    def done(self) -> bool:
        return self._finished == len(self.requests) and not self._deltas

    def tell(self, news: Delta | ApiError) -> None:
        if isinstance(news, ApiError):
            self._error = news
        else:
            self._deltas.append(news)
            self._finished += news.finish_reason is not None
        self._changed.set()

    async def news(self) -> list[Delta] | ApiError:
        await self._changed.wait()
        self._changed.clear()
        deltas, self._deltas = self._deltas, []
        return self._error or deltas


News = list[tuple[RequestGroup, Delta | ApiError]]


class EngineLoop:
    """`add`, `cancel` and `stop` may be called from any thread. Jobs are told on `loop`."""

    def __init__(self, model: Model, loop: AbstractEventLoop) -> None:
        self._model, self._loop = model, loop
        self._scheduler = Scheduler(model, keep_prefixes=True)
        self._inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._owners: dict[Request, tuple[RequestGroup, int]] = {}

    @property
    def samples(self) -> int:
        return len(self._owners)

    def add(self, group: RequestGroup) -> None:
        self._inbox.put(partial(self._add, group))

    def cancel(self, group: RequestGroup) -> None:
        self._inbox.put(partial(self._cancel, group))

    def stop(self) -> None:
        self._inbox.put(None)

    def run(self) -> None:
        while True:
            while not (self._owners and self._inbox.empty()):
                if (command := self._inbox.get()) is None:
                    return
                command()
            if news := self._news():
                self._hand_over(news)

    def _hand_over(self, news: News) -> None:
        """One wake-up for the whole batch. On a CPU, sending during a step would stall it."""
        sent = Event()
        self._loop.call_soon_threadsafe(_tell, news, self._loop, sent)
        if self._model.device.type == "cpu":
            sent.wait(LONGEST_SEND)

    def _add(self, group: RequestGroup) -> None:
        for choice, request in enumerate(group.requests):
            self._owners[request] = group, choice
            self._scheduler.add(request)

    def _cancel(self, group: RequestGroup) -> None:
        for request in group.requests:
            if self._owners.pop(request, None):
                self._scheduler.cancel(request)

    def _news(self) -> News:
        news: News = []
        for request, text in self._step():
            group, choice = self._owners.pop(request) if request.finished else self._owners[request]
            if request.error:
                news.append((group, as_api_error(request.error)))
            elif request.completion or (text and group.streamed):
                reason = request.completion.finish_reason if request.completion else None
                news.append((group, Delta(choice, text, len(request.logprobs), reason)))
        return news

    def _step(self) -> list[tuple[Request, str]]:
        try:
            return self._scheduler.step()
        except Exception:  # nothing says whose fault it was, so each tries alone
            self._scheduler = Scheduler(self._model, keep_prefixes=True)
        stepped = [result for request in self._owners for result in self._step_alone(request)]
        for request in self._owners:
            if not request.finished:
                self._scheduler.add(request)
        return stepped

    def _step_alone(self, request: Request) -> list[tuple[Request, str]]:
        try:
            if not request.finished:
                scheduler = Scheduler(self._model)
                scheduler.add(request)
                return scheduler.step()
        except Exception as error:
            request.error = error
        return [(request, "")]


def _tell(news: News, loop: AbstractEventLoop, sent: Event) -> None:
    for group, each in news:
        group.tell(each)
    loop.call_soon(sent.set)  # after the answers that those calls woke

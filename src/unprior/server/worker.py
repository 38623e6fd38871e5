"""The one thread that runs the model."""

from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Event

from unprior.engine import Model, Request, Scheduler
from unprior.server.job import Job, Piece
from unprior.server.refusal import Refusal, refusal_for

News = list[tuple[Job, Piece | Refusal]]
LONGEST_SEND = 0.01  # seconds


class Worker:
    """`add`, `cancel` and `stop` may be called from any thread. Jobs are told on `loop`."""

    def __init__(self, model: Model, loop: AbstractEventLoop) -> None:
        self._model, self._loop = model, loop
        self._scheduler = Scheduler(model, keep_prefixes=True)
        self._inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._owners: dict[Request, tuple[Job, int]] = {}

    @property
    def samples(self) -> int:
        return len(self._owners)

    def add(self, job: Job) -> None:
        self._inbox.put(partial(self._add, job))

    def cancel(self, job: Job) -> None:
        self._inbox.put(partial(self._cancel, job))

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

    def _add(self, job: Job) -> None:
        for choice, request in enumerate(job.requests):
            self._owners[request] = job, choice
            self._scheduler.add(request)

    def _cancel(self, job: Job) -> None:
        for request in job.requests:
            if self._owners.pop(request, None):
                self._scheduler.cancel(request)

    def _news(self) -> News:
        news: News = []
        for request, text in self._step():
            job, choice = self._owners.pop(request) if request.finished else self._owners[request]
            if request.error:
                news.append((job, refusal_for(request.error)))
            elif request.completion or (text and job.streamed):
                reason = request.completion.finish_reason if request.completion else None
                news.append((job, Piece(choice, text, len(request.logprobs), reason)))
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
    for job, each in news:
        job.tell(each)
    loop.call_soon(sent.set)  # after the answers that those calls woke

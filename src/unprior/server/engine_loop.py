"""The engine loop: the one thread that steps the scheduler and passes its output on."""

import asyncio
from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Event
from typing import NamedTuple

from unprior.engine import Model, Request, Scheduler, TokenLogprob
from unprior.server.errors import ApiError, as_api_error

LONGEST_SEND = 0.01  # seconds


class Delta(NamedTuple):
    """What one step added to a sample."""

    choice: int
    text: str
    logprobs: int
    """How many log-probabilities it had by then."""
    finish_reason: str | None
    reasoning: str = ""


class RequestGroup:
    """The samples of one HTTP request, and a queue of their output.

    Output waits here, so that the engine never waits for a reader. Call its methods only on the
    event loop.
    """

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.streamed = False
        self.prompt_logprobs: dict[Request, list[TokenLogprob]] = {}
        """For each request whose prompt is scored, the list that the scheduler fills."""
        self._deltas: list[Delta] = []
        self._finished = 0
        self._error: ApiError | None = None
        self._changed = asyncio.Event()

    @property
    def done(self) -> bool:
        return self._finished == len(self.requests) and not self._deltas

    def put(self, output: Delta | ApiError) -> None:
        if isinstance(output, ApiError):
            self._error = output
        else:
            self._deltas.append(output)
            self._finished += output.finish_reason is not None
        self._changed.set()

    async def get(self) -> list[Delta] | ApiError:
        await self._changed.wait()
        self._changed.clear()
        deltas, self._deltas = self._deltas, []
        return self._error or deltas


Outputs = list[tuple[RequestGroup, Delta | ApiError]]


class EngineLoop:
    """Steps the scheduler while there is work, and puts the output in its group on `loop`.

    `add`, `cancel`, `call` and `stop` may be called from any thread.
    """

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

    def call(self, work: Callable[[], None]) -> None:
        """Do other work with the model, between two steps."""
        self._inbox.put(work)

    def stop(self) -> None:
        self._inbox.put(None)

    def run(self) -> None:
        while True:
            while not (self._owners and self._inbox.empty()):
                if (command := self._inbox.get()) is None:
                    return
                command()
            if outputs := self._outputs():
                self.hand_over(outputs)

    def hand_over(self, outputs: Outputs) -> None:
        """Wake the event loop once for the batch. On a CPU, wait: sending would stall a step."""
        sent = Event()
        self._loop.call_soon_threadsafe(_deliver, outputs, self._loop, sent)
        if self._model.device.type == "cpu":
            sent.wait(LONGEST_SEND)

    def _add(self, group: RequestGroup) -> None:
        for choice, request in enumerate(group.requests):
            self._owners[request] = group, choice
            self._schedule(self._scheduler, request)

    def _schedule(self, scheduler: Scheduler, request: Request) -> None:
        group, _ = self._owners[request]
        scheduler.add(request, group, group.prompt_logprobs.get(request))

    def _cancel(self, group: RequestGroup) -> None:
        for request in group.requests:
            if self._owners.pop(request, None):
                self._scheduler.cancel(request)

    def _outputs(self) -> Outputs:
        outputs: Outputs = []
        for request, text in self._step():
            group, choice = self._owners.pop(request) if request.finished else self._owners[request]
            if request.error:
                outputs.append((group, as_api_error(request.error)))
                continue
            if group.streamed and (reasoning := request.take_reasoning()):
                outputs.append((group, Delta(choice, "", len(request.logprobs), None, reasoning)))
            if request.completion or (text and group.streamed):
                reason = request.completion.finish_reason if request.completion else None
                outputs.append((group, Delta(choice, text, len(request.logprobs), reason)))
        return outputs

    def _step(self) -> list[tuple[Request, str]]:
        try:
            return self._scheduler.step()
        except Exception:  # nothing says whose fault it was, so each tries alone
            self._scheduler = Scheduler(self._model, keep_prefixes=True)
        stepped = [result for request in self._owners for result in self._step_alone(request)]
        for request in self._owners:
            if not request.finished:
                self._schedule(self._scheduler, request)
        return stepped

    def _step_alone(self, request: Request) -> list[tuple[Request, str]]:
        try:
            if not request.finished:
                scheduler = Scheduler(self._model)
                self._schedule(scheduler, request)
                while not (stepped := scheduler.step()):  # scoring a prompt may take several
                    pass
                return stepped
        except Exception as error:
            request.error = error
        return [(request, "")]


def _deliver(outputs: Outputs, loop: AbstractEventLoop, sent: Event) -> None:
    for group, each in outputs:
        group.put(each)
    loop.call_soon(sent.set)  # after the answers that those calls woke

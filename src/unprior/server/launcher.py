"""Starts and stops the server's threads."""

import asyncio
import socket
from threading import Thread

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from unprior.distill.student import Student
from unprior.engine import Model
from unprior.sampling.settings import Sampling
from unprior.server import responses
from unprior.server.app import Routes
from unprior.server.engine_loop import EngineLoop
from unprior.server.settings import ServerOptions
from unprior.server.student_chat import StudentChat

GRACE = 2  # seconds for callers to take their last bytes


class IdleTimeoutProtocol(H11Protocol):
    """Drops a connection that sends no whole request head, or does not take its last bytes.

    uvicorn times only the silence after a response, and any byte ends that timer.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_timer = self.loop.call_later(responses.TIMEOUT, self._drop_if_idle)

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def _restart_timer(self) -> None:
        self._idle_timer.cancel()
        self._idle_timer = self.loop.call_later(responses.TIMEOUT, self._drop_if_idle)

    def _drop_if_idle(self) -> None:
        if self.cycle and not self.cycle.response_complete and not self.transport.is_closing():
            self._restart_timer()
        else:
            self.transport.abort()


class Server:
    """The engine loop, and an HTTP server on a thread beside it."""

    def __init__(
        self, served: Model | Student, defaults: Sampling, options: ServerOptions, key: str | None
    ) -> None:
        model = served.model if isinstance(served, Student) else served
        defaults.check_ids(model.vocab_size)
        model.protection.mask((), model.vocab_size, model.device)  # slow the first time
        self._loop = asyncio.new_event_loop()
        self._engine = EngineLoop(model, self._loop)
        student = StudentChat(served, self._engine) if isinstance(served, Student) else None
        self._api = Routes(model, self._engine, defaults, options, student)
        config = uvicorn.Config(
            self._api.app(key),
            http=IdleTimeoutProtocol,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            access_log=False,
            log_config=None,
            timeout_graceful_shutdown=GRACE,
        )
        self._http = uvicorn.Server(config)

    def run(self, listener: socket.socket) -> None:
        """Serve until `stop` or an interrupt.

        The model stays on the caller's thread, where Ctrl-C reaches it in mid-step, and where
        PyTorch already has its pool of threads.
        """
        thread = Thread(target=self._serve, args=[listener], name="http", daemon=True)
        thread.start()
        try:
            self._engine.run()
        finally:
            self._loop.call_soon_threadsafe(self._api.refuse_all)
            self._http.should_exit = True
            thread.join()
            self._api.close()
            self._loop.close()

    def stop(self) -> None:
        self._engine.stop()

    def _serve(self, listener: socket.socket) -> None:
        try:
            self._loop.run_until_complete(self._http.serve([listener]))
        finally:
            self.stop()

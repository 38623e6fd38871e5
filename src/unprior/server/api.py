"""The routes, and the queue behind them."""

import time
from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from unprior.engine import Model
from unprior.sampling.settings import Sampling
from unprior.server.guard import HEALTH, Guard
from unprior.server.intake import Intake
from unprior.server.job import Job
from unprior.server.refusal import Refusal, refusal_for
from unprior.server.replies import ChatReply, Json, TextReply
from unprior.server.responses import Answer, json_response, read_body, refused
from unprior.server.settings import ServerOptions
from unprior.server.spelling import Spelling
from unprior.server.worker import Worker

LARGE_BODY = 2**16  # these have a thread of their own, so that small ones never wait behind them
STOPPING = "the server is stopping"


class Api:
    """For the event loop's thread only."""

    def __init__(
        self, model: Model, worker: Worker, defaults: Sampling, options: ServerOptions
    ) -> None:
        self._worker, self._options = worker, options
        folder = Path(model.name).resolve()  # callers need not learn where it is kept
        self._name = folder.name if model.name and folder.is_dir() else model.name or "unprior"
        self._card: Json = {
            "id": self._name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "unprior",
            "max_model_len": model.context_length,
        }
        self._spelling = Spelling(model)
        self._small, self._large = (Intake(model, defaults, options) for _ in range(2))
        self._jobs: set[Job] = set()
        self._stopping = False

    def app(self, key: str | None) -> FastAPI:
        app = FastAPI(
            openapi_url=None,
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            exception_handlers={HTTPException: _no_route},
        )
        app.get(HEALTH)(self._health)
        app.get("/v1/models")(self._models)
        app.get("/v1/models/{name:path}")(self._model)
        app.post("/v1/chat/completions")(self._chat)
        app.post("/v1/completions")(self._complete)
        origins = self._options.allow_origin
        app.add_middleware(Guard, origins, key)
        if origins:  # outermost, since a browser's preflight carries no key
            app.add_middleware(
                CORSMiddleware,
                allow_origins=origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
            )
        return app

    def turn_away(self) -> None:
        self._stopping = True
        for job in self._jobs:
            job.tell(Refusal(STOPPING, status=503))

    def close(self) -> None:
        self._small.close()
        self._large.close()

    async def _health(self) -> Response:
        load = {"requests": len(self._jobs), "samples": self._worker.samples}
        return json_response({"status": "ok"} | load)

    async def _models(self) -> Response:
        return json_response({"object": "list", "data": [self._card]})

    async def _model(self, name: str) -> Response:
        if name == self._name:
            return json_response(self._card)
        message = f"this server has only the model {self._name}"
        return refused(Refusal(message, "model", status=404, code="model_not_found"))

    async def _chat(self, request: Request) -> Response:
        return await self._answer(request, chat=True)

    async def _complete(self, request: Request) -> Response:
        return await self._answer(request, chat=False)

    async def _answer(self, request: Request, chat: bool) -> Response:
        job = Job()
        try:
            body = await read_body(request, self._options.max_body)
            self._admit(job)
            intake = self._large if len(body) > LARGE_BODY else self._small
            order, job.requests = await intake.read(body, chat)
        except Exception as error:
            self._jobs.discard(job)
            return refused(refusal_for(error))
        job.streamed = order.extras.stream
        self._worker.add(job)
        reply = (ChatReply if chat else TextReply)(self._name, self._spelling, order, job.requests)
        return Answer(job, reply, partial(self._release, job))

    def _admit(self, job: Job) -> None:
        if self._stopping:
            raise Refusal(STOPPING, status=503)
        if len(self._jobs) >= self._options.max_queue:
            raise Refusal(
                f"the queue is full, at {len(self._jobs)} requests (the server's --max-queue): "
                "try again soon",
                status=429,
                code="queue_full",
            )
        self._jobs.add(job)

    def _release(self, job: Job) -> None:
        self._jobs.discard(job)
        self._worker.cancel(job)


async def _no_route(request: Request, error: HTTPException) -> Response:
    routes = f"POST /v1/chat/completions, POST /v1/completions, GET /v1/models or GET {HEALTH}"
    return refused(Refusal(f"{error.detail.lower()}: use {routes}", status=error.status_code))

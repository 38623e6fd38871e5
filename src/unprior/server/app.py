"""The FastAPI application and its routes."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from unprior.engine import Model
from unprior.sampling.settings import Sampling
from unprior.server.auth import HEALTH, AuthMiddleware
from unprior.server.engine_loop import EngineLoop, RequestGroup
from unprior.server.errors import ApiError, JsonObject, as_api_error
from unprior.server.preprocess import Parsed, Preprocessor
from unprior.server.responses import GenerationResponse, json_response, read_body
from unprior.server.serialize import ChatSerializer, TextSerializer, TokenTexts
from unprior.server.settings import ServerOptions
from unprior.server.student_chat import StudentChat

LARGE_BODY = 2**16  # these have a thread of their own, so that small ones never wait behind them
STOPPING = "the server is stopping"


class Routes:
    """The route handlers, and the requests that are open. For the event loop's thread only."""

    def __init__(
        self,
        model: Model,
        engine: EngineLoop,
        defaults: Sampling,
        options: ServerOptions,
        student: StudentChat | None,
    ) -> None:
        self._engine, self._options, self._student = engine, options, student
        folder = Path(model.name).resolve()  # callers need not learn where it is kept
        self._name = folder.name if model.name and folder.is_dir() else model.name or "unprior"
        self._card: JsonObject = {
            "id": self._name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "unprior",
            "max_model_len": model.context_length,
        }
        self._token_texts = TokenTexts(model)
        self._small, self._large = (Preprocessor(model, defaults, options) for _ in range(2))
        self._groups: set[RequestGroup] = set()
        self._stopping = False

    def app(self, key: str | None) -> FastAPI:
        app = FastAPI(
            openapi_url=None,
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            exception_handlers={HTTPException: _no_route, ApiError: _failed},
        )
        app.get(HEALTH)(self._health)
        app.get("/v1/models")(self._models)
        app.get("/v1/models/{name:path}")(self._model)
        app.post("/v1/chat/completions")(self._chat)
        app.post("/v1/completions")(self._complete)
        app.post("/tokenize")(self._tokenize)
        app.post("/detokenize")(self._detokenize)
        origins = self._options.allow_origin
        app.add_middleware(AuthMiddleware, origins, key)
        if origins:  # outermost, since a browser's preflight carries no key
            app.add_middleware(
                CORSMiddleware,
                allow_origins=origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
            )
        return app

    def refuse_all(self) -> None:
        """End the open requests with an error, and take no more."""
        self._stopping = True
        for group in self._groups:
            group.put(ApiError(STOPPING, status=503))

    def close(self) -> None:
        self._small.close()
        self._large.close()

    async def _health(self) -> Response:
        load = {"requests": len(self._groups), "samples": self._engine.samples}
        return json_response({"status": "ok"} | load)

    async def _models(self) -> Response:
        return json_response({"object": "list", "data": [self._card]})

    async def _model(self, name: str) -> Response:
        if name == self._name:
            return json_response(self._card)
        message = f"this server has only the model {self._name}"
        return ApiError(message, "model", status=404, code="model_not_found").response()

    async def _chat(self, request: Request) -> Response:
        if (student := self._student) is None:
            return await self._generate(request, chat=True)
        group = RequestGroup()
        asked = await self._preprocess(request, lambda _, body: student.parse(body), group)
        self._groups.add(group)
        try:
            return await student.respond(asked, group, self._name)
        finally:
            self._groups.discard(group)

    async def _complete(self, request: Request) -> Response:
        return await self._generate(request, chat=False)

    async def _tokenize(self, request: Request) -> Response:
        return json_response(await self._preprocess(request, Preprocessor.tokenize, RequestGroup()))

    async def _detokenize(self, request: Request) -> Response:
        found = await self._preprocess(request, Preprocessor.detokenize, RequestGroup())
        return json_response(found)

    async def _generate(self, request: Request, chat: bool) -> Response:
        group, method = RequestGroup(), Preprocessor.chat if chat else Preprocessor.completion
        asked, group.requests, echoes = await self._preprocess(request, method, group)
        group.streamed = asked.extras.stream
        if asked.scores_prompts:
            group.prompt_logprobs = {each: [] for each in group.requests}
        self._groups.add(group)
        self._engine.add(group)
        kind = ChatSerializer if chat else TextSerializer
        serializer = kind(self._name, self._token_texts, asked, group, echoes)
        return GenerationResponse(group, serializer, partial(self._release, group))

    async def _preprocess(
        self,
        request: Request,
        method: Callable[[Preprocessor, JsonObject], Parsed],
        group: RequestGroup,
    ) -> Parsed:
        """Read the body and give it to `method`. Meanwhile, `group` holds a place in the queue."""
        try:
            body = await read_body(request, self._options.max_body)
            self._admit(group)
            return await (self._large if len(body) > LARGE_BODY else self._small).run(method, body)
        except Exception as error:
            raise as_api_error(error) from None
        finally:
            self._groups.discard(group)

    def _admit(self, group: RequestGroup) -> None:
        if self._stopping:
            raise ApiError(STOPPING, status=503)
        if len(self._groups) >= self._options.max_queue:
            raise ApiError(
                f"the queue is full, at {len(self._groups)} requests (the server's --max-queue): "
                "try again soon",
                status=429,
                code="queue_full",
            )
        self._groups.add(group)

    def _release(self, group: RequestGroup) -> None:
        self._groups.discard(group)
        self._engine.cancel(group)


async def _failed(request: Request, error: ApiError) -> Response:
    return error.response()


async def _no_route(request: Request, error: HTTPException) -> Response:
    routes = (
        "POST /v1/chat/completions, /v1/completions, /tokenize or /detokenize, "
        f"or GET /v1/models or {HEALTH}"
    )
    return ApiError(f"{error.detail.lower()}: use {routes}", status=error.status_code).response()

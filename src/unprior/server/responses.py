"""Reads bodies and writes responses, with limits on their size and on the wait for them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from unprior.server.engine_loop import RequestGroup
from unprior.server.errors import ApiError, JsonObject
from unprior.server.serialize import Serializer, encode, event

TIMEOUT = 60  # seconds for headers or a body to arrive, or for a reader to take more of a stream
STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
GONE = "the client has disconnected"


def json_response(content: JsonObject) -> Response:
    return Response(encode(content), media_type="application/json")


async def read_body(request: Request, most: int) -> bytes:
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise ApiError("send the header Content-Type: application/json", status=415)
    _check_length(int(request.headers.get("content-length", 0)), most)
    body = bytearray()
    try:
        async with asyncio.timeout(TIMEOUT):
            async for chunk in request.stream():
                body += chunk
                _check_length(len(body), most)
    except TimeoutError:
        raise ApiError(f"the body did not arrive within {TIMEOUT} s", status=408) from None
    except ClientDisconnect:
        raise ApiError(GONE) from None
    return bytes(body)


def _check_length(length: int, most: int) -> None:
    if length > most:
        raise ApiError(
            f"the body should have at most {most:,} bytes (the server's --max-body)", status=413
        )


class GenerationResponse(Response):
    """Sends a group's output until it ends or its caller leaves, and then calls `release`."""

    def __init__(
        self, group: RequestGroup, serializer: Serializer, release: Callable[[], None]
    ) -> None:
        super().__init__()
        self._group, self._serializer, self._release = group, serializer, release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._watch(receive))
        try:
            if self._group.streamed:
                with suppress(TimeoutError):  # an unfinished response closes the connection
                    await self._stream(send)
            else:
                response = await self._whole()
                await response(scope, receive, send)
        finally:
            watcher.cancel()
            self._release()

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._group.put(ApiError(GONE))

    async def _whole(self) -> Response:
        while not self._group.done:
            if isinstance(output := await self._group.get(), ApiError):
                return output.response()
        return json_response(self._serializer.whole())

    async def _stream(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        await _write(send, self._serializer.opening())
        while not self._group.done:
            if isinstance(output := await self._group.get(), ApiError):
                return await _write(send, event(output.body()), more=False)
            await _write(send, self._serializer.events(output))
        await _write(send, self._serializer.closing(), more=False)


async def _write(send: Send, text: str, more: bool = True) -> None:
    async with asyncio.timeout(TIMEOUT):
        await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

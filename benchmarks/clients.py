"""Streaming clients that cost next to nothing: while they are timed, they only keep bytes."""

import asyncio
import json
import re
import time
from dataclasses import dataclass

HOST = "127.0.0.1"
TEXT = re.compile(rb'"text": ?"[^"]')
COUNT = re.compile(rb'"completion_tokens": ?(\d+)')


@dataclass(frozen=True)
class Answers:
    seconds: float
    tokens: int
    """As the server's usage counts them."""
    waits: list[float]
    """For each request that gave text, the seconds until the first of it."""


def run_clients(port: int, bodies: list[dict], clients: int, route: str = "completions") -> Answers:
    """Each client takes the next body as soon as its last is answered."""
    unsent, answers = iter(bodies), []

    async def client():
        for body in unsent:
            answers.append(await _stream(port, route, body))

    async def crowd():
        await asyncio.gather(*(client() for _ in range(clients)))

    start = time.perf_counter()
    asyncio.run(crowd())
    seconds = time.perf_counter() - start
    tokens = sum(_tokens(received) for received, _ in answers)
    return Answers(seconds, tokens, [wait for _, wait in answers if wait is not None])


async def _stream(port: int, route: str, body: dict) -> tuple[bytes, float | None]:
    content = json.dumps(body | {"stream": True, "stream_options": {"include_usage": True}})
    start, wait, received = time.perf_counter(), None, bytearray()
    reader, writer = await asyncio.open_connection(HOST, port)
    writer.write(
        f"POST /v1/{route} HTTP/1.1\r\nHost: {HOST}:{port}\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        f"{content}".encode()
    )
    while not received.endswith(b"\r\n0\r\n\r\n") and (data := await reader.read(2**16)):
        received += data
        if wait is None and TEXT.search(received):
            wait = time.perf_counter() - start
    writer.close()
    return bytes(received), wait


def _tokens(received: bytes) -> int:
    if not (counts := COUNT.findall(received)):
        raise RuntimeError(f"the answer has no usage: {received[-500:]!r}")
    return int(counts[-1])

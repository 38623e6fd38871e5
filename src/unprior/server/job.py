"""One caller's samples, and the news of them that it has yet to be sent."""

import asyncio
from typing import NamedTuple

from unprior.engine import Request
from unprior.server.refusal import Refusal


class Piece(NamedTuple):
    """A sample as it stood after one step."""

    choice: int
    text: str
    logprobs: int
    """How many log-probabilities it had by then."""
    finish_reason: str | None


class Job:
    """News piles up here, so the decoder never waits for a reader. For the event loop only."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.streamed = False
        self._pieces: list[Piece] = []
        self._finished = 0
        self._refusal: Refusal | None = None
        self._changed = asyncio.Event()

    @property
    def done(self) -> bool:
        return self._finished == len(self.requests) and not self._pieces

    def tell(self, news: Piece | Refusal) -> None:
        if isinstance(news, Refusal):
            self._refusal = news
        else:
            self._pieces.append(news)
            self._finished += news.finish_reason is not None
        self._changed.set()

    async def news(self) -> list[Piece] | Refusal:
        await self._changed.wait()
        self._changed.clear()
        pieces, self._pieces = self._pieces, []
        return self._refusal or pieces

"""The actor through which the driver and its workers exchange jobs and rows."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple


class Job(NamedTuple):
    call: int
    """Which of the driver's calls it belongs to."""
    start: int
    """The place of its first task in that call."""
    work: bytes
    tasks: bytes


class Reply(NamedTuple):
    call: int
    start: int
    rows: bytes = b""
    error: Exception | None = None


class Desk:
    def __init__(self) -> None:
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()
        self._replies: asyncio.Queue[Reply] = asyncio.Queue()
        self._attempts: Counter[Hashable] = Counter()
        self._workers: list[Any] = []

    async def enlist(self, worker: Any) -> None:
        self._workers.append(worker)

    async def workers(self) -> list[Any]:
        return self._workers

    async def submit(self, job: Job) -> None:
        self._jobs.put_nowait(job)

    async def next_job(self) -> Job:
        return await self._jobs.get()

    async def reply(self, reply: Reply) -> None:
        self._replies.put_nowait(reply)

    async def replies(self, seconds: float) -> list[Reply]:
        """All that have come. Waits this long for the first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                first = await self._replies.get()
            return [first, *(self._replies.get_nowait() for _ in range(self._replies.qsize()))]
        return []

    async def attempt(self, what: Hashable) -> int:
        """How often this has been begun and not ended, this time included."""
        self._attempts[what] += 1
        return self._attempts[what]

    async def ended(self, what: Hashable) -> None:
        del self._attempts[what]

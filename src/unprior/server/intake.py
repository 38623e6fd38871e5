"""Reads and tokenizes requests, away from the threads that answer and decode."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy

from unprior.engine.generation import requests_for
from unprior.engine.model import Model
from unprior.engine.request import Request
from unprior.sampling.settings import Sampling
from unprior.server.order import Order, read_order
from unprior.server.settings import ServerOptions
from unprior.stroop.remedy import glossary_guide


class Intake:
    """One thread, which encodes with a tokenizer of its own: encoding changes its settings."""

    def __init__(self, model: Model, defaults: Sampling, limits: ServerOptions) -> None:
        self._model = copy(model)
        self._model.encoder = deepcopy(model.encoder)
        self._defaults, self._limits = defaults, limits
        self._thread = ThreadPoolExecutor(1, "intake")

    async def read(self, body: bytes, chat: bool) -> tuple[Order, list[Request]]:
        return await asyncio.wrap_future(self._thread.submit(self._read, body, chat))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _read(self, body: bytes, chat: bool) -> tuple[Order, list[Request]]:
        model = self._model
        order = read_order(body, chat, self._defaults, self._limits, model.eos_ids)
        strength, streamed = order.extras.glossary_strength, order.extras.stream
        guide = glossary_guide(model, order.glossary, strength=strength) if order.glossary else None
        return order, [
            request
            for prompt in order.prompts
            for request in requests_for(
                model, prompt, order.sampling, order.options, guide=guide, streamed=streamed
            )
        ]

"""Reads and tokenizes requests, away from the threads that answer and decode."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from itertools import islice

from unprior.engine import Model, Request, requests_for
from unprior.sampling.settings import Sampling
from unprior.server.errors import blaming
from unprior.server.protocol import ApiRequest, parse_request
from unprior.server.settings import ServerOptions
from unprior.stroop.remedy import glossary_guide


class Preprocessor:
    """One thread, which encodes with a tokenizer of its own: encoding changes its settings."""

    def __init__(self, model: Model, defaults: Sampling, limits: ServerOptions) -> None:
        self._model = copy(model)
        self._model.prompt_tokenizer = deepcopy(model.prompt_tokenizer)
        self._defaults, self._limits = defaults, limits
        self._thread = ThreadPoolExecutor(1, "preprocessor")

    async def read(self, body: bytes, chat: bool) -> tuple[ApiRequest, list[Request]]:
        return await asyncio.wrap_future(self._thread.submit(self._read, body, chat))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _read(self, body: bytes, chat: bool) -> tuple[ApiRequest, list[Request]]:
        model = self._model
        asked = parse_request(body, chat, self._defaults, self._limits, model.eos_ids)
        with blaming("logit_bias"):
            asked.sampling.check_ids(model.vocab_size)
        with blaming("messages" if chat else "prompt"):
            return asked, self._requests(asked)

    def _requests(self, asked: ApiRequest) -> list[Request]:
        """A prompt that is given twice gets further samples, as in `generate`, and no copies."""
        model, n = self._model, asked.options.n
        strength, streamed = asked.extras.glossary_strength, asked.extras.stream
        guide = glossary_guide(model, asked.glossary, strength=strength) if asked.glossary else None
        keys = [*map(str, asked.prompts)]
        samples = {}
        for key, count in Counter(keys).items():
            prompt = asked.prompts[keys.index(key)]
            options = asked.options.model_copy(update={"n": n * count})
            samples[key] = iter(
                requests_for(model, prompt, asked.sampling, options, guide=guide, streamed=streamed)
            )
        return [request for key in keys for request in islice(samples[key], n)]

"""Parses and tokenizes requests, away from the threads that answer and decode."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from typing import NamedTuple, TypeVar, cast

from unprior.engine import Conversation, Guide, Model, Request, encode_prompt, requests_for
from unprior.sampling.settings import Sampling
from unprior.server.compat import in_callers_names
from unprior.server.errors import ApiError, JsonObject, as_field_error, unsupported
from unprior.server.guidance import NegativePromptGuide
from unprior.server.messages import ApiPrompt, is_token_ids
from unprior.server.protocol import ApiRequest, check_logprobs, parse_json, parse_request
from unprior.server.settings import ServerOptions
from unprior.stroop.remedy import glossary_guide

Parsed = TypeVar("Parsed")


class Prepared(NamedTuple):
    """A request that is ready for the engine."""

    asked: ApiRequest
    requests: list[Request]
    """One for each choice: `n` for the first prompt, then `n` for the next."""
    echoes: list[str]
    """With `echo`, each prompt's text."""


class Preprocessor:
    """A thread with its own copy of the tokenizer, since encoding changes a tokenizer's settings.

    Pass one of its other methods to `run`.
    """

    def __init__(self, model: Model, defaults: Sampling, limits: ServerOptions) -> None:
        self._model = copy(model)
        self._model.prompt_tokenizer = deepcopy(model.prompt_tokenizer)
        self._defaults, self._limits = defaults, limits
        self._thread = ThreadPoolExecutor(1, "preprocess")

    async def run(
        self, method: Callable[["Preprocessor", JsonObject], Parsed], body: bytes
    ) -> Parsed:
        def parse() -> Parsed:
            with in_callers_names(fields := parse_json(body)):
                return method(self, fields)

        return await asyncio.wrap_future(self._thread.submit(parse))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def chat(self, body: JsonObject) -> Prepared:
        return self._prepare(body, chat=True)

    def completion(self, body: JsonObject) -> Prepared:
        return self._prepare(body, chat=False)

    def tokenize(self, body: JsonObject) -> JsonObject:
        """The tokens that a request with this `prompt` or these `messages` would give the model.

        llama-server's `content` gets a BOS only with `add_special`.
        """
        if "content" in body:
            special = body.get("add_special", False)
            body = {"prompt": body["content"], "add_bos_token": special} | body
        chat = "messages" in body
        if not (chat or isinstance(body.get("prompt"), str)):
            raise ApiError("prompt should be a string", "prompt")
        asked = self._parse(body, chat)
        with as_field_error("messages" if chat else "prompt"):
            tokens = self._tokens(asked.prompts[0], asked)
        found = {
            "tokens": tokens,
            "count": len(tokens),
            "max_model_len": self._model.context_length,
        }
        if body.get("return_token_strs"):
            return found | {"token_strs": self._model.tokenizer.convert_ids_to_tokens(tokens)}
        if body.get("with_pieces"):
            pairs = zip(tokens, self._model.protection.vocabulary.spell(tokens), strict=True)
            return found | {"tokens": [{"id": token, "piece": text} for token, text in pairs]}
        return found

    def detokenize(self, body: JsonObject) -> JsonObject:
        """The text of `tokens`, under both vLLM's name for it and llama-server's."""
        tokens, vocab = body.get("tokens"), self._model.vocab_size
        if not (is_token_ids(tokens) and all(0 <= token < vocab for token in tokens)):
            raise ApiError(f"tokens should be a list of ids from 0 to {vocab - 1}", "tokens")
        return dict.fromkeys(["prompt", "content"], self._text(tokens))

    def _parse(self, body: JsonObject, chat: bool) -> ApiRequest:
        return parse_request(body, chat, self._model, self._defaults, self._limits)

    def _prepare(self, body: JsonObject, chat: bool) -> Prepared:
        asked = self._parse(body, chat)
        guide = self._guide(asked)
        with as_field_error("messages" if chat else "prompt"):
            prompts = [self._truncated(prompt, asked) for prompt in asked.prompts]
            requests = self._requests(prompts, asked, guide)
        if asked.scores_prompts:
            tokens = sum(len(request.contexts[0].tokens) for request in requests)
            check_logprobs(tokens * (asked.options.logprobs or 1))
        return Prepared(asked, requests, [*map(self._text, prompts)] if asked.extras.echo else [])

    def _guide(self, asked: ApiRequest) -> Guide | None:
        extras = asked.extras
        if asked.glossary:
            return glossary_guide(self._model, asked.glossary, strength=extras.glossary_strength)
        if extras.guidance_scale == 1:
            return None
        negative, options = None, asked.options.model_copy(update={"chat": False})
        if extras.negative_prompt:
            with as_field_error("negative_prompt"):
                name = "negative_prompt"
                negative = encode_prompt(self._model, extras.negative_prompt, name, options)
        return NegativePromptGuide(negative, extras.guidance_scale)

    def _truncated(self, prompt: ApiPrompt, asked: ApiRequest) -> ApiPrompt:
        """The prompt or, if it is longer than the request allows, its last tokens."""
        limit = asked.longest_prompt
        if limit is None or len(tokens := self._tokens(prompt, asked)) <= limit.tokens:
            return prompt
        if asked.options.chat or asked.glossary or asked.extras.guidance_scale != 1:
            raise unsupported(f"cutting a chat or a guided prompt to {limit.field}", limit.field)
        return tokens[-limit.tokens :]

    def _requests(
        self, prompts: list[ApiPrompt], asked: ApiRequest, guide: Guide | None
    ) -> list[Request]:
        """A prompt that is given twice gets further samples, as in `generate`, and no copies."""
        requests, drawn = [], Counter[str]()
        for prompt in prompts:
            requests += requests_for(
                self._model,
                prompt,
                asked.sampling,
                asked.options,
                guide=guide,
                streamed=asked.extras.stream,
                first=drawn[repr(prompt)],
            )
            drawn[repr(prompt)] += asked.options.n
        return requests

    def _tokens(self, prompt: ApiPrompt, asked: ApiRequest) -> list[int]:
        """A prompt's tokens, however many there are."""
        if is_token_ids(prompt):
            return prompt
        tokenizer = self._model.prompt_tokenizer
        if isinstance(prompt, str):
            return tokenizer.prompts([prompt], add_bos=asked.options.add_bos_token)[0]
        return tokenizer.conversation(cast(Conversation, prompt), asked.options)

    def _text(self, prompt: ApiPrompt) -> str:
        if isinstance(prompt, str):
            return prompt
        return self._model.tokenizer.decode(prompt, clean_up_tokenization_spaces=False)

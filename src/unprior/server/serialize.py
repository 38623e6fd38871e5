"""Samples in the shapes of OpenAI's two APIs, whole or as a stream of events."""

import json
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

from transformers.convert_slow_tokenizer import bytes_to_unicode

from unprior.engine import Model, Request, TokenLogprob
from unprior.sampling.vocabulary import INCOMPLETE
from unprior.server.engine_loop import Delta
from unprior.server.errors import JsonObject
from unprior.server.protocol import ApiRequest

IMPOSSIBLE = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def event(content: JsonObject) -> str:
    return f"data: {encode(content)}\n\n"


BYTES = {letter: byte for byte, letter in bytes_to_unicode().items()}


class TokenTexts:
    """Worked out once, so that answering needs no tokenizer."""

    def __init__(self, model: Model) -> None:
        self._vocabulary = model.protection.vocabulary
        self._fragments = {
            token: _bytes_in(model.tokenizer.convert_ids_to_tokens(token))
            for token, text in enumerate(self._vocabulary.texts)
            if INCOMPLETE in text
        }

    def text(self, token: int) -> str:
        return self._vocabulary.spell([token])[0]

    def utf8(self, token: int) -> list[int]:
        """Exact also for a token that holds only part of a character."""
        return self._fragments.get(token) or list(self.text(token).encode())

    def length(self, token: int) -> int:
        """How many characters begin in it."""
        return sum(byte >> 6 != 0b10 for byte in self.utf8(token))


def _bytes_in(piece: str) -> list[int] | None:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return [int(byte[1], 16)]
    return [BYTES[letter] for letter in piece] if set(piece) <= BYTES.keys() else None


class Serializer(ABC):
    prefix: str
    whole_kind: str
    chunk_kind: str

    def __init__(
        self, model: str, token_texts: TokenTexts, asked: ApiRequest, requests: Sequence[Request]
    ) -> None:
        self._token_texts, self._asked, self._requests = token_texts, asked, requests
        self._head = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "object": self.chunk_kind if asked.extras.stream else self.whole_kind,
            "created": int(time.time()),
            "model": model,
        }
        self._logprobs_sent = [0] * len(requests)
        self._offsets = [0] * len(requests)
        # The same in every event, so it is encoded once.
        usage = {"usage": None} if asked.extras.include_usage else {}
        self._event_start = f'data: {encode(self._head | usage)[:-1]},"choices":['

    def whole(self) -> JsonObject:
        choices = [
            self._choice(Delta(choice, done.text, len(done.logprobs), done.finish_reason))
            for choice, request in enumerate(self._requests)
            if (done := request.completion)
        ]
        return self._head | {"choices": choices, "usage": self._usage()}

    def opening(self) -> str:
        return ""

    def events(self, deltas: Sequence[Delta]) -> str:
        return "".join([self._event(self._choice(delta)) for delta in deltas])

    def closing(self) -> str:
        usage = self._head | {"choices": [], "usage": self._usage()}
        return (event(usage) if self._asked.extras.include_usage else "") + "data: [DONE]\n\n"

    def _event(self, choice: JsonObject) -> str:
        return f"{self._event_start}{encode(choice)}]}}\n\n"

    def _choice(self, delta: Delta) -> JsonObject:
        choice, logprobs = delta.choice, None
        if self._asked.options.logprobs is not None:
            fresh = self._requests[choice].logprobs[self._logprobs_sent[choice] : delta.logprobs]
            self._logprobs_sent[choice] = delta.logprobs
            logprobs = self._logprobs(choice, fresh)
        return {
            "index": choice,
            **self._content(delta.text),
            "logprobs": logprobs,
            "finish_reason": delta.finish_reason,
        }

    def _usage(self) -> JsonObject:
        firsts = self._requests[:: self._asked.options.n]  # a prompt counts once
        read = sum(request.prompt_tokens for request in firsts)
        written = sum(len(each.completion.token_ids) for each in self._requests if each.completion)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in firsts)},
        }

    @abstractmethod
    def _content(self, text: str) -> JsonObject: ...

    @abstractmethod
    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> JsonObject: ...


class ChatSerializer(Serializer):
    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> str:
        start = {"delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        return "".join(self._event({"index": at} | start) for at in range(len(self._requests)))

    def _content(self, text: str) -> JsonObject:
        if self._asked.extras.stream:
            return {"delta": {"content": text}}
        return {"message": {"role": "assistant", "content": text}}

    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> JsonObject:
        return {
            "content": [
                self._entry(token.token_id, token.logprob)
                | {"top_logprobs": [self._entry(*rival) for rival in token.top]}
                for token in tokens
            ]
        }

    def _entry(self, token: int, logprob: float) -> JsonObject:
        text, utf8 = self._token_texts.text(token), self._token_texts.utf8(token)
        return {"token": text, "logprob": max(logprob, IMPOSSIBLE), "bytes": utf8}


class TextSerializer(Serializer):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def _content(self, text: str) -> JsonObject:
        return {"text": text}

    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> JsonObject:
        texts = [self._token_texts.text(token.token_id) for token in tokens]
        lengths = (self._token_texts.length(token.token_id) for token in tokens)
        *offsets, self._offsets[choice] = accumulate(lengths, initial=self._offsets[choice])
        return {
            "tokens": texts,
            "token_logprobs": [max(token.logprob, IMPOSSIBLE) for token in tokens],
            "top_logprobs": [*map(self._rivals, tokens)],
            "text_offset": offsets,
        }

    def _rivals(self, token: TokenLogprob) -> dict[str, float]:
        """The likeliest and the chosen one. Of tokens that read alike, the likelier stands."""
        rivals: dict[str, float] = {}
        for rival, logprob in [*token.top, (token.token_id, token.logprob)]:
            rivals.setdefault(self._token_texts.text(rival), max(logprob, IMPOSSIBLE))
        return rivals

"""Samples in the shapes of OpenAI's two APIs, whole or as a stream of events."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from unprior.engine import Request, TokenLogprob
from unprior.server.job import Piece
from unprior.server.order import Order
from unprior.server.spelling import Spelling

Json = dict[str, Any]
IMPOSSIBLE = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def event(content: Json) -> str:
    return f"data: {encode(content)}\n\n"


class Reply(ABC):
    prefix: str
    whole_kind: str
    chunk_kind: str

    def __init__(
        self, model: str, spelling: Spelling, order: Order, requests: Sequence[Request]
    ) -> None:
        self._spelling, self._order, self._requests = spelling, order, requests
        self._head = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "object": self.chunk_kind if order.extras.stream else self.whole_kind,
            "created": int(time.time()),
            "model": model,
        }
        self._logprobs_sent = [0] * len(requests)
        self._offsets = [0] * len(requests)
        # The same in every event, so it is encoded once.
        usage = {"usage": None} if order.extras.include_usage else {}
        self._event_start = f'data: {encode(self._head | usage)[:-1]},"choices":['

    def whole(self) -> Json:
        choices = [
            self._choice(Piece(choice, done.text, len(done.logprobs), done.finish_reason))
            for choice, request in enumerate(self._requests)
            if (done := request.completion)
        ]
        return self._head | {"choices": choices, "usage": self._usage()}

    def opening(self) -> str:
        return ""

    def events(self, pieces: Sequence[Piece]) -> str:
        return "".join([self._event(self._choice(piece)) for piece in pieces])

    def closing(self) -> str:
        usage = self._head | {"choices": [], "usage": self._usage()}
        return (event(usage) if self._order.extras.include_usage else "") + "data: [DONE]\n\n"

    def _event(self, choice: Json) -> str:
        return f"{self._event_start}{encode(choice)}]}}\n\n"

    def _choice(self, piece: Piece) -> Json:
        choice, logprobs = piece.choice, None
        if self._order.options.logprobs is not None:
            fresh = self._requests[choice].logprobs[self._logprobs_sent[choice] : piece.logprobs]
            self._logprobs_sent[choice] = piece.logprobs
            logprobs = self._logprobs(choice, fresh)
        return {
            "index": choice,
            **self._content(piece.text),
            "logprobs": logprobs,
            "finish_reason": piece.finish_reason,
        }

    def _usage(self) -> Json:
        firsts = self._requests[:: self._order.options.n]  # a prompt counts once
        read = sum(request.prompt_tokens for request in firsts)
        written = sum(len(each.completion.token_ids) for each in self._requests if each.completion)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in firsts)},
        }

    @abstractmethod
    def _content(self, text: str) -> Json: ...

    @abstractmethod
    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> Json: ...


class ChatReply(Reply):
    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> str:
        start = {"delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        return "".join(self._event({"index": at} | start) for at in range(len(self._requests)))

    def _content(self, text: str) -> Json:
        if self._order.extras.stream:
            return {"delta": {"content": text}}
        return {"message": {"role": "assistant", "content": text}}

    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> Json:
        return {
            "content": [
                self._entry(token.token_id, token.logprob)
                | {"top_logprobs": [self._entry(*rival) for rival in token.top]}
                for token in tokens
            ]
        }

    def _entry(self, token: int, logprob: float) -> Json:
        text, utf8 = self._spelling.text(token), self._spelling.utf8(token)
        return {"token": text, "logprob": max(logprob, IMPOSSIBLE), "bytes": utf8}


class TextReply(Reply):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def _content(self, text: str) -> Json:
        return {"text": text}

    def _logprobs(self, choice: int, tokens: list[TokenLogprob]) -> Json:
        texts = [self._spelling.text(token.token_id) for token in tokens]
        lengths = (self._spelling.length(token.token_id) for token in tokens)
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
            rivals.setdefault(self._spelling.text(rival), max(logprob, IMPOSSIBLE))
        return rivals

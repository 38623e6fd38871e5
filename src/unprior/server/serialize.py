"""Serializes samples for OpenAI's two APIs, as one response or as a stream of events."""

import json
import re
import secrets
import string
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate

from transformers.convert_slow_tokenizer import bytes_to_unicode

from unprior.engine import Model, TokenLogprob
from unprior.sampling.vocabulary import INCOMPLETE
from unprior.server.engine_loop import Delta, RequestGroup
from unprior.server.errors import JsonObject
from unprior.server.protocol import ApiRequest

IMPOSSIBLE = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks
BYTES = {letter: byte for byte, letter in bytes_to_unicode().items()}
LAST_EVENT = "data: [DONE]\n\n"
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def event(content: JsonObject) -> str:
    return f"data: {encode(content)}\n\n"


def response_head(prefix: str, kind: str, model: str) -> JsonObject:
    name = f"{prefix}-{secrets.token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def token_usage(read: int, written: int) -> JsonObject:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


class TokenTexts:
    """Each token's text and bytes. They are worked out once, so serializing needs no tokenizer."""

    def __init__(self, model: Model) -> None:
        vocabulary = model.protection.vocabulary
        self._texts = vocabulary.spell(range(max(model.vocab_size, len(vocabulary.texts))))
        self._fragments = {
            token: fragment
            for token, text in enumerate(self._texts)
            if INCOMPLETE in text
            and (fragment := _bytes_in(model.tokenizer.convert_ids_to_tokens(token)))
        }
        self._lengths = [*map(len, self._texts)]
        for token, fragment in self._fragments.items():
            self._lengths[token] = sum(byte >> 6 != 0b10 for byte in fragment)

    def text(self, token: int) -> str:
        return self._texts[token]

    def utf8(self, token: int) -> list[int]:
        """The token's bytes, also if it holds only part of a character."""
        return self._fragments.get(token) or list(self.text(token).encode())

    def length(self, token: int) -> int:
        """How many characters begin in it."""
        return self._lengths[token]


def _bytes_in(piece: str) -> list[int] | None:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return [int(byte[1], 16)]
    return [BYTES[letter] for letter in piece] if set(piece) <= BYTES.keys() else None


class Serializer(ABC):
    """Builds the response to one request."""

    prefix: str
    whole_kind: str
    chunk_kind: str

    def __init__(
        self,
        model: str,
        texts: TokenTexts,
        asked: ApiRequest,
        group: RequestGroup,
        echoes: Sequence[str] = (),
    ) -> None:
        self._texts, self._asked, self._requests = texts, asked, group.requests
        self._prompt_logprobs, self._echoes = group.prompt_logprobs, echoes
        self._unechoed = set(range(len(self._requests) if echoes else 0))
        kind = self.chunk_kind if asked.extras.stream else self.whole_kind
        self._head = response_head(self.prefix, kind, model)
        self._logprobs_sent = [0] * len(self._requests)
        self._offsets = [0] * len(self._requests)
        # The same in every event, so it is encoded once.
        usage = {"usage": None} if asked.extras.include_usage else {}
        self._event_start = f'data: {encode(self._head | usage)[:-1]},"choices":['

    def whole(self) -> JsonObject:
        choices = [
            self._choice(
                Delta(choice, done.text, len(done.logprobs), done.finish_reason, done.reasoning)
            )
            for choice, request in enumerate(self._requests)
            if (done := request.completion)
        ]
        return self._head | {"choices": choices, "usage": self._usage()}

    def opening(self) -> str:
        return ""

    def events(self, deltas: Sequence[Delta]) -> str:
        if not self._asked.extras.include_reasoning:
            deltas = [delta for delta in deltas if not delta.reasoning]
        return "".join([self._event(self._choice(delta)) for delta in deltas])

    def closing(self) -> str:
        usage = self._head | {"choices": [], "usage": self._usage()}
        return (event(usage) if self._asked.extras.include_usage else "") + LAST_EVENT

    def _event(self, choice: JsonObject) -> str:
        return f"{self._event_start}{encode(choice)}]}}\n\n"

    def _fresh_logprobs(self, delta: Delta) -> list[TokenLogprob]:
        sent, self._logprobs_sent[delta.choice] = self._logprobs_sent[delta.choice], delta.logprobs
        return self._requests[delta.choice].logprobs[sent : delta.logprobs]

    def _duplicate(self, delta: Delta) -> JsonObject:
        done = delta.finish_reason and self._requests[delta.choice].completion
        return {"duplicate": done.duplicate} if done and self._asked.options.distinct else {}

    def _usage(self) -> JsonObject:
        firsts = self._requests[:: self._asked.options.n]  # a prompt counts once
        read = sum(request.prompt_tokens for request in firsts)
        written = sum(len(each.completion.token_ids) for each in self._requests if each.completion)
        details = {"cached_tokens": sum(each.cached_tokens for each in firsts)}
        usage = token_usage(read, 0 if self._asked.echo_only else written)
        return usage | {"prompt_tokens_details": details}

    @abstractmethod
    def _choice(self, delta: Delta) -> JsonObject: ...


class ChatSerializer(Serializer):
    """For /v1/chat/completions."""

    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> str:
        start = {"delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        return "".join(self._event({"index": at} | start) for at in range(len(self._requests)))

    def _choice(self, delta: Delta) -> JsonObject:
        extras, reason = self._asked.extras, delta.finish_reason
        message: JsonObject = {"content": delta.text}
        if delta.reasoning and extras.include_reasoning:
            message["reasoning_content"] = delta.reasoning
        if reason and (calls := self._tool_calls(delta.choice)):
            message |= {"content": delta.text or None, "tool_calls": calls}
            reason = "tool_calls" if reason == "stop" else reason
        return {
            "index": delta.choice,
            **(
                {"delta": message}
                if extras.stream
                else {"message": {"role": "assistant"} | message}
            ),
            "logprobs": None if self._asked.options.logprobs is None else self._logprobs(delta),
            "finish_reason": reason,
            **self._duplicate(delta),
        }

    def _tool_calls(self, choice: int) -> list[JsonObject]:
        completion, extras = self._requests[choice].completion, self._asked.extras
        calls = completion.tool_calls if completion else []
        return [
            {
                **({"index": index} if extras.stream else {}),
                "id": _call_id(),
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for index, call in enumerate(calls if extras.parallel_tool_calls else calls[:1])
        ]

    def _logprobs(self, delta: Delta) -> JsonObject:
        return {
            "content": [
                self._entry(token.token_id, token.logprob)
                | {"top_logprobs": [self._entry(*other) for other in token.top]}
                for token in self._fresh_logprobs(delta)
            ]
        }

    def _entry(self, token: int, logprob: float) -> JsonObject:
        text, utf8 = self._texts.text(token), self._texts.utf8(token)
        return {"token": text, "logprob": max(logprob, IMPOSSIBLE), "bytes": utf8}


class TextSerializer(Serializer):
    """For /v1/completions. With `echo`, a choice's first delta also carries its prompt."""

    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def _choice(self, delta: Delta) -> JsonObject:
        choice, echo = delta.choice, None
        if self._asked.echo_only:
            delta = Delta(choice, "", 0, "length")
        if choice in self._unechoed:
            self._unechoed.remove(choice)
            echo = self._echoes[choice // self._asked.options.n]
        logprobs = None
        if self._asked.options.logprobs is not None:
            logprobs = self._logprobs(delta) if echo is None else self._echoed_logprobs(delta, echo)
        return {
            "index": choice,
            "text": (echo or "") + delta.text,
            "logprobs": logprobs,
            "finish_reason": delta.finish_reason,
            **self._duplicate(delta),
        }

    def _logprobs(self, delta: Delta) -> JsonObject:
        return self._columns(delta.choice, self._fresh_logprobs(delta))

    def _echoed_logprobs(self, delta: Delta, echo: str) -> JsonObject:
        """The prompt's entries, of which the first has no probability, and then the sample's.

        A sample that stops at once has an entry for the token that stopped it: harnesses ask for
        one token, and drop the last entry.
        """
        request = self._requests[delta.choice]
        first, scored = request.contexts[0].tokens[0], request.sampler.prompt_length - 1
        entries = self._prompt_logprobs[request]
        prompt, stop = entries[:scored], entries[scored:]
        # An added BOS or leading space is not in the text, so offsets are counted from its end.
        spelt = self._texts.length(first) + sum(
            self._texts.length(each.token_id) for each in prompt
        )
        self._offsets[delta.choice] = len(echo) - spelt
        after = [] if self._asked.echo_only else stop + self._fresh_logprobs(delta)
        columns = self._columns(delta.choice, [TokenLogprob(first, 0, []), *prompt, *after])
        columns["token_logprobs"][0] = columns["top_logprobs"][0] = None
        columns["text_offset"] = [max(offset, 0) for offset in columns["text_offset"]]
        return columns

    def _columns(self, choice: int, tokens: list[TokenLogprob]) -> JsonObject:
        texts = [self._texts.text(token.token_id) for token in tokens]
        lengths = (self._texts.length(token.token_id) for token in tokens)
        *offsets, self._offsets[choice] = accumulate(lengths, initial=self._offsets[choice])
        return {
            "tokens": texts,
            "token_logprobs": [max(token.logprob, IMPOSSIBLE) for token in tokens],
            "top_logprobs": [*map(self._top_logprobs, tokens)],
            "text_offset": offsets,
        }

    def _top_logprobs(self, token: TokenLogprob) -> dict[str, float]:
        """The likeliest tokens and the chosen one. Of two with one text, the likelier stays."""
        top: dict[str, float] = {}
        for other, logprob in [*token.top, (token.token_id, token.logprob)]:
            top.setdefault(self._texts.text(other), max(logprob, IMPOSSIBLE))
        return top


def _call_id() -> str:
    """Nine letters and digits, which is the only form that Mistral's templates take back."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))

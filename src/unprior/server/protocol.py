"""From a request's body to what it asks for, checked against the server's limits."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from unprior.engine import Conversation
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import Group
from unprior.sampling.settings import Sampling
from unprior.server.compat import normalize
from unprior.server.errors import ApiError, JsonObject
from unprior.server.messages import conversation_in, glossary_in, texts_in
from unprior.server.settings import ServerOptions
from unprior.stroop.glossary.entries import Glossary
from unprior.stroop.settings import GlossaryOptions

COMPLETION_TOKENS = 16  # OpenAI's default where there is no chat
# These lists are read at every step, on the thread that all requests share.
STRING_LISTS = ("stop", "protected_words", "dry_sequence_breakers")
MOST_STRINGS, MOST_CHARACTERS = 256, 2048
MOST_BIASES = 1024
MOST_LOGPROBS = 250_000


class ServerFields(GlossaryOptions):
    """The fields that neither `Sampling` nor `Generation` has."""

    stream: bool = False
    include_usage: bool = False
    ignore_eos: bool = False
    ban_eos_token: bool = False


@dataclass(frozen=True)
class ApiRequest:
    prompts: Sequence[str | Conversation]
    sampling: Sampling
    options: Generation
    glossary: Glossary | None
    extras: ServerFields


def parse_request(
    body: bytes, chat: bool, defaults: Sampling, limits: ServerOptions, eos_ids: Collection[int]
) -> ApiRequest:
    fields = normalize(_parsed(body))
    _check_lists(fields)
    prompts = [conversation_in(fields.get("messages"))] if chat else texts_in(fields.get("prompt"))
    options, extras = _generation(fields, chat, limits), _extras(fields)
    _check_size(len(prompts) * options.n, options, limits)
    sampling = _built(Sampling, defaults.model_dump() | fields)
    if extras.ignore_eos or extras.ban_eos_token:
        bias = dict(sampling.logit_bias) | dict.fromkeys(eos_ids, -100.0)
        sampling = sampling.model_copy(update={"logit_bias": tuple(bias.items())})
    return ApiRequest(prompts, sampling, options, glossary_in(fields.get("glossary", {})), extras)


def _parsed(body: bytes) -> JsonObject:
    try:
        fields = json.loads(body)
        json.dumps(fields, ensure_ascii=False).encode()
    except UnicodeError:
        raise ApiError("the body holds something that is not text: send UTF-8") from None
    except (ValueError, RecursionError):
        raise ApiError("the body is not valid JSON") from None
    if not isinstance(fields, dict):
        raise ApiError("the body should be a JSON object")
    return fields


def _built(group: type[Group], fields: JsonObject) -> Group:
    try:
        return group(**{name: fields[name] for name in group.model_fields if name in fields})
    except UsageError as error:
        name = str(error).split()[0]
        raise ApiError(str(error), name if name in group.model_fields else None) from None


def _generation(fields: JsonObject, chat: bool, limits: ServerOptions) -> Generation:
    usual = limits.max_tokens if chat else min(COMPLETION_TOKENS, limits.max_tokens)
    most = fields.get("max_tokens", usual)
    settled = {
        "max_tokens": limits.max_tokens if most == -1 else most,
        "logprobs": _logprobs(fields),
        "chat": chat,
        "system": None,
        "explain": False,
    }
    return _built(Generation, fields | settled)


def _logprobs(fields: JsonObject) -> Any:
    """A chat says true and gives `top_logprobs`; a completion gives the number itself."""
    wanted = fields.get("logprobs", False)
    if wanted is False and fields.get("top_logprobs"):
        raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
    if isinstance(wanted, bool):
        return fields.get("top_logprobs", 0) if wanted else None
    return wanted


def _extras(fields: JsonObject) -> ServerFields:
    streaming = fields.get("stream_options", {})
    if not isinstance(streaming, dict):
        raise ApiError("stream_options should be an object", "stream_options")
    return _built(ServerFields, fields | {"include_usage": streaming.get("include_usage") or False})


def _check_lists(fields: JsonObject) -> None:
    """Before they are validated, which takes time for each item."""
    for name in STRING_LISTS:
        given = fields.get(name, [])
        strings = given if isinstance(given, list) else [given]
        if len(strings) > MOST_STRINGS or sum(len(str(each)) for each in strings) > MOST_CHARACTERS:
            raise ApiError(
                f"{name} should have at most {MOST_STRINGS} strings, "
                f"and {MOST_CHARACTERS:,} characters in all",
                name,
            )
    bias = fields.get("logit_bias")
    if isinstance(bias, dict | list) and len(bias) > MOST_BIASES:
        raise ApiError(f"logit_bias should have at most {MOST_BIASES:,} entries", "logit_bias")


def _check_size(samples: int, options: Generation, limits: ServerOptions) -> None:
    if samples > limits.max_n:
        raise ApiError(
            f"n, over all prompts, should be at most {limits.max_n} (the server's --max-n)", "n"
        )
    if options.max_tokens > limits.max_tokens:
        raise ApiError(
            f"max_tokens should be at most {limits.max_tokens:,} (the server's --max-tokens)",
            "max_tokens",
        )
    if samples * options.max_tokens * (options.logprobs or 0) > MOST_LOGPROBS:
        raise ApiError(
            f"n x max_tokens x top logprobs should be at most {MOST_LOGPROBS:,}: lower one of them",
            "logprobs",
        )

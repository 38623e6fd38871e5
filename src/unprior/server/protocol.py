"""Parses a request's body into an `ApiRequest`, checked against the server's limits."""

import datetime
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field, NonNegativeInt

from unprior.engine import Model
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import Group
from unprior.sampling.bans import PATTERN
from unprior.sampling.settings import Preset, Sampling
from unprior.server.compat import CONTEXT_LENGTHS, PENALTY_RANGES, normalize
from unprior.server.errors import ApiError, JsonObject, as_field_error, unsupported
from unprior.server.messages import (
    ApiPrompt,
    check_tools,
    parse_glossary,
    parse_messages,
    parse_prompts,
)
from unprior.server.sampler_order import ServedSampling, with_sampler_order
from unprior.server.settings import ServerOptions
from unprior.stroop.glossary.entries import Glossary
from unprior.stroop.settings import GlossaryOptions

COMPLETION_TOKENS = 16  # OpenAI's default where there is no chat
CHAT_ONLY = ("thinking", "tools", "chat_template_kwargs", "continue_final_message")
# These lists are read at every step, on the thread that all requests share.
STRING_LISTS = ("stop", "protected_words", "dry_sequence_breakers")
TOKEN_LISTS = ("logit_bias", "banned_tokens", "stop_token_ids")
MOST_STRINGS, MOST_CHARACTERS = 256, 2048
MOST_TOKEN_IDS = 1024
MOST_BANS, MOST_SCHEMA_CHARACTERS = 10_000, 100_000
MOST_LOGPROBS = 250_000
MOST_SCORED = 256  # samples in a request that gives each at most one token


class ServerFields(GlossaryOptions):
    """The fields that neither `Sampling` nor `Generation` has."""

    stream: bool = False
    include_usage: bool = False
    include_reasoning: bool = True
    parallel_tool_calls: bool = True
    echo: bool = False
    ignore_eos: bool = False
    ban_eos_token: bool = False
    banned_tokens: tuple[NonNegativeInt, ...] = ()
    guidance_scale: float = Field(default=1, ge=0, le=100)
    negative_prompt: str = ""


@dataclass(frozen=True)
class TokenLimit:
    """A number of tokens, and the field that gave it."""

    tokens: int
    field: str


@dataclass(frozen=True)
class ApiRequest:
    """What one HTTP request asks for."""

    prompts: Sequence[ApiPrompt]
    sampling: Sampling
    options: Generation
    glossary: Glossary | None
    extras: ServerFields
    echo_only: bool
    """Whether it wants its prompts back and no new token. One is drawn all the same."""
    longest_prompt: TokenLimit | None

    @property
    def scores_prompts(self) -> bool:
        return self.extras.echo and self.options.logprobs is not None


def parse_request(
    body: JsonObject, chat: bool, model: Model, defaults: Sampling, limits: ServerOptions
) -> ApiRequest:
    fields = normalize(body, chat)
    if isinstance(defaults, Preset) and fields.get("n", 1) != 1:
        fields.setdefault("distinct", defaults.distinct)
    _check_lists(fields)
    _check_constraints(fields)
    prompts = (
        [parse_messages(fields.get("messages"))] if chat else parse_prompts(fields.get("prompt"))
    )
    extras = server_fields(fields)
    echo_only = extras.echo and fields.get("max_tokens") == 0
    options = _generation(fields | ({"max_tokens": 1} if echo_only else {}), chat, limits)
    _check_size(len(prompts) * options.n, options, limits)
    check_tools(options.tools)
    _check_ids(options.stop_token_ids, model, "stop_token_ids")
    sampling = _sampling(fields, extras, model, defaults)
    request = ApiRequest(
        prompts,
        sampling,
        options,
        parse_glossary(fields.get("glossary", {})),
        extras,
        echo_only,
        _longest_prompt(fields, options, model),
    )
    if request.glossary and (request.scores_prompts or extras.guidance_scale != 1):
        raise unsupported("a glossary together with guidance_scale or echoed logprobs", "glossary")
    if request.scores_prompts and model.is_encoder_decoder:
        raise unsupported("echo with logprobs for an encoder-decoder model", "echo")
    return request


def parse_json(body: bytes) -> JsonObject:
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


def _build(group: type[Group], fields: JsonObject) -> Group:
    try:
        return group(**{name: fields[name] for name in group.model_fields if name in fields})
    except UsageError as error:
        name = str(error).split()[0]
        raise ApiError(str(error), name if name in group.model_fields else None) from None


def _generation(fields: JsonObject, chat: bool, limits: ServerOptions) -> Generation:
    usual = limits.max_tokens if chat else min(COMPLETION_TOKENS, limits.max_tokens)
    most = fields.get("max_tokens", usual)
    fields = fields | {
        "max_tokens": limits.max_tokens if most == -1 else most,
        "logprobs": _logprobs(fields),
        "chat": chat,
        "system": None,
        "explain": False,
    }
    if "seed" not in fields:  # a seeded request keeps the fixed day, so that it repeats
        fields.setdefault("date", datetime.date.today())
    if chat and fields["messages"][-1].get("prefix") is True:  # as DeepSeek and Mistral ask
        fields["continue_final_message"] = True
    return _build(Generation, {n: each for n, each in fields.items() if chat or n not in CHAT_ONLY})


def _logprobs(fields: JsonObject) -> Any:
    """A chat says true and gives `top_logprobs`; a completion gives the number itself."""
    wanted = fields.get("logprobs", False)
    if wanted is False and fields.get("top_logprobs"):
        raise ApiError("top_logprobs needs logprobs to be true", "top_logprobs")
    if isinstance(wanted, bool):
        return fields.get("top_logprobs", 0) if wanted else None
    return wanted


def server_fields(fields: JsonObject) -> ServerFields:
    streaming = fields.get("stream_options", {})
    if not isinstance(streaming, dict):
        raise ApiError("stream_options should be an object", "stream_options")
    return _build(ServerFields, fields | {"include_usage": streaming.get("include_usage") or False})


def _sampling(
    fields: JsonObject, extras: ServerFields, model: Model, defaults: Sampling
) -> Sampling:
    usual, limit = _build(Sampling, defaults.model_dump() | fields), _limit(fields, PENALTY_RANGES)
    served = ServedSampling(**usual.model_dump(), latest=limit.tokens if limit else 0)
    sampling = with_sampler_order(served, fields)
    with as_field_error("logit_bias"):
        sampling.check_ids(model.vocab_size)
    _check_ids(extras.banned_tokens, model, "banned_tokens")
    bans = dict.fromkeys(model.eos_ids if extras.ignore_eos or extras.ban_eos_token else (), -100.0)
    bans |= dict.fromkeys(extras.banned_tokens, -math.inf)
    if not bans:
        return sampling
    return sampling.model_copy(
        update={"logit_bias": (*(dict(sampling.logit_bias) | bans).items(),)}
    )


def _longest_prompt(fields: JsonObject, options: Generation, model: Model) -> TokenLimit | None:
    if fields.get("truncate_prompt_tokens") == -1 and model.context_length:
        room = model.context_length - options.max_tokens
        return TokenLimit(max(room, 1), "truncate_prompt_tokens")
    if limit := _limit(fields, ["truncate_prompt_tokens"]):
        return limit
    if limit := _limit(fields, CONTEXT_LENGTHS):  # it includes the sample, if that has a length
        asked = options.max_tokens if fields.get("max_tokens", -1) != -1 else 1
        if limit.tokens <= asked:
            raise ApiError(f"{limit.field} should be more than max_tokens", limit.field)
        return TokenLimit(limit.tokens - asked, limit.field)
    return None


def _limit(fields: JsonObject, names: Sequence[str]) -> TokenLimit | None:
    """The first of these fields that is set. 0 and -1 mean no limit."""
    for name in names:
        if type(tokens := fields.get(name, 0)) is not int:
            raise ApiError(f"{name} should be a whole number", name)
        if tokens > 0:
            return TokenLimit(tokens, name)
    return None


def _check_ids(ids: Sequence[int], model: Model, name: str) -> None:
    if max(ids, default=0) >= model.vocab_size:
        raise ApiError(f"{name} should hold ids from 0 to {model.vocab_size - 1}", name)


def _check_lists(fields: JsonObject) -> None:
    """Check lists' lengths. This comes before validation, which takes time for each item."""
    for name in STRING_LISTS:
        given = fields.get(name, [])
        strings = given if isinstance(given, list) else [given]
        if len(strings) > MOST_STRINGS or sum(len(str(each)) for each in strings) > MOST_CHARACTERS:
            raise ApiError(
                f"{name} should have at most {MOST_STRINGS} strings, "
                f"and {MOST_CHARACTERS:,} characters in all",
                name,
            )
    for name in TOKEN_LISTS:
        if isinstance(ids := fields.get(name), list) and len(ids) > MOST_TOKEN_IDS:
            raise ApiError(f"{name} should have at most {MOST_TOKEN_IDS:,} entries", name)


def _check_constraints(fields: JsonObject) -> None:
    if len(fields["ban"]) > MOST_BANS:
        raise ApiError(f"ban should have at most {MOST_BANS:,} phrases", "ban")
    if any(isinstance(ban, str) and ban.startswith(PATTERN) for ban in fields["ban"]):
        raise unsupported("a pattern in ban", "ban")  # a slow one would hold up every caller
    if len(json.dumps(fields.get("json_schema"))) > MOST_SCHEMA_CHARACTERS:
        raise ApiError(
            f"json_schema should have at most {MOST_SCHEMA_CHARACTERS:,} characters", "json_schema"
        )


def _check_size(samples: int, options: Generation, limits: ServerOptions) -> None:
    most = max(limits.max_n, MOST_SCORED) if options.max_tokens == 1 else limits.max_n
    if samples > most or options.n > limits.max_n:
        raise ApiError(
            f"n, over all prompts, should be at most {limits.max_n} (the server's --max-n), "
            f"or {MOST_SCORED} prompts if max_tokens is 1",
            "n",
        )
    if options.max_tokens > limits.max_tokens:
        raise ApiError(
            f"max_tokens should be at most {limits.max_tokens:,} (the server's --max-tokens)",
            "max_tokens",
        )
    check_logprobs(samples * options.max_tokens * (options.logprobs or 0))


def check_logprobs(count: int) -> None:
    if count > MOST_LOGPROBS:
        raise ApiError(
            f"samples x tokens x top logprobs should be at most {MOST_LOGPROBS:,}: "
            "lower one of them",
            "logprobs",
        )

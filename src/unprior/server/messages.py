"""Parses a request's prompts, messages, tools and glossary. No error here quotes a prompt."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeGuard

from unprior.engine import Conversation
from unprior.server.errors import ApiError, JsonObject, as_field_error, unsupported
from unprior.stroop.glossary.entries import Glossary
from unprior.stroop.glossary.mentions import key_of
from unprior.stroop.glossary.reading import read_glossary

ApiPrompt = str | list[int] | Conversation

ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
STRING_KEYS = ("name", "tool_call_id", "reasoning_content")
MOST_MESSAGES = 4096
MOST_TERMS, LONGEST_ENTRY = 1000, 2000
MOST_SENSES = 8  # of one term: each is compared with the text at every mention


def is_token_ids(value: Any) -> TypeGuard[list[int]]:
    return isinstance(value, list) and all(type(each) is int for each in value)


def parse_prompts(prompt: Any) -> list[ApiPrompt]:
    prompts = prompt if isinstance(prompt, list) and not is_token_ids(prompt) else [prompt]
    if not all(isinstance(each, str) or (each and is_token_ids(each)) for each in prompts):
        raise ApiError(
            "prompt should be a string, a list of token ids, or a list of those", "prompt"
        )
    return prompts


def parse_messages(messages: Any) -> Conversation:
    if not (isinstance(messages, list) and 1 <= len(messages) <= MOST_MESSAGES):
        raise ApiError(f"messages should be a list of 1 to {MOST_MESSAGES:,} messages", "messages")
    return [_message(message, f"messages[{at}]") for at, message in enumerate(messages)]


def _message(message: Any, name: str) -> JsonObject:
    if not isinstance(message, dict):
        raise ApiError(f"{name} should be an object with a role and a content", name)
    role, content = message.get("role"), message.get("content")
    if role == "function" or message.get("function_call"):
        raise unsupported("function_call in messages, which tool_calls replaced", name)
    if not (isinstance(role, str) and role in ROLES):
        raise ApiError(f"{name}.role should be one of {', '.join(ROLES)}", f"{name}.role")
    if content is None and role == "assistant":  # it may hold only calls or reasoning
        content = ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    text = "\n".join(_text(part, f"{name}.content") for part in parts)
    parsed: JsonObject = {"role": ROLES[role], "content": text}
    given = {"reasoning_content": message.get("reasoning")} | message  # vLLM's name for it
    for key in filter(given.get, STRING_KEYS):
        if not isinstance(given[key], str):
            raise ApiError(f"{name}.{key} should be a string", f"{name}.{key}")
        parsed[key] = given[key]
    if message.get("tool_calls"):
        parsed["tool_calls"] = message["tool_calls"]
    return parsed


def _text(part: Any, name: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("image_url", "input_audio", "file"):
        raise unsupported(f"{kind} in messages", name)
    if kind != "text" or not isinstance(part.get("text"), str):
        raise ApiError(f"{name} should be a string or a list of text parts", name)
    return part["text"]


def check_tools(tools: Sequence[JsonObject]) -> None:
    for tool in tools:
        function = tool.get("function")
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise ApiError("each of tools should have a function with a name", "tools")


def parse_glossary(terms: Any) -> Glossary | None:
    """Read a glossary from an object only, since a string would name a file on this machine."""
    if not (isinstance(terms, dict) and all(isinstance(each, str) for each in terms.values())):
        raise ApiError("glossary should be an object that maps terms to definitions", "glossary")
    if not terms:
        return None
    if len(terms) > MOST_TERMS or max(len("".join(pair)) for pair in terms.items()) > LONGEST_ENTRY:
        raise ApiError(
            f"glossary should have at most {MOST_TERMS:,} entries of {LONGEST_ENTRY:,} characters",
            "glossary",
        )
    with as_field_error("glossary"):
        glossary = read_glossary(terms)
    if glossary.skipped:
        skipped = glossary.skipped[0]
        raise ApiError(f"{skipped.place} cannot be used: {skipped.reason}", "glossary")
    if max(Counter(key_of(entry.name) for entry in glossary.entries).values()) > MOST_SENSES:
        raise ApiError(f"glossary should have at most {MOST_SENSES} senses of a term", "glossary")
    return glossary

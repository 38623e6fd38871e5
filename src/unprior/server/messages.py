"""A request's prompts, messages and glossary. No error here quotes a prompt."""

from collections import Counter
from typing import Any

from unprior.engine import Conversation
from unprior.server.compat import unsupported
from unprior.server.errors import ApiError, blaming
from unprior.stroop.glossary.entries import Glossary
from unprior.stroop.glossary.mentions import key_of
from unprior.stroop.glossary.reading import read_glossary

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
MOST_MESSAGES = 4096
MOST_TERMS, LONGEST_ENTRY = 1000, 2000
MOST_SENSES = 8  # of one term: each is compared with the text at every mention


def texts_in(prompt: Any) -> list[str]:
    prompts = prompt if isinstance(prompt, list) else [prompt]
    if not (prompts and all(isinstance(each, str) for each in prompts)):
        raise ApiError("prompt should be a string or a list of strings, not token ids", "prompt")
    return prompts


def conversation_in(messages: Any) -> Conversation:
    if not (isinstance(messages, list) and 1 <= len(messages) <= MOST_MESSAGES):
        raise ApiError(f"messages should be a list of 1 to {MOST_MESSAGES:,} messages", "messages")
    return [_message(message, f"messages[{at}]") for at, message in enumerate(messages)]


def _message(message: Any, name: str) -> dict[str, str]:
    if not isinstance(message, dict):
        raise ApiError(f"{name} should be an object with a role and a content", name)
    role, content = message.get("role"), message.get("content")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise unsupported("tools and tool_calls in messages", name)
    if not (isinstance(role, str) and role in ROLES):
        raise ApiError(f"{name}.role should be one of {', '.join(ROLES)}", f"{name}.role")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    text = "\n".join(_text(part, f"{name}.content") for part in parts)
    return {"role": ROLES[role], "content": text}


def _text(part: Any, name: str) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("image_url", "input_audio", "file"):
        raise unsupported(f"{kind} in messages", name)
    if kind != "text" or not isinstance(part.get("text"), str):
        raise ApiError(f"{name} should be a string or a list of text parts", name)
    return part["text"]


def glossary_in(terms: Any) -> Glossary | None:
    """Only a mapping: a string would be read as a path on this machine."""
    if not (isinstance(terms, dict) and all(isinstance(each, str) for each in terms.values())):
        raise ApiError("glossary should be an object that maps terms to definitions", "glossary")
    if not terms:
        return None
    if len(terms) > MOST_TERMS or max(len("".join(pair)) for pair in terms.items()) > LONGEST_ENTRY:
        raise ApiError(
            f"glossary should have at most {MOST_TERMS:,} entries of {LONGEST_ENTRY:,} characters",
            "glossary",
        )
    with blaming("glossary"):
        glossary = read_glossary(terms)
    if glossary.skipped:
        skipped = glossary.skipped[0]
        raise ApiError(f"{skipped.place} cannot be used: {skipped.reason}", "glossary")
    if max(Counter(key_of(entry.name) for entry in glossary.entries).values()) > MOST_SENSES:
        raise ApiError(f"glossary should have at most {MOST_SENSES} senses of a term", "glossary")
    return glossary

"""Chat messages: checked, and put in the form that templates expect."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from unprior.errors import UsageError
from unprior.sampling.reasoning import OPENINGS, split_reply

Conversation = Sequence[Mapping[str, Any]]  # messages, each with a role and a content


def is_message(thing: object) -> bool:
    """Only a message that holds tool calls or reasoning may lack a content."""
    if not (isinstance(thing, Mapping) and isinstance(thing.get("role"), str)):
        return False
    if thing.get("content") is None:
        return bool(thing.get("tool_calls") or thing.get("reasoning_content"))
    return isinstance(thing["content"], str)


def messages_of(prompt: object, system: str | None, name: str) -> Conversation:
    """A string as the user's message, or messages as they are. Errors call the prompt `name`."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not (isinstance(messages, list | tuple) and messages and all(map(is_message, messages))):
        raise UsageError(
            f"{name} should be a string, a list of token ids, or a list of messages that each have "
            "a role and a content"
        )
    return messages if system is None else [{"role": "system", "content": system}, *messages]


def for_template(message: Mapping[str, Any]) -> dict[str, Any]:
    """Return a message as templates want it, which is not always as clients send it.

    Its content is text, its reasoning has a field of its own, and a call's arguments are a dict.
    """
    plain = {**message, "content": message.get("content") or ""}
    if message.get("role") == "assistant" and str(plain["content"]).startswith(tuple(OPENINGS)):
        reply = split_reply(plain["content"])
        if not reply.unanswered:  # which may be there to be continued
            plain |= {"content": reply.text, "reasoning_content": reply.reasoning}
    if calls := plain.pop("tool_calls", None):
        if not isinstance(calls, list | tuple):
            raise UsageError(f"a message's tool_calls should be a list, got {calls!r:.60}")
        plain["tool_calls"] = [*map(_call, calls)]
    return plain


def _call(call: Any) -> dict[str, Any]:
    try:
        function = call["function"]
        arguments = function.get("arguments") or {}
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        if isinstance(function["name"], str) and isinstance(arguments, Mapping):
            return {"type": "function", **call, "function": {**function, "arguments": arguments}}
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        pass
    raise UsageError(
        "a tool call should have a function, with a name and a JSON object of arguments, "
        f"got {call!r:.100}"
    )

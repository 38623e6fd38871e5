"""Conversations in a table's cell, as OpenAI's messages, ShareGPT and MT-Bench write them."""

from typing import Any

from unprior.errors import UsageError
from unprior.inputs.tables.row import Row, folded

Messages = list[dict[str, str]]

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bard", "bing", "model"], "assistant"),
}


def prompt_messages(row: Row, column: str) -> Messages:
    """Return the conversation up to the user's last message. A reply after that is no prompt.

    Of plain strings, which are MT-Bench's turns, the first is taken: the rest follow a reply.
    """
    turns, place = row.nested(column), row.where(column)
    if not isinstance(turns, list):
        raise UsageError(f"{place} is not a list of messages; write it as a JSON list")
    if column == "turns" and all(isinstance(turn, str) for turn in turns):
        turns = [{"role": "user", "content": turn} for turn in turns[:1]]
    roles = [_role(turn, place) for turn in turns]
    if "user" not in roles:
        raise UsageError(f"{place} has no message from the user; add one or remove the row")
    end = len(roles) - roles[::-1].index("user")
    messages = [_message(turn, place) for turn in turns[:end]]
    if not messages[-1]["content"].strip():
        raise UsageError(f"{place}: the user's last message is empty; fill it in or remove the row")
    return messages


def _role(turn: object, place: str) -> str:
    role = (turn.get("role") or turn.get("from")) if isinstance(turn, dict) else None
    if not isinstance(role, str):
        raise UsageError(
            f'{place} holds a list, but not of messages such as {{"role": "user", "content": "Hi"}}'
        )
    return _ROLES.get(folded(role), role)


def _message(turn: dict[str, Any], place: str) -> dict[str, str]:
    role, content = _role(turn, place), turn.get("content") or turn.get("value") or ""
    if role not in _ROLES or turn.get("tool_calls"):
        raise UsageError(
            f"{place} holds a tool's call or the role {role[:30]!r}; "
            "keep to text from system, user and assistant"
        )
    parts = content if isinstance(content, list) else [content]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{place} holds a message that is not text; remove it or the row")
    return {"role": role, "content": Row(place, {"content": "".join(texts)}).exact("content")}

"""Tool calls in a reply: how each family of models writes them, for transformers to parse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from transformers.utils.chat_parsing import parse_response


@dataclass(frozen=True)
class ToolCall:
    """A function that the model asks to have called."""

    name: str
    arguments: dict[str, Any]


class CallFormat(NamedTuple):
    marks: tuple[str, ...]
    """Each begins the calls. From there on, no text is shown. `$name` stands for a tool's name."""
    field: Mapping[str, Any]
    """The `tool_calls` field of a transformers response template."""
    after_text: bool = True
    """Whether calls may follow part of an answer. Marks that are ordinary text may not."""

    def naming(self, tools: Sequence[Mapping[str, Any]]) -> "CallFormat":
        """Return the format with these tools' names in its marks."""
        functions = (tool.get("function", tool) for tool in tools)
        names = [str(each.get("name")) for each in functions if isinstance(each, Mapping)]
        marks = (mark.replace("$name", name) for mark in self.marks for name in names or ["$name"])
        return self._replace(marks=tuple(dict.fromkeys(marks)))

    def parse(self, text: str, tools: Sequence[Mapping[str, Any]]) -> tuple[list[ToolCall], str]:
        """The calls in `text`, and whatever else it says. If one is malformed, all is text."""
        template = {
            "start_anchor": self.marks[0],
            "fields": {"tool_calls": self.field, "content": {"repeats": True, "join": ""}},
        }
        try:
            parsed = parse_response(text, template, prefix="", tools=[*map(dict, tools)])
        except (KeyError, ValueError, RecursionError):
            return [], text
        calls = []
        for found in parsed.get("tool_calls", ()):
            for call in found if isinstance(found, list) else [found]:
                function = call.get("function") if isinstance(call, dict) else None
                if not isinstance(function, dict):
                    return [], text
                name, arguments = function.get("name"), function.get("arguments", {})
                if not (isinstance(name, str) and isinstance(arguments, dict)):
                    return [], text
                calls.append(ToolCall(name, arguments))
        return (calls, parsed.get("content", "")) if calls else ([], text)


def _field(opening: str, closing: str, content: str = "json", **more: Any) -> dict[str, Any]:
    named = {"name": "{name}", "arguments": "{content}"}
    function = more.pop("function", named if "?P<name>" in opening else "{content}")
    return {
        "open_pattern": opening,
        "close_pattern": closing,
        "content": content,
        "repeats": True,
        "transform": {"type": "function", "function": function},
        **more,
    }


def _tags(opening: str, closing: str, argument: str) -> dict[str, Any]:
    # Looking ahead for the closing tag keeps a call that was cut short from passing as whole.
    whole = f"{opening}(?=.*?{closing})"
    return _field(whole, closing, "xml-inline", content_args={"tag_pattern": argument})


_LISTED: dict[str, Any] = {
    "function": {"name": "{name}", "arguments": "{arguments}"},
    "transform_each": True,
}

# The first whose key is in the chat template applies.
FORMATS = {
    "<|channel|>commentary": CallFormat(  # gpt-oss names the function before or after the channel
        ("to=", "<|channel|>commentary to=", "<|channel|>analysis to="),
        _field(
            r"(?:<\|channel\|>\w+ )?to=(?:functions\.)?(?P<name>[^\s<]+).*?<\|message\|>",
            r"<\|(?:call|end)\|>(?:<\|start\|>assistant)?",
        ),
        after_text=False,
    ),
    "<atem:invoke": CallFormat(  # Muse
        ("to=$name<|message|>",),
        _tags(
            r'(?:to=\S+<\|message\|><atem:function_calls>\s*)?<atem:invoke name="(?P<name>[^"]+)">',
            r"</atem:invoke>\s*(?:</atem:function_calls>)?(?:<\|eom\|><\|start\|>assistant ?)?",
            r'<atem:parameter name="(?P<key>[^"]+)">(?P<value>.*?)</atem:parameter>',
        ),
        after_text=False,
    ),
    "<|content_invoke_tool_json|>": CallFormat(  # Inkling
        ("$name<|content_invoke_tool_json|>",),
        _field(
            r'(?P<name>[^<>\s]+)<\|content_invoke_tool_json\|>\{"name":\s*"[^"]*",\s*"args":',
            r"\}<\|end_message\|>(?:<\|message_model\|>)?",
        ),
        after_text=False,
    ),
    "<|tool_call>": CallFormat(  # Gemma 4
        ("<|tool_call>",),
        _field(
            r"<\|tool_call>call:(?P<name>[^{\s]+)",
            r"<tool_call\|>(?:<\|tool_response>.*)?",
            content_args={"unquoted_keys": True, "string_delims": [['<|"|>', '<|"|>']]},
        ),
    ),
    "<parameter=": CallFormat(  # Qwen3.5, Qwen3-Coder, Nemotron
        ("<tool_call>",),
        _tags(
            r"<tool_call>\s*<function=(?P<name>[^>\n]+)>",
            r"</function>(?:\s*</tool_call>)?",
            r"<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>",
        ),
    ),
    "<arg_key>": CallFormat(  # GLM
        ("<tool_call>",),
        _tags(
            r"<tool_call>(?P<name>[^<\s]+)",
            "</tool_call>",
            r"<arg_key>(?P<key>.*?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>",
        ),
    ),
    "<tool_call>": CallFormat(  # Qwen2.5, Qwen3, SmolLM3, Hermes
        ("<tool_call>",), _field("<tool_call>", "</tool_call>")
    ),
    "[ARGS]": CallFormat(  # Mistral
        ("[TOOL_CALLS]",),
        _field(r"\[TOOL_CALLS\](?P<name>[^\[]+)(?:\[CALL_ID\]\w*)?\[ARGS\]", r"(?=\[TOOL_CALLS\])"),
    ),
    "[TOOL_CALLS]": CallFormat(  # Mistral 7B and Nemo
        ("[TOOL_CALLS]",), _field(r"\[TOOL_CALLS\]", r"(?=\[TOOL_CALLS\])", **_LISTED)
    ),
    '"parameters": ': CallFormat(  # Llama 3
        ('{"name"', '{"type": "function"', "<|python_tag|>"),
        _field(
            r'(?:<\|python_tag\|>)?\{(?:"type": "function",)?\s*"name":\s*"(?P<name>[^"]+)",'
            r'\s*"parameters":',
            r"\}\s*\Z",
        ),
        after_text=False,
    ),
}


def call_format(tokenizer: Any, template: str) -> CallFormat | None:
    """The format that the tokenizer declares, or else the one that its chat template shows."""
    fields = (getattr(tokenizer, "response_template", None) or {}).get("fields", {})
    if isinstance(opening := fields.get("tool_calls", {}).get("open"), str):
        return CallFormat((opening,), {**fields["tool_calls"], "repeats": True})
    return next((found for sign, found in FORMATS.items() if sign in template), None)

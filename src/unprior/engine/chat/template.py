"""A tokenizer's chat template: the prompt that it makes, and the reply that this leads to."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jinja2
from transformers import PreTrainedTokenizerBase

from unprior.engine.chat.messages import Conversation, for_template
from unprior.engine.chat.tool_calls import CallFormat, call_format
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.reasoning import (
    CALLS,
    ReplyFormat,
    ReplySplitter,
    Section,
    closed,
    ends_in_header,
    openings_of,
    section_after,
)

ENDING_TOKENS = 32  # enough for any mark, even one spelled letter by letter
# Shadows the function that templates ask for today's date.
DATE_MACRO = (
    "{% macro strftime_now(format) %}{{ fixed_dates.get(format, fixed_date) }}{% endmacro %}"
)
DATE_FORMAT = re.compile(r"""strftime_now\(\s*["']([^"']*)""")
# With these, a caller could replace the template or the messages.
RESERVED = {
    *inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters,
    *("conversations", "messages", "fixed_date", "fixed_dates"),
}


class ChatTemplate:
    """Formats conversations with a tokenizer's chat template."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def text(self, messages: Conversation, date: str | None = None) -> str:
        """Return the conversation up to where its answer starts, past an empty reasoning."""
        options = Generation()
        text = self._apply(messages, options, date, tokenize=False)
        return closed(text, openings_of(self._tokenizer), self._source(options))

    def tokens(self, messages: Conversation, options: Generation) -> list[int]:
        """Tokenize a conversation. A control token's name inside a message stays plain text."""
        if options.continue_final_message and messages[-1]["role"] != "assistant":
            raise UsageError("continue_final_message needs the assistant's message to come last")
        if options.continue_final_message and self._reached(messages[-1]).kind == "reasoning":
            return self._within_reasoning(messages, options)
        how = {"sanitize_control_tokens": True, "tokenizer_kwargs": {"verbose": False}}
        return self._apply(messages, options, None, return_dict=False, **how)

    def reply_format(
        self, messages: Conversation, tokens: Sequence[int], options: Generation
    ) -> ReplyFormat:
        """Return how to read the reply to `tokens`, which are those of `messages`."""
        openings = openings_of(self._tokenizer)
        if options.continue_final_message and messages[-1].get("content"):
            start = self._reached(messages[-1])
        else:
            start = self._opened_by(tokens)
        headed = ends_in_header(self._ending(tokens))
        if calls := self.call_format(options):
            openings = {**openings, **dict.fromkeys(calls.marks, CALLS)}
        marks = calls.marks if calls and calls.after_text else ()
        return ReplyFormat(start, openings, marks, headed)

    def call_format(self, options: Generation) -> CallFormat | None:
        """Return how the model writes tool calls: None if it has no tools, or no way to."""
        found = call_format(self._tokenizer, self._source(options)) if options.tools else None
        return found and found.naming(options.tools)

    def _reached(self, message: Mapping[str, Any]) -> Section:
        """The section in which an unfinished message ends."""
        splitter = ReplySplitter(ReplyFormat(openings=openings_of(self._tokenizer)))
        splitter.add(message.get("content") or "")
        return splitter.section

    def _opened_by(self, tokens: Sequence[int]) -> Section:
        return section_after(self._ending(tokens), openings_of(self._tokenizer))

    def _ending(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens[-ENDING_TOKENS:], clean_up_tokenization_spaces=False)

    def _within_reasoning(self, messages: Conversation, options: Generation) -> list[int]:
        """For a last message such as `<think>First,`, which a template would take for an answer."""
        anew = options.model_copy(update={"continue_final_message": False, "thinking": True})
        tokens, begun = self.tokens(messages[:-1], anew), messages[-1]["content"].lstrip()
        mark = next((each for each in openings_of(self._tokenizer) if begun.startswith(each)), "")
        encode = partial(self._tokenizer.encode, add_special_tokens=False)
        thought = begun.removeprefix(mark)
        if self._opened_by(tokens).kind == "reasoning":
            mark, thought = "", thought.lstrip()
        return tokens + encode(mark) + encode(thought, split_special_tokens=True)

    def _source(self, options: Generation) -> str:
        if not self._tokenizer.chat_template:
            raise UsageError("this model has no chat template: use an instruct model")
        return self._tokenizer.get_chat_template(tools=options.tools or None)

    def _apply(
        self, messages: Conversation, options: Generation, date: str | None, **how: Any
    ) -> Any:
        """`date` is shown as it is written, whatever form the template asks for."""
        if taken := sorted(RESERVED.intersection(options.chat_template_kwargs)):
            raise UsageError(f"chat_template_kwargs cannot set {taken[0]!r}: leave it out")
        plain, template = [*map(for_template, messages)], self._source(options)
        variables = _thinking_switches(template, options.thinking) | options.chat_template_kwargs
        if "strftime_now" in template:
            forms = [] if date else DATE_FORMAT.findall(template)
            variables["fixed_dates"] = {form: options.date.strftime(form) for form in forms}
            variables["fixed_date"] = date or options.date.isoformat()
            template = DATE_MACRO + template
        try:
            return self._tokenizer.apply_chat_template(
                plain,
                tools=list(options.tools) or None,
                chat_template=template,
                add_generation_prompt=not options.continue_final_message,
                continue_final_message=options.continue_final_message,
                **variables,
                **how,
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise UsageError(f"the model's chat template refuses this prompt: {error}") from None


def _thinking_switches(template: str, thinking: bool | None) -> dict[str, Any]:
    """Templates differ in the variable that they read, and ignore the others."""
    if thinking is None:
        return {}
    switches: dict[str, Any] = {"enable_thinking": thinking, "thinking": thinking}
    if thinking and "[THINK]" in template:  # Mistral's
        switches["reasoning_effort"] = "high"
    if not thinking and "<|content_thinking|>" in template:  # Inkling's
        switches["reasoning_effort"] = "none"
    return switches

"""A tokenizer's chat template: the prompt that it makes, and the reply that this leads to."""

import inspect
import re
from collections.abc import Sequence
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
    closed,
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
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def text(self, messages: Conversation, date: str | None = None) -> str:
        """The conversation up to where its answer starts, with any reasoning closed and empty."""
        options = Generation()
        template = self._source(options)
        dated = template if date is None else DATE_MACRO + template
        text = self._apply(
            messages, options, dated, tokenize=False, fixed_date=date, fixed_dates={}
        )
        return closed(text, openings_of(self._tokenizer), template)

    def tokens(self, messages: Conversation, options: Generation) -> list[int]:
        """The prompt for a reply. A control token's name inside a message stays plain text."""
        template, dates = self._source(options), {}
        if "strftime_now" in template:
            written = {each: options.date.strftime(each) for each in DATE_FORMAT.findall(template)}
            dates = {"fixed_date": options.date.isoformat(), "fixed_dates": written}
            template = DATE_MACRO + template
        return self._apply(
            messages,
            options,
            template,
            return_dict=False,
            sanitize_control_tokens=True,
            tokenizer_kwargs={"verbose": False},
            **dates,
        )

    def reply_format(
        self, messages: Conversation, tokens: Sequence[int], options: Generation
    ) -> ReplyFormat:
        """How to read the reply to `tokens`, which are those of `messages`."""
        openings = openings_of(self._tokenizer)
        if options.continue_final_message and (begun := messages[-1].get("content")):
            splitter = ReplySplitter(ReplyFormat(openings=openings))
            splitter.add(begun)
            start = splitter.section
        else:
            start = section_after(self._tokenizer.decode(tokens[-ENDING_TOKENS:]), openings)
        if calls := self.call_format(options):
            openings = {**openings, **dict.fromkeys(calls.marks, CALLS)}
        return ReplyFormat(start, openings, calls.marks if calls and calls.after_text else ())

    def call_format(self, options: Generation) -> CallFormat | None:
        """None without tools, or for a model that has no way to call them."""
        return call_format(self._tokenizer, self._source(options)) if options.tools else None

    def _source(self, options: Generation) -> str:
        return self._tokenizer.get_chat_template(tools=options.tools or None)

    def _apply(self, messages: Conversation, options: Generation, template: str, **how: Any) -> Any:
        if taken := sorted(RESERVED.intersection(options.chat_template_kwargs)):
            raise UsageError(f"chat_template_kwargs cannot set {taken[0]!r}: leave it out")
        if options.continue_final_message and messages[-1]["role"] != "assistant":
            raise UsageError("continue_final_message needs the assistant's message to come last")
        plain = [*map(for_template, messages)]
        variables = _thinking_switches(template, options.thinking) | options.chat_template_kwargs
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
    return switches

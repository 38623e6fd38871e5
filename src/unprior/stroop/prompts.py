"""The text that a model sees, and where the definition and the query stand in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from string import Formatter
from typing import TYPE_CHECKING

from unprior.engine import PromptTokenizer, shared_length
from unprior.errors import UsageError
from unprior.stroop.stimuli import Item, Style

if TYPE_CHECKING:
    from unprior.engine import Model

Span = tuple[int, int]
"""Characters from start up to end, as in a slice."""
Chat = Callable[[list[dict[str, str]]], str]
"""Turns messages into text that ends with the opened assistant's turn: `Model.render_chat`."""

TEMPLATE_DATE = "2025-01-01"  # for templates that state the date, so that runs repeat
PROBE_REQUEST = "Complete the sentence."
CUE_REQUEST = "Answer with one word."


@dataclass(frozen=True)
class StroopPrompt:
    """The spans cover the bare words, without a leading space or quotation marks."""

    text: str
    subject: Span
    target: Span
    query: Span


def chat_of(model: "Model", wanted: bool) -> Chat | None:
    if not (wanted and model.has_chat_template):
        return None
    return partial(model.render_chat, date=TEMPLATE_DATE)


def encode(model: "Model", chat: Chat | None, prompts: Sequence[str]) -> list[list[int]]:
    """Tokenize the prompts. A chat template brings its own BOS token."""
    return model.prompt_tokenizer.bare(prompts) if chat else model.encode_prompts(prompts)


def word_tokens(encoder: PromptTokenizer, words: Sequence[str]) -> list[list[int]]:
    """Tokenize each word after another, since some tokenizers treat a text's start differently."""
    lead, *spelled = encoder.bare(["is", *(f"is {word}" for word in words)])
    return [tokens[shared_length(lead, tokens) :] or tokens for tokens in spelled]


def answers(item: Item) -> tuple[str, str]:
    """The two continuations whose margin is measured: the target's, then the distractor's."""
    return f" {item.target}", f" {item.distractor}"


def render(
    style: Style, item: Item, neutral: str | None = None, chat: Chat | None = None, filler: str = ""
) -> StroopPrompt:
    """The conflict prompt or, given `neutral`, the control with that word in the word's place.

    `filler` goes on a line of its own before the query's line. Under `chat`, the last line opens
    the assistant's turn, so that the answer is a natural continuation of it.
    """
    values = {"word": neutral or item.word, "target": item.target, "relation": item.relation}
    prompt = _fill(style.template, values)
    if filler:
        query_line = prompt.text.rfind("\n", 0, prompt.query[0]) + 1
        if query_line < max(prompt.subject[1], prompt.target[1]):
            raise UsageError(
                f"style {style.name!r} has its definition and query on one line, which leaves no "
                "room for --distance: break the line between them"
            )
        prompt = _splice(prompt, query_line, query_line, filler + "\n")
    return _in_chat(prompt, chat) if chat else prompt


def prior_probe(item: Item, chat: Chat | None = None) -> str:
    """Asks about the word with no definition, to find the strength of its usual meaning."""
    return opening(PROBE_REQUEST, chat) + f"{item.relation} {item.word} is"


def answer_cue(chat: Chat | None = None) -> str:
    """Asks nothing, to find which of two answers the model likes better anyway."""
    return opening(CUE_REQUEST, chat) + "Answer:"


def opening(request: str, chat: Chat | None) -> str:
    """What goes before a probe: under a chat template, a user's turn with this request."""
    return chat([{"role": "user", "content": request}]) if chat else ""


def _fill(template: str, values: dict[str, str]) -> StroopPrompt:
    text = ""
    spans: dict[str, list[Span]] = {name: [] for name in values}
    for literal, name, _, _ in Formatter().parse(template):
        text += literal
        if name:
            spans[name].append((len(text), len(text) + len(values[name])))
            text += values[name]
    return StroopPrompt(text, spans["word"][0], spans["target"][0], spans["word"][-1])


def _in_chat(prompt: StroopPrompt, chat: Chat) -> StroopPrompt:
    body, _, cue = prompt.text.rpartition("\n")
    request = body.rstrip()  # many chat templates trim a message
    if not request:
        return _splice(prompt, 0, 0, opening(PROBE_REQUEST, chat))
    before, found, after = opening(request, chat).rpartition(request)
    if not found:
        raise UsageError("this model's chat template rewrites the user's message: pass --no-chat")
    prompt = _splice(prompt, len(request), len(prompt.text) - len(cue), after)
    return _splice(prompt, 0, 0, before)


def _splice(prompt: StroopPrompt, start: int, end: int, text: str) -> StroopPrompt:
    """Put `text` in place of the characters from `start` to `end`; later spans move along."""
    shift = len(text) - (end - start)
    spans = (
        (first + shift, last + shift) if first >= end else (first, last)
        for first, last in (prompt.subject, prompt.target, prompt.query)
    )
    return StroopPrompt(prompt.text[:start] + text + prompt.text[end:], *spans)

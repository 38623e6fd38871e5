"""Reads a server's chat response: the answer, the thinking before it, and its likelihood."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from unprior.client.requests import SampledText
from unprior.sampling.reasoning import opened_by_template, split_reply

_SURE_TOKENS = 4  # after the first; no real model is exactly sure of more in a whole reply


def read_response(response: Any, starts_thinking: Callable[[], bool]) -> list[SampledText]:
    """Return the samples in a response, which is parsed JSON.

    `starts_thinking` tells whether a reply that is cut off before any mark is all reasoning.
    """
    first, *others = choices = response["choices"]
    if not others:
        tokens = (response.get("usage") or {}).get("completion_tokens")
        return [_sample(first, tokens, starts_thinking)]
    # The usage is their sum, so a choice's tokens are counted by its log-probabilities.
    return [_sample(each, len(each["logprobs"]["content"]), starts_thinking) for each in choices]


def _sample(choice: Any, tokens: int | None, starts_thinking: Callable[[], bool]) -> SampledText:
    message = choice.get("message") or {"content": choice["text"]}
    content = message.get("content") or ""
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    if isinstance(content, list):  # Mistral's API gives thinking and answer as parts
        thought = "".join(_text(part["thinking"]) for part in content if "thinking" in part)
        content = _text(content)
    if not thought:  # the server may have left it in the text
        whole = _whole_characters(content)
        content, thought, _ = split_reply(whole)
        if content == whole and choice.get("finish_reason") == "length" and starts_thinking():
            content, thought = "", whole.strip()
    return SampledText(
        text=_whole_characters(content),
        finish_reason=choice.get("finish_reason") or "stop",
        tokens=tokens,
        logprob=_mean_logprob((choice.get("logprobs") or {}).get("content") or []),
        reasoning=_whole_characters(thought),
    )


def has_unopened_thinking(response: Any) -> bool:
    """Whether the text closes reasoning that the template opened and the server left in it."""
    content = response["choices"][0]["message"].get("content")
    return isinstance(content, str) and opened_by_template(content)


def _text(parts: Sequence[Any]) -> str:
    return "".join(part.get("text", "") for part in parts)


def _whole_characters(text: str) -> str:
    """JSON can carry half a character, which no file could hold."""
    return text.encode(errors="replace").decode()


def _mean_logprob(tokens: Sequence[Any]) -> float | None:
    """None if any is made up. With a draft model, llama-server gives 0 and no likeliest token."""
    known = [token for token in tokens if token.get("logprob") is not None]
    logprobs = [token["logprob"] for token in known]
    made_up = any(token["logprob"] == 0 and not token.get("top_logprobs") for token in known)
    if made_up or not logprobs or (len(logprobs[1:]) > _SURE_TOKENS and not any(logprobs[1:])):
        return None
    return fmean(logprobs)

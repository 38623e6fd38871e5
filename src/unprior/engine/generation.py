"""`generate` and `stream`: samples for many prompts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Protocol, TypeGuard

import numpy as np

from unprior.engine.chat.messages import Conversation, for_template, is_message, messages_of
from unprior.engine.decoding.distinct import DistinctRequest
from unprior.engine.decoding.request import Completion, EncodedPrompt, Mix, Request
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.decoding.siblings import Siblings
from unprior.engine.decoding.steered import SteeredRequest
from unprior.engine.intervention import Patch, under_patches
from unprior.engine.model import Model, checked_model
from unprior.engine.settings import Generation
from unprior.engine.tokenization import listed
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import Sampling

Prompt = str | Conversation | Sequence[int]
Prompts = str | Conversation | Iterable[Prompt]
Samplings = Sampling | Iterable[Sampling] | None


@dataclass(frozen=True)
class Update:
    """New text for one sample. A sample's last update carries its completion."""

    prompt: int
    sample: int
    text: str
    """More of the answer."""
    completion: Completion | None
    reasoning: str = ""
    """More of the reasoning, which comes before `text`."""


class Guide(Protocol):
    """Steers sampling by what the model would say in other contexts."""

    def contexts(
        self, prompt: str | Conversation, encode: Callable[[str | Conversation], EncodedPrompt]
    ) -> list[EncodedPrompt]:
        """Return the contexts that share each token.

        Seeds, penalties and logprobs follow the first.
        """

    def mix(self) -> Mix | None:
        """Return a fresh mix for one sample. Its logits go through the whole sampler chain."""


def generate(
    model: Model,
    prompts: Prompts,
    sampling: Samplings = None,
    *,
    guide: Guide | None = None,
    patches: Patch | Iterable[Patch] | None = None,
    **options: Any,
) -> list[list[Completion]]:
    """Return `n` completions for each prompt.

    A prompt is a string, a list of chat messages or a list of token ids. `sampling` is one setting
    for all prompts, or one for each. The options are the fields of `Generation`, such as `n`,
    `max_tokens`, `stop`, `seed`, `chat`, `thinking`, `tools`, `distinct`, `ban` and `json_schema`.
    All `patches` apply together, to every sample.
    """
    settings = Generation(**options)
    return list(generate_each(model, prompts, sampling, settings, guide=guide, patches=patches))


def stream(
    model: Model,
    prompts: Prompts,
    sampling: Samplings = None,
    *,
    guide: Guide | None = None,
    patches: Patch | Iterable[Patch] | None = None,
    **options: Any,
) -> Iterator[Update]:
    """Generate as `generate` does, and yield the text as it is made."""
    settings = Generation(**options)
    return decode(model, prompts, sampling, settings, streamed=True, guide=guide, patches=patches)


def generate_each(
    model: Model, prompts: Prompts, sampling: Samplings, options: Generation, **how: Any
) -> Iterator[list[Completion]]:
    """Yield each prompt's completions, in order. The keywords are those of `decode`."""
    return in_order(decode(model, prompts, sampling, options, **how), options.n)


def completions(model: Model, requests: Iterable[Request]) -> Iterator[Completion]:
    """Yield each request's completion, as soon as it and all earlier ones are done."""
    return (done for [done] in in_order(_updates(Scheduler(model), requests, 1), 1))


def decode(
    model: Model,
    prompts: Prompts,
    sampling: Samplings,
    options: Generation,
    *,
    streamed: bool = False,
    guide: Guide | None = None,
    patches: Patch | Iterable[Patch] | None = None,
    firsts: Iterable[int] | None = None,
    scheduler: Scheduler | None = None,
) -> Iterator[Update]:
    """Check every prompt at once, then generate as the updates are read.

    For a part of a longer list of prompts, `firsts` is that part of its `first_numbers`. A
    `scheduler` from an earlier call still holds the prefixes that it computed.
    """
    given = [prompts] if isinstance(prompts, str) else listed(prompts, "prompts")
    if given and all(map(is_message, given)):
        given = [given]  # one conversation
    options = options.seeded()
    encoded = list(_encoded(checked_model(model), given, options, guide))
    every_context = (context.tokens for contexts in encoded for context in contexts)
    model = under_patches(model, patches, every_context, options.max_tokens - 1)
    scheduler = Scheduler(model) if patches or not scheduler else scheduler
    firsts = _firsts(encoded, options) if firsts is None else firsts
    samplings = _per_prompt(sampling, len(given))
    for each in set(samplings):
        each.check_ids(model.vocab_size)
    requests = (
        request
        for contexts, each, first in zip(encoded, samplings, firsts, strict=True)
        for request in _requests(model, contexts, each, options, guide, streamed, first)
    )
    return _updates(scheduler, requests, options.n)


def _updates(scheduler: Scheduler, requests: Iterable[Request], n: int) -> Iterator[Update]:
    unfinished: dict[int, Request] = {}
    remembered = (unfinished.setdefault(*numbered) for numbered in enumerate(requests))
    for number, text, completion in scheduler.run(remembered):
        request = unfinished.pop(number) if completion else unfinished[number]
        yield Update(*divmod(number, n), text, completion, request.take_reasoning())


def first_numbers(
    model: Model, prompts: Sequence[Prompt], options: Generation, guide: Guide | None
) -> list[int]:
    """Check every prompt, and number its first sample. Needs no weights."""
    return list(_firsts(_encoded(model, prompts, options, guide), options))


def in_order(updates: Iterable[Update], n: int) -> Iterator[list[Completion]]:
    """Yield each prompt's completions, as soon as they and all earlier prompts' are done."""
    done: dict[int, dict[int, Completion]] = {}
    prompt = 0
    for update in updates:
        if update.completion:
            done.setdefault(update.prompt, {})[update.sample] = update.completion
        while len(done.get(prompt, ())) == n:
            yield [completion for _, completion in sorted(done.pop(prompt).items())]
            prompt += 1


def requests_for(
    model: Model,
    prompt: Prompt,
    sampling: Sampling,
    options: Generation,
    *,
    guide: Guide | None = None,
    streamed: bool = False,
    first: int = 0,
) -> list[Request]:
    """Return one prompt's `n` requests, numbered from `first`. They give what `generate` gives."""
    contexts = _contexts(model, prompt, "the prompt", options, guide)
    return list(_requests(model, contexts, sampling, options.seeded(), guide, streamed, first))


def samplers_for(
    prompt: EncodedPrompt, sampling: Sampling, options: Generation, first: int = 0
) -> Iterator[Sampler]:
    """Yield `n` samplers, whose draws follow from the seed, the prompt and the sample's number."""
    identity = int.from_bytes(_identity(prompt, options.seeded()))
    for number in range(first, first + options.n):
        yield Sampler(sampling, np.random.default_rng([number, identity]))


def _identity(prompt: EncodedPrompt, options: Generation) -> bytes:
    return hashlib.sha256(f"{options.seed} {list(prompt.tokens)}".encode()).digest()


def _firsts(encoded: Iterable[list[EncodedPrompt]], options: Generation) -> Iterator[int]:
    """Yield the number of each prompt's first sample. A prompt given twice goes on counting."""
    drawn: Counter[bytes] = Counter()
    for prompt, *_ in encoded:
        identity = _identity(prompt, options)
        yield drawn[identity]
        drawn[identity] += options.n


def _encoded(
    model: Model, prompts: Sequence[Prompt], options: Generation, guide: Guide | None
) -> Iterator[list[EncodedPrompt]]:
    for number, prompt in enumerate(prompts, 1):
        name = "the prompt" if len(prompts) == 1 else f"prompt {number}"
        yield _contexts(model, prompt, name, options, guide)


def _contexts(
    model: Model, prompt: Prompt, name: str, options: Generation, guide: Guide | None
) -> list[EncodedPrompt]:
    if guide is None:
        return [encode_prompt(model, prompt, name, options)]
    if _is_token_ids(prompt):
        raise UsageError(f"{name} is token ids, and guidance needs text: give the prompt as text")
    if options.system is not None or not isinstance(prompt, str):
        encode_prompt(model, prompt, name, options)
        # The guide should see all that the model will, and text in every message.
        prompt = [*map(for_template, messages_of(prompt, options.system, name))]
        options = options.model_copy(update={"system": None})
    return guide.contexts(prompt, lambda text: encode_prompt(model, text, name, options))


def _requests(
    model: Model,
    contexts: list[EncodedPrompt],
    sampling: Sampling,
    options: Generation,
    guide: Guide | None,
    streamed: bool,
    first: int = 0,
) -> Iterator[Request]:
    kind: Callable[..., Request] = Request
    if options.distinct:
        kind = partial(DistinctRequest, siblings=Siblings.of(model, contexts[0], options))
    elif options.ban or options.json_schema is not None:
        kind = SteeredRequest
    for number, sampler in enumerate(samplers_for(contexts[0], sampling, options, first)):
        mix = None if guide is None else guide.mix()
        request = kind(model, contexts, sampler, options, mix=mix, streamed=streamed)
        if options.distinct and not number:  # in step, they take words in a fixed order
            request.starts_with = options.n
        yield request


def _per_prompt(sampling: Samplings, count: int) -> list[Sampling]:
    if sampling is None or isinstance(sampling, Sampling):
        return [sampling or Sampling()] * count
    samplings = list(sampling) if isinstance(sampling, Iterable) else []
    if len(samplings) != count or not all(isinstance(each, Sampling) for each in samplings):
        raise UsageError(f"sampling should be one Sampling, or one for each of {count} prompts")
    return samplings


def encode_prompt(model: Model, prompt: Prompt, name: str, options: Generation) -> EncodedPrompt:
    """Tokenize a prompt as `generate` does, and check that it fits. Errors call it `name`."""
    _check_ids(model, options.stop_token_ids, "stop_token_ids")
    if _is_token_ids(prompt):
        if options.system is not None or options.tools or options.continue_final_message:
            raise UsageError(f"{name} is token ids, to which no chat option applies: give messages")
        _check_ids(model, prompt, name)
        return EncodedPrompt.checked(model, prompt, options, name)
    chat = options.chat and model.has_chat_template
    tokenizer = model.prompt_tokenizer
    if isinstance(prompt, str) and not (
        prompt.strip() if chat or model.is_encoder_decoder else prompt
    ):
        return EncodedPrompt.checked(model, [], options, name)
    messages = messages_of(prompt, options.system, name)
    if chat:
        tokens = tokenizer.conversation(messages, options)
        reply_format = tokenizer.template.reply_format(messages, tokens, options)
        continued = options.continue_final_message
        encoded = EncodedPrompt.checked(model, tokens, options, name, continued, reply_format)
        return replace(encoded, messages=_texts(messages)) if options.distinct else encoded
    if not isinstance(prompt, str) or options.system is not None or options.continue_final_message:
        raise UsageError(
            "messages and system prompts need a chat template, and "
            + ("this model has none: use an instruct model" if options.chat else "chat is off")
        )
    if model.is_encoder_decoder:
        [tokens] = tokenizer.sources([prompt])
    else:
        [tokens] = tokenizer.prompts([prompt], options.add_bos_token)
    return EncodedPrompt.checked(model, tokens, options, name)


def _texts(messages: Conversation) -> tuple[str, ...]:
    ordered = sorted(messages, key=lambda message: message["role"] == "user")
    return tuple(str(for_template(message).get("content") or "") for message in ordered)


def _is_token_ids(prompt: object) -> TypeGuard[Sequence[int]]:
    if not (isinstance(prompt, list | tuple) and prompt):
        return False
    kinds = set(map(type, prompt))
    return bool not in kinds and all(issubclass(kind, Integral) for kind in kinds)


def _check_ids(model: Model, tokens: Sequence[int], name: str) -> None:
    for token in (min(tokens, default=0), max(tokens, default=0)):
        if not 0 <= token < model.vocab_size:
            raise UsageError(
                f"{name} holds the id {token}, but the model's ids run from 0 to "
                f"{model.vocab_size - 1:,}"
            )

"""`generate` and `stream`: samples for many prompts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from unprior.engine.decoding.request import Completion, EncodedPrompt, Mix, Request
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.engine.tokenization import Conversation
from unprior.errors import UsageError
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import Sampling

Prompts = str | Conversation | Iterable[str | Conversation]
Samplings = Sampling | Iterable[Sampling] | None


@dataclass(frozen=True)
class Update:
    """New text for one sample. A sample's last update carries its completion."""

    prompt: int
    sample: int
    text: str
    completion: Completion | None


class Guide(Protocol):
    """Steers sampling by what the model would say in other contexts."""

    def contexts(
        self, prompt: str | Conversation, encode: Callable[[str | Conversation], EncodedPrompt]
    ) -> list[EncodedPrompt]:
        """The contexts that share each token. Seeds, penalties and logprobs follow the first."""

    def mix(self) -> Mix | None:
        """A fresh mix for one sample. Its logits go through the whole sampler chain."""


def generate(
    model: Model,
    prompts: Prompts,
    sampling: Samplings = None,
    *,
    guide: Guide | None = None,
    **options: Any,
) -> list[list[Completion]]:
    """For each prompt, its `n` completions.

    A prompt is a string or a list of chat messages. `sampling` is one setting for all prompts, or
    one for each. The options are the fields of `Generation`: `n`, `max_tokens`, `min_tokens`,
    `stop`, `seed`, `chat`, `system`, `explain` and `logprobs`.
    """
    return list(generate_each(model, prompts, sampling, Generation(**options), guide=guide))


def stream(
    model: Model,
    prompts: Prompts,
    sampling: Samplings = None,
    *,
    guide: Guide | None = None,
    **options: Any,
) -> Iterator[Update]:
    """As `generate`, but yields text as it comes."""
    return decode(model, prompts, sampling, Generation(**options), streamed=True, guide=guide)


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
    firsts: Iterable[int] | None = None,
    scheduler: Scheduler | None = None,
) -> Iterator[Update]:
    """Check every prompt at once, then generate as the updates are read.

    For a part of a longer list of prompts, `firsts` is that part of its `first_numbers`. A
    `scheduler` from an earlier call still holds the prefixes that it computed.
    """
    given: list[Any] = (
        list(prompts)
        if isinstance(prompts, Iterable) and not isinstance(prompts, str)
        else [prompts]
    )
    if given and all(map(_is_message, given)):
        given = [given]  # one conversation
    scheduler, options = scheduler or Scheduler(model), options.seeded()
    encoded = list(_encoded(model, given, options, guide))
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
    for number, text, completion in scheduler.run(requests):
        yield Update(*divmod(number, n), text, completion)


def first_numbers(
    model: Model, prompts: Sequence[str | Conversation], options: Generation, guide: Guide | None
) -> list[int]:
    """Check every prompt, and number its first sample. Needs no weights."""
    return list(_firsts(_encoded(model, prompts, options, guide), options))


def in_order(updates: Iterable[Update], n: int) -> Iterator[list[Completion]]:
    """Each prompt's completions, as soon as they and those of all earlier prompts are done."""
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
    prompt: str | Conversation,
    sampling: Sampling,
    options: Generation,
    *,
    guide: Guide | None = None,
    streamed: bool = False,
    name: str = "the prompt",
) -> list[Request]:
    """One prompt's `n` requests, which give what `generate` gives it."""
    contexts = _contexts(model, prompt, name, options, guide)
    return list(_requests(model, contexts, sampling, options.seeded(), guide, streamed))


def samplers_for(
    prompt: EncodedPrompt, sampling: Sampling, options: Generation, first: int = 0
) -> Iterator[Sampler]:
    """A sample's draws follow from the seed, its prompt and its number among that prompt's."""
    identity = int.from_bytes(_identity(prompt, options.seeded()))
    for number in range(first, first + options.n):
        yield Sampler(sampling, np.random.default_rng([number, identity]))


def _identity(prompt: EncodedPrompt, options: Generation) -> bytes:
    return hashlib.sha256(f"{options.seed} {list(prompt.tokens)}".encode()).digest()


def _firsts(encoded: Iterable[list[EncodedPrompt]], options: Generation) -> Iterator[int]:
    """The number of each prompt's first sample: a prompt given twice goes on counting."""
    drawn: Counter[bytes] = Counter()
    for prompt, *_ in encoded:
        identity = _identity(prompt, options)
        yield drawn[identity]
        drawn[identity] += options.n


def _encoded(
    model: Model, prompts: Sequence[str | Conversation], options: Generation, guide: Guide | None
) -> Iterator[list[EncodedPrompt]]:
    for number, prompt in enumerate(prompts, 1):
        name = "the prompt" if len(prompts) == 1 else f"prompt {number}"
        yield _contexts(model, prompt, name, options, guide)


def _contexts(
    model: Model, prompt: str | Conversation, name: str, options: Generation, guide: Guide | None
) -> list[EncodedPrompt]:
    if guide is None:
        return [encode_prompt(model, prompt, name, options)]
    if options.system is not None:  # the guide should see all that the model will
        encode_prompt(model, prompt, name, options)
        prompt = _messages(prompt, options.system, name)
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
    for sampler in samplers_for(contexts[0], sampling, options, first):
        mix = None if guide is None else guide.mix()
        yield Request(model, contexts, sampler, options, mix=mix, streamed=streamed)


def _per_prompt(sampling: Samplings, count: int) -> list[Sampling]:
    if sampling is None or isinstance(sampling, Sampling):
        return [sampling or Sampling()] * count
    samplings = list(sampling) if isinstance(sampling, Iterable) else []
    if len(samplings) != count or not all(isinstance(each, Sampling) for each in samplings):
        raise UsageError(f"sampling should be one Sampling, or one for each of {count} prompts")
    return samplings


def encode_prompt(
    model: Model, prompt: str | Conversation, name: str, options: Generation
) -> EncodedPrompt:
    """Text or messages as `generate` reads them. Errors call the prompt `name`."""
    chat = options.chat and model.has_chat_template
    if isinstance(prompt, str) and not (
        prompt.strip() if chat or model.is_encoder_decoder else prompt
    ):
        tokens = []
    elif chat:
        tokens = model.prompt_tokenizer.conversation(_messages(prompt, options.system, name))
    elif isinstance(prompt, str) and options.system is None:
        [tokens] = model.encode_prompts([prompt])
    else:
        raise UsageError(
            "messages and system prompts need a chat template, and "
            + ("this model has none: use an instruct model" if options.chat else "chat is off")
        )
    return EncodedPrompt.checked(model, tokens, options, name, continued=not chat)


def _messages(prompt: str | Conversation, system: str | None, name: str) -> Conversation:
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not (isinstance(messages, list | tuple) and messages and all(map(_is_message, messages))):
        raise UsageError(
            f"{name} should be a string, or a list of messages that each have a role and a content"
        )
    return messages if system is None else [{"role": "system", "content": system}, *messages]


def _is_message(thing: object) -> bool:
    return isinstance(thing, Mapping) and all(
        isinstance(thing.get(key), str) for key in ("role", "content")
    )

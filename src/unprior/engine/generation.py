"""`generate` and `stream`: samples for many prompts."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unprior.engine.decoder import Decoder
from unprior.engine.model import Model
from unprior.engine.request import Completion, Prompt, Request
from unprior.engine.settings import Generation
from unprior.engine.text import Conversation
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


def generate(
    model: Model, prompts: Prompts, sampling: Samplings = None, **options: Any
) -> list[list[Completion]]:
    """For each prompt, its `n` completions.

    A prompt is a string or a list of chat messages. `sampling` is one setting for all prompts, or
    one for each. The options are the fields of `Generation`: `n`, `max_tokens`, `min_tokens`,
    `stop`, `seed`, `chat`, `system` and `explain`.
    """
    generation = Generation(**options)
    updates = decode(Decoder(model), prompts, sampling, generation, streamed=False)
    return list(in_order(updates, generation.n))


def stream(
    model: Model, prompts: Prompts, sampling: Samplings = None, **options: Any
) -> Iterator[Update]:
    """As `generate`, but yields text as it comes."""
    return decode(Decoder(model), prompts, sampling, Generation(**options), streamed=True)


def decode(
    decoder: Decoder, prompts: Prompts, sampling: Samplings, options: Generation, *, streamed: bool
) -> Iterator[Update]:
    """Check every prompt at once; generate as the result is read."""
    given: list[Any] = (
        list(prompts)
        if isinstance(prompts, Iterable) and not isinstance(prompts, str)
        else [prompts]
    )
    if given and all(map(_is_message, given)):
        given = [given]  # one conversation
    names = ["the prompt"] if len(given) == 1 else [f"prompt {n + 1}" for n in range(len(given))]
    encoded = [_encode(decoder.model, *named, options) for named in zip(given, names, strict=True)]
    options = options.seeded()
    requests = (
        Request(decoder.model, [prompt], sampler, options, streamed=streamed)
        for prompt, sampler in _samplers(encoded, _per_prompt(sampling, len(given)), options)
    )
    return (
        Update(*divmod(number, options.n), text, completion)
        for number, text, completion in decoder.run(requests)
    )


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


def _samplers(
    prompts: list[Prompt], samplings: list[Sampling], options: Generation
) -> Iterator[tuple[Prompt, Sampler]]:
    """A sample's draws follow from the seed, its prompt and its number among that prompt's."""
    drawn: Counter[bytes] = Counter()
    for prompt, sampling in zip(prompts, samplings, strict=True):
        identity = hashlib.sha256(f"{options.seed} {list(prompt.tokens)}".encode()).digest()
        for _ in range(options.n):
            random = np.random.default_rng([drawn[identity], int.from_bytes(identity)])
            drawn[identity] += 1
            yield prompt, Sampler(sampling, random)


def _per_prompt(sampling: Samplings, count: int) -> list[Sampling]:
    if sampling is None or isinstance(sampling, Sampling):
        return [sampling or Sampling()] * count
    samplings = list(sampling) if isinstance(sampling, Iterable) else []
    if len(samplings) != count or not all(isinstance(each, Sampling) for each in samplings):
        raise UsageError(f"sampling should be one Sampling, or one for each of {count} prompts")
    return samplings


def _encode(model: Model, prompt: str | Conversation, name: str, options: Generation) -> Prompt:
    chat = options.chat and model.has_chat_template
    if isinstance(prompt, str) and not (
        prompt.strip() if chat or model.is_encoder_decoder else prompt
    ):
        tokens = []
    elif chat:
        tokens = model.encoder.conversation(_messages(prompt, options.system, name))
    elif isinstance(prompt, str) and options.system is None:
        [tokens] = model.encode_prompts([prompt])
    else:
        raise UsageError(
            "messages and system prompts need a chat template, and "
            + ("this model has none: use an instruct model" if options.chat else "chat is off")
        )
    return Prompt.checked(model, tokens, options, name, continued=not chat)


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

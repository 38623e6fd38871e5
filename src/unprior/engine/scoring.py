"""`score`: how likely a model finds given continuations."""

import math
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from unprior.engine.intervention import Patch, under_patches
from unprior.engine.model import Model, checked_model
from unprior.engine.runners.base import Context, inference, open_in_batches, summed
from unprior.engine.runners.limits import after_overflow, limits_for
from unprior.engine.tokenization import checked_pairs, shared_length
from unprior.errors import UsageError

TOKENIZED_TOGETHER = 256


class Scored(NamedTuple):
    """A prompt and the continuation to score, as tokens."""

    prompt: Sequence[int]
    continuation: Sequence[int]
    given: Sequence[int] = ()
    """How the reply begins, before the continuation. It is read and not scored."""


def score(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    *,
    patches: Patch | Iterable[Patch] | None = None,
    chat_formatted: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[float]:
    """The summed log-probability of each continuation, given its prompt.

    The two are tokenised together, and a token that spans the join counts as continuation.
    `chat_formatted` says that the prompts come from `Model.render_chat`, and so need no BOS.
    All `patches` apply together, to every pair.
    """
    checked = checked_pairs(pairs, "(prompt, continuation)")
    items = list(encode_pairs(model, checked, chat_formatted))
    beyond = max((len(item.continuation) for item in items), default=1) - 1
    model = under_patches(model, patches, (item.prompt for item in items), beyond)
    return score_tokens(model, items, progress)


def encode_pairs(
    model: Model, pairs: list[tuple[str, str]], chat_formatted: bool
) -> Iterator[Scored]:
    """Tokenize pairs for `score`, and check that each fits the model."""
    checked_model(model)
    encode = model.prompt_tokenizer.bare if chat_formatted else model.encode_prompts
    for first in range(0, len(pairs), TOKENIZED_TOGETHER):
        chunk = pairs[first : first + TOKENIZED_TOGETHER]
        distinct = list({prompt for prompt, _ in chunk})
        tokens_of = dict(zip(distinct, encode(distinct), strict=True))
        if model.is_encoder_decoder:
            wholes = model.prompt_tokenizer.bare([continuation for _, continuation in chunk])
        else:
            wholes = encode([prompt + continuation for prompt, continuation in chunk])
        for number, ((text, _), whole) in enumerate(zip(chunk, wholes, strict=True), first + 1):
            yield _split(model, text, tokens_of[text], whole, f"pair {number}")


def _split(model: Model, text: str, prompt: list[int], whole: list[int], name: str) -> Scored:
    if model.is_encoder_decoder:
        continuation = whole
        model.room_after(max(len(prompt), len(continuation)), name)
    else:
        shared = shared_length(prompt, whole)
        prompt, continuation = whole[:shared], whole[shared:]
        if not prompt and not text.strip() and model.tokenizer.bos_token_id is not None:
            prompt = [model.tokenizer.bos_token_id]
        model.room_after(len(prompt) + len(continuation), name)
    if not continuation:
        raise UsageError(f"{name} has no continuation to score: give at least one token")
    if not prompt:
        raise UsageError(
            f"{name} has no whole token before its continuation, and no BOS token can stand in: "
            "give a longer prompt"
        )
    return Scored(array("i", prompt), array("i", continuation))


@inference()
def score_tokens(
    model: Model, items: Sequence[Scored], progress: Callable[[int, int], None] | None = None
) -> list[float]:
    """`score` for pairs that are already tokenized."""
    backend, limits, most_rows = model.backend(), limits_for(model.device), sys.maxsize
    order = sorted(range(len(items)), key=lambda index: _sort_key(model, items[index]))
    scores, done, most_tokens = [0.0] * len(items), 0, model.batch_tokens()
    while True:
        runner = backend.new_runner(limits=limits)
        contexts = (_context(model, items[index]) for index in order[done:])
        with suppress(torch.OutOfMemoryError):
            for batch in open_in_batches(runner, contexts, most_tokens, most_rows):
                indices = order[done : done + len(batch)]
                continuations = [items[index].continuation for index in indices]
                totals = summed(runner.run(batch, last=True), continuations)[:, 0].tolist()
                for index, total in zip(indices, totals, strict=True):
                    # No mask hides NaN, so it may have come from another text of the batch.
                    spread = math.isnan(total) and len(batch) > 1
                    scores[index] = score_tokens(model, [items[index]])[0] if spread else total
                done += len(batch)
                if progress:
                    progress(done, len(items))
            return scores
        tokens = len(batch[0].source) + len(batch[0].tokens)
        limits, most_rows = after_overflow(limits, len(batch), tokens, model.device)


def _sort_key(
    model: Model, item: Scored
) -> tuple[int, Sequence[int], Sequence[int], Sequence[int]]:
    """A sort key that batches common prefixes together, and decoder inputs of like length."""
    length = len(item.given) + len(item.continuation) if model.is_encoder_decoder else 0
    return length, item.prompt, item.given, item.continuation


def _context(model: Model, item: Scored) -> Context:
    context = model.context(item.prompt)
    context.tokens += [*item.given, *item.continuation[:-1]]
    context.reads = len(item.continuation)
    return context

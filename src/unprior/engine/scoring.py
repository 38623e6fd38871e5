"""`score`: how likely a model finds given continuations."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

import torch

from unprior.engine.limits import limits_for
from unprior.engine.model import Model
from unprior.engine.runner import Context, Runner
from unprior.engine.text import checked_pairs
from unprior.errors import UsageError

TOKENIZED_TOGETHER = 256


class Scored(NamedTuple):
    prompt: Sequence[int]
    continuation: Sequence[int]


@torch.inference_mode()
def score(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    *,
    chat_formatted: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[float]:
    """The summed log-probability of each continuation, given its prompt.

    The two are tokenised together, and a token that spans the join counts as continuation.
    `chat_formatted` says that the prompts come from `Model.render_chat`, and so need no BOS.
    """
    items = list(
        encode_pairs(model, checked_pairs(pairs, "(prompt, continuation)"), chat_formatted)
    )
    runner = model.backend().new_runner()
    scores, done = [0.0] * len(items), 0
    for batch in _batches(model, runner, items):
        sums = _sums(runner, [*batch.values()], [items[index].continuation for index in batch])
        for index, total in zip(batch, sums, strict=True):
            scores[index] = total
        done += len(batch)
        if progress:
            progress(done, len(items))
    return scores


def encode_pairs(
    model: Model, pairs: list[tuple[str, str]], chat_formatted: bool
) -> Iterator[Scored]:
    encode = model.encoder.bare if chat_formatted else model.encode_prompts
    for first in range(0, len(pairs), TOKENIZED_TOGETHER):
        chunk = pairs[first : first + TOKENIZED_TOGETHER]
        distinct = list({prompt for prompt, _ in chunk})
        tokens_of = dict(zip(distinct, encode(distinct), strict=True))
        if model.is_encoder_decoder:
            wholes = model.encoder.bare([continuation for _, continuation in chunk])
        else:
            wholes = encode([prompt + continuation for prompt, continuation in chunk])
        for number, ((text, _), whole) in enumerate(zip(chunk, wholes, strict=True), first + 1):
            yield _split(model, tokens_of[text], whole, f"pair {number}")


def _split(model: Model, prompt: list[int], whole: list[int], name: str) -> Scored:
    if model.is_encoder_decoder:
        continuation = whole
        model.room_after(max(len(prompt), len(continuation)), name)
    else:
        shared = len(commonprefix([prompt, whole]))
        prompt, continuation = whole[:shared], whole[shared:]
        if not prompt and model.tokenizer.bos_token_id is not None:
            prompt = [model.tokenizer.bos_token_id]
        model.room_after(len(prompt) + len(continuation), name)
    if not continuation:
        raise UsageError(f"{name} has no continuation to score: give at least one token")
    if not prompt:
        raise UsageError(
            f"{name} has no whole token before its continuation, and the model has no BOS token "
            "to stand in: give a longer prompt"
        )
    return Scored(array("i", prompt), array("i", continuation))


def _batches(model: Model, runner: Runner, items: list[Scored]) -> Iterator[dict[int, Context]]:
    """Open contexts, by item. Sorting brings common prefixes together."""
    most_tokens = min(model.token_budget(), 4 * limits_for(model.device).pass_tokens)
    batch: dict[int, Context] = {}
    for index in sorted(range(len(items)), key=items.__getitem__):
        prompt, continuation = items[index]
        context = model.context(prompt)
        context.tokens += continuation[:-1]
        context.reads = len(continuation)
        if batch and runner.held + runner.cost(context) > most_tokens + len(context.tokens):
            yield batch
            for finished in batch.values():
                runner.close(finished)
            batch = {}
        runner.open(context)
        batch[index] = context
    if batch:
        yield batch


def _sums(
    runner: Runner, contexts: list[Context], continuations: list[Sequence[int]]
) -> list[float]:
    targets = [token for continuation in continuations for token in continuation]
    values = torch.empty(len(targets), dtype=torch.float64)
    for logits, reads, rows in runner.run(contexts, last=True):
        values[reads] = (
            logits.log_softmax(1)[rows, [targets[read] for read in reads]].cpu().double()
        )
    return [part.sum().item() for part in values.split([len(each) for each in continuations])]

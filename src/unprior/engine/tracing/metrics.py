"""What a grid measures in each run: the margin, the KL divergence, or a function of the logits."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unprior.engine.hooks.editing import HookedContext
from unprior.engine.runners.base import Readout
from unprior.engine.tracing.grid_layout import EncodedPair
from unprior.engine.tracing.tracer import Reader, read_answers
from unprior.errors import UsageError


class PairFacts(NamedTuple):
    """What a metric is told of the pair whose logits it gets."""

    number: int
    """The pair's place in the caller's lists, from 0."""
    target: int | None
    """The id of its first token."""
    distractor: int | None
    clean_logits: Tensor


def kl_divergence(logits: Tensor, pair: PairFacts) -> Tensor:
    """KL(clean ‖ this run) of the next token, in nats."""
    clean = pair.clean_logits.log_softmax(-1)
    return (clean.exp() * (clean - logits.log_softmax(-1))).where(clean.isfinite(), 0).sum(-1)


def read_margins(readouts: Iterable[Readout], contexts: Sequence[HookedContext]) -> Tensor:
    target, distractor = read_answers(2, readouts, contexts)[..., 0].T
    return target - distractor


def read_logits(readouts: Iterable[Readout], contexts: Sequence[HookedContext]) -> Tensor:
    found = {read: x.logits[row] for x in readouts for read, row in zip(*x[1:], strict=True)}
    return torch.stack([found[read] for read in range(len(contexts))])


def metric_reader(metric: Any, pairs: Sequence[EncodedPair], clean_logits: Tensor) -> Reader:
    """For `kl` or a function, on traces with no answers."""
    function = kl_divergence if metric == "kl" else _with_pair(metric)
    facts = {
        pair.number: PairFacts(pair.number, *_first_tokens(pair.answers), logits)
        for pair, logits in zip(pairs, clean_logits, strict=True)
    }
    return partial(_read_metric, function, facts)


def _first_tokens(answers: Sequence[Sequence[int]]) -> tuple[int | None, int | None]:
    target, distractor, *_ = *(answer[0] for answer in answers), None, None
    return target, distractor


def _with_pair(metric: Callable[..., Any]) -> Callable[..., Any]:
    """A metric gets the pair if its second argument is required, or is named `pair`."""
    for second in [*inspect.signature(metric).parameters.values()][1:2]:
        is_positional = second.kind <= second.POSITIONAL_OR_KEYWORD
        if is_positional and (second.default is second.empty or second.name == "pair"):
            return metric
    return lambda logits, _: metric(logits)


def _read_metric(
    metric: Callable[..., Any],
    facts: dict[int, PairFacts],
    readouts: Iterable[Readout],
    contexts: Sequence[HookedContext],
) -> Tensor:
    values = torch.empty(len(contexts), dtype=torch.float64)
    for logits, reads, rows in readouts:
        by_pair: dict[int, dict[int, int]] = defaultdict(dict)
        for read, row in zip(reads, rows, strict=True):
            by_pair[contexts[read].pair][read] = row
        for number, cells in by_pair.items():
            found = metric(logits[[*cells.values()]], facts[number])
            if not isinstance(found, Tensor) or found.shape != (len(cells),):
                got = list(found.shape) if isinstance(found, Tensor) else type(found).__name__
                raise UsageError(
                    "a metric gets logits [runs, vocabulary] and should give a tensor [runs]: "
                    f"for {len(cells)} runs it gave {got}"
                )
            if logits.requires_grad and not found.requires_grad:
                raise UsageError("attribution needs a metric with a gradient: use method='exact'")
            values[[*cells]] = found.cpu().double()
    return values

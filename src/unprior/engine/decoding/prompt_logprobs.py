"""Log-probabilities of a prompt's own tokens, for requests that ask for them."""

import math
from collections.abc import Generator, Hashable, Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from unprior.engine.decoding.request import Request, TokenLogprob
from unprior.engine.runners.backend import Backend
from unprior.engine.runners.base import Context, Runner
from unprior.sampling.transfer import indices

CACHE_SIZE = 2**19  # in top log-probabilities, which take about 130 bytes each
ENTRY_SIZE = 3  # what the rest of a cached token takes, in the same unit


class PromptScorer:
    """Scores prompts, one forward pass at each `step`, and remembers the results by prefix.

    A cached prefix has keys and values but no logits. Without this memory, a prefix that many
    prompts share would be computed again for each of them.
    """

    def __init__(self, backend: Backend, batch_tokens: int) -> None:
        self.wanted: dict[Request, list[TokenLogprob]] = {}
        """The requests that are yet to be scored, each with the list to fill."""
        self._backend, self._batch_tokens = backend, batch_tokens
        # A trie: from the number of a prefix and a token, to the longer prefix's number and entry.
        self._cache: dict[tuple[Hashable, int], tuple[int, TokenLogprob]] = {}
        self._cache_size = 0
        self._passes: Generator[None, None, dict[Request, Tensor]] | None = None

    def reset(self) -> None:
        """Abandon the batch under way, and forget all results."""
        self._abandon_batch()
        self._cache, self._cache_size = {}, 0

    def forget(self, request: Request) -> None:
        if self.wanted.pop(request, None) is not None and not self.wanted:
            self._abandon_batch()

    def _abandon_batch(self) -> None:
        if self._passes:
            self._passes.close()
        self._passes = None

    def step(self, runner: Runner, running: Sequence[Request]) -> dict[Request, Tensor]:
        """Run one pass. After a batch's last, return the logits that follow each of its prompts.

        They are [contexts, vocab]. A request whose prompt gave NaN has NaN in them.
        """
        passes, self._passes = self._passes or self._score(runner, running), None
        try:
            next(passes)
        except StopIteration as end:
            return {each: end.value[each] for each in running if each in end.value}
        self._passes = passes
        return {}

    def _score(
        self, runner: Runner, running: Sequence[Request]
    ) -> Generator[None, None, dict[Request, Tensor]]:
        if self._cache_size > CACHE_SIZE:
            self.reset()
        batch = self._batch([request for request in running if request in self.wanted])
        # Copies, because a request's own contexts may be closed between two passes.
        contexts: list[Context] = []
        targets: list[int | None] = []  # for each read; None where the prompt has ended
        for request, known in batch.items():
            prompt, *others = request.contexts
            contexts += [replace(prompt, reads=len(prompt.tokens) - known), *map(replace, others)]
            targets += [*prompt.tokens[known + 1 :], *[None] * len(request.contexts)]

        top, unread = max(map(_top_count, batch)), len(targets)
        found: list[TokenLogprob] = [TokenLogprob(0, 0.0, [])] * len(targets)
        following: dict[int, Tensor] = {}
        for context in contexts:
            runner.open(context)
        try:
            for logits, reads, rows in runner.run(contexts):
                entries = token_logprobs(logits, rows, [targets[read] or 0 for read in reads], top)
                for read, row, entry in zip(reads, rows, entries, strict=True):
                    found[read] = entry
                    if targets[read] is None:
                        following[read] = logits[row].clone()
                if unread := unread - len(reads):
                    del logits
                    yield
        finally:
            for context in contexts:
                runner.close(context)

        sizes = [
            len(each.contexts[0].tokens) - 1 - batch[each] + len(each.contexts) for each in batch
        ]
        results = {}
        for request, size, end in zip(batch, sizes, accumulate(sizes), strict=True):
            middle = end - len(request.contexts)
            results[request] = torch.stack([following[read] for read in range(middle, end)])
            if not self._keep(request, found[end - size : middle]):
                results[request].fill_(torch.nan)
        return results

    def _batch(self, requests: list[Request]) -> dict[Request, int]:
        """The oldest request and then the shortest, each with how many of its entries are known."""
        unknown = {}
        for request in requests:
            self.wanted[request][:] = self._known(request)
            unknown[request] = len(request.contexts[0].tokens) - len(self.wanted[request])
        order = [requests[0], *sorted(requests[1:], key=unknown.__getitem__)]
        added = accumulate(map(unknown.__getitem__, order[1:]), initial=0)
        return {
            request: len(self.wanted[request])
            for request, tokens in zip(order, added, strict=True)
            if tokens <= self._batch_tokens
        }

    def _root(self, request: Request) -> Hashable:
        """What two prompts must have in common, besides tokens, to share results."""
        tokens, switch = request.contexts[0].tokens, self._backend.rope_switch
        return tokens[0], _top_count(request), switch is not None and len(tokens) > switch

    def _known(self, request: Request) -> list[TokenLogprob]:
        prefix, known = self._root(request), []
        for token in request.contexts[0].tokens[1:]:
            if (cached := self._cache.get((prefix, token))) is None:
                break
            prefix = cached[0]
            known.append(cached[1])
        return known

    def _keep(self, request: Request, fresh: list[TokenLogprob]) -> bool:
        """Complete a request's list, and cache it. False if it holds NaN."""
        if any(math.isnan(entry.logprob) for entry in fresh):
            return False
        entries, top = self.wanted.get(request), _top_count(request)
        if entries is not None:  # otherwise it was cancelled
            entries += [
                entry if len(entry.top) <= top else replace(entry, top=entry.top[:top])
                for entry in fresh
            ]
            prefix, before = self._root(request), len(self._cache)
            for entry in entries:
                prefix, _ = self._cache.setdefault(
                    (prefix, entry.token_id), (len(self._cache), entry)
                )
            self._cache_size += (len(self._cache) - before) * (ENTRY_SIZE + top)
        return True


def token_logprobs(
    logits: Tensor, rows: Sequence[int], tokens: Sequence[int], top: int
) -> list[TokenLogprob]:
    """Each token's log-probability in its row of `logits`, with the row's `top` likeliest."""
    logprobs = logits.log_softmax(1)
    chosen = logprobs[tuple(indices([rows, tokens], logits.device))].tolist()
    values, ids = (part.tolist() for part in logprobs.topk(min(top, logits.shape[1])))
    tops = [[*zip(*row, strict=True)] for row in zip(ids, values, strict=True)]
    return [*map(TokenLogprob, tokens, chosen, (tops[row] for row in rows))]


def _top_count(request: Request) -> int:
    return request.options.logprobs or 0

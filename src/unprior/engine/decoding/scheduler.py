"""The scheduler, for continuous batching: each step gives the running requests a token."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import torch
from torch import Tensor

from unprior.engine.decoding.admission import Batch, open_contexts
from unprior.engine.decoding.logprobs import Logprobs
from unprior.engine.decoding.mixing import any_keeps_state, first_rows, mixed
from unprior.engine.decoding.prompt_logprobs import PromptScorer, token_logprobs
from unprior.engine.decoding.request import Completion, Request, TokenLogprob
from unprior.engine.decoding.steered import SteeredRequest
from unprior.engine.decoding.steering import Steering
from unprior.engine.model import Model, checked_model
from unprior.engine.runners.base import Runner, inference, read_all
from unprior.engine.runners.limits import limits_for, too_large
from unprior.errors import UsageError
from unprior.sampling.chain import UNDRAWABLE, Choice
from unprior.sampling.draw import NO_TOKEN
from unprior.sampling.filters import apply_ban
from unprior.sampling.transfer import to_host, wait_for

# One sample may end at any step, but the more there are, the likelier is a long one.
MANY_ROWS = 48  # from here on, a table of every token's text soon repays the time to make it


class Scheduler:
    """Requests may be added or cancelled between any two steps. For one thread at a time."""

    def __init__(self, model: Model, *, keep_prefixes: bool = False) -> None:
        """`keep_prefixes` suits a long life with callers who wait.

        What finished requests computed then stays cached up to the memory budget, and a
        newcomer's long prompt is computed a part at each step, while the other rows go on.
        """
        self.model = checked_model(model)
        self._backend = model.backend()
        if keep_prefixes:
            self._backend.compile()  # later, it would halt every stream
        budget, self._keep_prefixes = model.token_budget(), keep_prefixes
        self._usual_limits = self._limits = limits_for(model.device)
        self._usual_keep = self._keep = budget if keep_prefixes else 0
        self._batch = Batch(self._backend.new_runner(self._keep), self._limits.rows, budget)
        self._scorer = PromptScorer(self._backend, model.batch_tokens())
        self._scored_last = False

    def add(
        self,
        request: Request,
        group: Hashable = None,
        prompt_logprobs: list[TokenLogprob] | None = None,
    ) -> None:
        """Queue a request.

        Requests join in order, except that a small `group`, such as one caller's requests, does
        not wait for much larger ones. Before the request's first token, `prompt_logprobs` is
        filled with an entry for each token of its first prompt but the first. If the very next
        token stops the request, its entry follows, since `Request.logprobs` leaves that out.
        """
        if not (self._batch.running or self._batch.waiting) and self._limits != self._usual_limits:
            self._restore_limits()  # what ran out of memory is over
        self._batch.add(request, group)
        if prompt_logprobs is not None and not request.started:
            self._scorer.wanted[request] = prompt_logprobs

    def cancel(self, request: Request) -> None:
        """Take a request out, whether it runs or waits."""
        self._batch.remove(request)
        self._scorer.forget(request)

    def run(self, requests: Iterable[Request]) -> Iterator[tuple[int, str, Completion | None]]:
        """Step until all are done, taking requests no sooner than they can be used.

        Yields a request's number, its new text and, the last time, its completion. Raises the
        error of the first request that fails.
        """
        unread = enumerate(requests)
        numbers: dict[Request, int] = {}
        try:
            while True:
                room = max(0, self._batch.most_rows - len(self._batch.waiting))
                for number, request in islice(unread, room):
                    numbers[request] = number
                    self.add(request)
                if not numbers:
                    return
                for request, text in self.step():
                    if request.error:
                        raise request.error
                    if request.completion:
                        yield numbers.pop(request), text, request.completion
                    elif text or request.has_new_reasoning:
                        yield numbers[request], text, None
        finally:
            for request in numbers:
                self.cancel(request)

    @inference()
    def step(self) -> list[tuple[Request, str]]:
        """Give running requests a token. Returns them, each with its new text.

        One that cannot go on is returned with its `error` set, and harms no other. When memory
        runs out, the batch is halved and the step repeated.
        """
        while True:
            with suppress(torch.OutOfMemoryError):  # leaving it frees what the step held
                return self._step()
            if len(self._batch.running) == 1 and self._limits.least:
                return [(self._give_up(), "")]
            self._halve()

    def _step(self) -> list[tuple[Request, str]]:
        self._batch.fill()
        scored = self._batch.running
        if self._scorer.wanted:
            scored = [request for request in scored if request not in self._scorer.wanted]
            # Scoring takes every other step, or all of them if there is nothing to decode.
            self._scored_last = len(scored) < len(self._batch.running) and not (
                scored and self._scored_last
            )
            if self._scored_last:
                return self._score_prompts()
        ready = self._ready(scored)
        if not ready:
            return []
        logits = _read(self._batch.runner, ready)
        nans = logits[:, 0].isnan()
        news = self._advance(ready, logits, nans)
        if news is None:
            if poisoned := self._drop_poisoned(ready, nans):
                return [(request, "") for request in poisoned]
            news = self._advance(ready, torch.cat([*map(self._alone, ready)]), nans.zero_()) or []
        for request in [each for each in ready if each.finished]:
            self.cancel(request)
        return news

    def _score_prompts(self) -> list[tuple[Request, str]]:
        """Run one pass over prompts to be scored. Those that it ends get their first token."""
        if not (following := self._scorer.step(self._batch.runner, self._batch.running)):
            return []
        requests, logits = list(following), torch.cat([*following.values()])
        nans = logits[:, 0].isnan()
        if (news := self._advance(requests, logits, nans)) is None:
            if not (failed := self._drop_poisoned(requests, nans)):
                failed = [request for request in requests if following[request].isnan().any()]
                self._fail(failed)
            return [(request, "") for request in failed]
        for request in requests:
            entries = self._scorer.wanted.pop(request)
            if request.completion and not request.completion.token_ids:
                stop, top = request.sampler.history[-1:], request.options.logprobs or 0
                entries += token_logprobs(following[request], [0], stop, top)
            if request.finished:
                self.cancel(request)
        return news

    def _ready(self, requests: list[Request]) -> list[Request]:
        """The requests, less any whose prompt would hold the others up for over a pass.

        The prompts with the least left to compute go first.
        """
        if not self._keep_prefixes or all(request.started for request in requests):
            return list(requests)
        runner, allowance = self._batch.runner, self._limits.pass_tokens
        unread = [(each, one) for each in requests if not each.started for one in each.contexts]
        unread.sort(key=lambda pair: len(pair[1].tokens) - runner.cached(pair[1]))
        fitted: set[tuple[int, ...]] = set()  # the samples of one prompt compute it once
        delayed = set()
        for request, context in unread:
            if (prompt := tuple(context.tokens)) in fitted:
                continue
            if (needed := runner.prepare(context, allowance)) is None:
                allowance = 0
                delayed.add(request)
            else:
                allowance -= needed
                fitted.add(prompt)
        return [request for request in requests if request not in delayed]

    def _advance(
        self, requests: list[Request], logits: Tensor, nans: Tensor
    ) -> list[tuple[Request, str]] | None:
        """Give each request a token, waiting for the device once. None if there are `nans`."""
        if (logits.is_cpu or any_keeps_state(requests)) and nans.any():
            return None  # before a mix can keep anything of them
        wanted = [request.options.logprobs for request in requests]
        logprobs = Logprobs(logits, firsts := first_rows(requests, len(logits)), wanted)
        steering = Steering(steered := self._steered_rows(requests))
        steering.before_mixing(logits, firsts)
        logits = mixed(requests, logits, together=not logits.is_cpu)
        if too_short := [row for row, request in enumerate(requests) if not request.may_stop]:
            apply_ban(logits, too_short, [*self.model.eos_ids])
        steering.restrict(logits)
        steering.fetch_rivals(logits, logprobs)
        choice = Choice(logits, [request.sampler for request in requests], self.model.protection)
        logprobs.fetch(choice.tokens)
        nans = to_host(nans)
        wait_for(logits.device)
        if nans.any():
            return None

        tokens = choice.commit()
        steering.commit()
        many = sum([request.needs_text for request in requests]) >= MANY_ROWS
        pieces = self.model.protection.vocabulary.pieces if many else {}
        news, opened = [], [(request, request.contexts) for request in steered.values()]
        for request, token, logprob in zip(requests, tokens, logprobs.of(tokens), strict=True):
            if token == NO_TOKEN and not (request.error or request.at_dead_end()):
                request.error = UsageError(UNDRAWABLE)
            text = "" if request.error else request.advance(token, logprob, pieces.get(token))
            news.append((request, text))
        for request, contexts in opened:
            if request.contexts is not contexts:  # it was rewound, and a context can only grow
                open_contexts(self._batch.runner, request)
                for context in contexts:
                    self._batch.runner.close(context)
        return news

    def _steered_rows(self, requests: list[Request]) -> dict[int, SteeredRequest]:
        rows = enumerate(requests if self._batch.steered else ())
        return {row: each for row, each in rows if isinstance(each, SteeredRequest)}

    def _drop_poisoned(self, requests: list[Request], nans: Tensor) -> list[Request]:
        """No mask hides NaN, so it spreads. Fail the requests that give it alone; forget all."""
        self._start_afresh()
        parts = nans.split([len(request.contexts) for request in requests])
        poisoned = [
            request
            for request, part in zip(requests, parts, strict=True)
            if part.any() and self._alone(request).isnan().any()
        ]
        self._fail(poisoned)
        return poisoned

    def _fail(self, requests: list[Request]) -> None:
        for request in requests:
            request.error = UsageError(UNDRAWABLE)
            self.cancel(request)

    def _alone(self, request: Request) -> Tensor:
        runner = self._backend.new_runner(limits=self._limits)
        open_contexts(runner, request)
        return _read(runner, [request])

    def _halve(self) -> None:
        self._limits, self._keep = self._limits.halved(), self._keep // 2
        self._batch.halve()
        self._start_afresh()

    def _give_up(self) -> Request:
        self.cancel(request := self._batch.running[-1])
        tokens = max(len(context.source) + len(context.tokens) for context in request.contexts)
        request.error = too_large(tokens, self.model.device)
        self._restore_limits()
        return request

    def _restore_limits(self) -> None:
        self._limits, self._keep = self._usual_limits, self._usual_keep
        self._batch.most_rows = self._limits.rows
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Forget all cached states. The running requests' are computed again."""
        self._scorer.reset()
        self._batch.move_to(self._backend.new_runner(self._keep, self._limits))


def _read(runner: Runner, requests: list[Request]) -> Tensor:
    return read_all(runner, [context for request in requests for context in request.contexts])

"""Log-probabilities under the unmodified model, kept from before the logits are processed."""

from collections.abc import Sequence

from torch import Tensor

from unprior.engine.decoding.request import TokenLogprob
from unprior.sampling.transfer import indices, to_host


class Logprobs:
    def __init__(self, logits: Tensor, rows: Sequence[int], wanted: Sequence[int | None]) -> None:
        """Each request has a row of `logits`, and wants some of the likeliest tokens, or None."""
        self._wanted = {at: count for at, count in enumerate(wanted) if count is not None}
        if self._wanted:
            self._requests, rows_wanted = indices(
                [[*self._wanted], [rows[at] for at in self._wanted]], logits.device
            )
            self._logprobs = logits[rows_wanted].log_softmax(1)

    def fetch(self, tokens: Tensor) -> None:
        """Start to copy what `of` needs to the host."""
        if self._wanted:
            chosen = self._logprobs.gather(1, tokens[self._requests, None].clamp(min=0))[:, 0]
            most = min(max(self._wanted.values()), self._logprobs.shape[1])
            self._fetched = [to_host(part) for part in (chosen, *self._logprobs.topk(most))]

    def fetch_others(self, requests: Sequence[int], ids: Tensor) -> Tensor | None:
        """Start to copy the values of each request's `ids`. They hold only if it wanted any."""
        if not self._wanted:
            return None
        row_of = {at: row for row, at in enumerate(self._wanted)}
        rows = indices([row_of.get(at, 0) for at in requests], ids.device)
        return to_host(self._logprobs[rows[:, None], ids])

    def of(self, tokens: Sequence[int]) -> list[TokenLogprob | None]:
        found: list[TokenLogprob | None] = [None] * len(tokens)
        if self._wanted:
            chosen, values, ids = (part.tolist() for part in self._fetched)
            for row, (at, count) in enumerate(self._wanted.items()):
                top = [*zip(ids[row], values[row], strict=True)][:count]
                found[at] = TokenLogprob(tokens[at], chosen[row], top)
        return found

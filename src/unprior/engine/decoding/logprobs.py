"""The unmodified model's view of a step, kept from before the logits are changed."""

from collections.abc import Sequence

from torch import Tensor

from unprior.engine.decoding.request import TokenLogprob


class Logprobs:
    def __init__(self, logits: Tensor, rows: Sequence[int], wanted: Sequence[int | None]) -> None:
        """Each request has a row of `logits`, and wants some of the likeliest tokens, or None."""
        self._wanted = {at: count for at, count in enumerate(wanted) if count is not None}
        if self._wanted:
            self._logprobs = logits[[rows[at] for at in self._wanted]].log_softmax(1)

    def of(self, tokens: Sequence[int]) -> list[TokenLogprob | None]:
        found: list[TokenLogprob | None] = [None] * len(tokens)
        if self._wanted:
            logprobs = self._logprobs
            chosen = logprobs[range(len(logprobs)), [tokens[at] for at in self._wanted]].tolist()
            most = min(max(self._wanted.values()), logprobs.shape[1])
            values, ids = (part.tolist() for part in logprobs.topk(most))
            for row, (at, count) in enumerate(self._wanted.items()):
                top = [*zip(ids[row], values[row], strict=True)][:count]
                found[at] = TokenLogprob(tokens[at], chosen[row], top)
        return found

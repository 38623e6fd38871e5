"""How much work goes into one batch, by device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import psutil
import torch

from unprior.engine.loading.placement import free_bytes
from unprior.errors import UsageError

MIB = 2**20
LEAST_PASS_TOKENS = 32  # a smaller pass would save next to nothing


@dataclass(frozen=True)
class Limits:
    rows: int
    """Contexts decoded together. More would cost memory and gain little speed."""
    pass_tokens: int
    """Tokens in one forward pass."""
    logit_values: int
    """Logits that one forward pass returns."""
    call_cost: int
    """The fixed cost of one attention call, in query-key pairs."""
    gather_keys: int
    """Keys gathered for one attention call, so that on a CPU they stay in its cache."""
    fork_saving: int
    """The tokens that a shared opening must save on the padded path, to repay its extra passes."""
    forked_tokens: int
    """Tokens in the copies of an opening's cache that one scoring pass reads."""

    @property
    def least(self) -> bool:
        return self.pass_tokens <= LEAST_PASS_TOKENS

    def halved(self) -> "Limits":
        """For passes that take half the memory."""
        if self.least:
            return self
        sizes = ("pass_tokens", "logit_values", "gather_keys", "forked_tokens")
        return replace(self, **{name: getattr(self, name) // 2 for name in sizes})


CPU = Limits(
    rows=64,
    pass_tokens=512,
    logit_values=2**24,
    call_cost=4096,
    gather_keys=4096,
    fork_saving=192,
    forked_tokens=2**15,
)
GPU = Limits(
    rows=256,
    pass_tokens=4096,
    logit_values=2**27,
    call_cost=2**20,
    gather_keys=2**17,
    fork_saving=2048,
    forked_tokens=2**17,
)


def limits_for(device: torch.device) -> Limits:
    return CPU if device.type == "cpu" else GPU


def too_large(tokens: int, device: torch.device) -> UsageError:
    return UsageError(
        f"{device} ran out of memory on one text of {tokens:,} tokens, with nothing else in the "
        "batch: shorten it, free some memory, or use a smaller model or dtype"
    )


def after_overflow(
    limits: Limits, rows: int, tokens: int, device: torch.device
) -> tuple[Limits, int]:
    """Limits and rows for another try, once a batch of `rows` has run out of memory."""
    if rows == 1 and limits.least:
        raise too_large(tokens, device)
    return limits.halved(), max(1, rows // 2)


def memory_budget(
    device: torch.device, weight_bytes: int, gpus: Sequence[torch.device] = ()
) -> int:
    """The bytes that cached keys and values may take. A spread model has a part on each GPU."""
    if device.type == "cuda":
        gpus = gpus or [device]
        return len(gpus) * min(map(free_bytes, gpus)) // 2
    return min(max(768 * MIB, weight_bytes // 4), psutil.virtual_memory().available // 2)

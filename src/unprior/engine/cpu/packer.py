"""Decides when a network's weights are packed.

Packing takes longer than all the rest of loading, and only many passes repay it. They are counted
and not timed, so that a program gives the same digits on every run.
"""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from unprior.engine.cpu import heap
from unprior.engine.cpu.packed_linear import MergedLinear

REPAID_AFTER = 64  # passes
PASS_TOKENS = 128  # a longer pass loses more, and counts as several
MOST_AT_ONCE = 8  # packing a product takes one core, and a copy of its weights


class Packer:
    """Holds the layers that are still to be packed, and counts the passes made without."""

    def __init__(self, products: Iterable[MergedLinear] = (), *, int8: bool = False) -> None:
        # The largest go first, or one core would end alone with the output layer.
        self._unpacked = sorted(products, key=lambda product: -product.weight_count)
        self._int8, self._passes = int8, 0
        self._scratches: list[Tensor] = []  # kept, since fresh memory is slow to touch
        self._lock = threading.Lock()

    @property
    def done(self) -> bool:
        return not self._unpacked

    def foresee(self, passes: int) -> None:
        """Between jobs: pack if the coming passes and those likely to follow would repay it."""
        if passes + self._likely_more() >= REPAID_AFTER:
            self.finish()

    def before_reading(self, tokens: int) -> None:
        """Before scoring: pack now or not at all, so that a job's numbers are rounded alike."""
        self.foresee(passes := 1 + tokens // PASS_TOKENS)
        self._passes += passes

    def before_step(self, most_steps: int) -> None:
        """Before a decoding step: pack a few layers at a time, so that a stream does not halt."""
        if min(most_steps, self._likely_more()) >= REPAID_AFTER:
            self._pack(_threads())
        self._passes += 1

    def finish(self) -> None:
        self._pack(len(self._unpacked))

    def _likely_more(self) -> int:
        return 2 * self._passes

    def _pack(self, count: int) -> None:
        if self.done:
            return
        with self._lock:
            products = self._unpacked[:count]
            with ThreadPoolExecutor(_threads()) as threads:
                try:
                    packings = threads.map(self._pack_one, products)
                except RuntimeError:  # the main thread has ended, and no other may start
                    threads.shutdown()
                    packings = map(self._pack_one, products)
                list(packings)
            del self._unpacked[:count]
            if self.done:
                self._scratches.clear()

    @torch.inference_mode()
    def _pack_one(self, product: MergedLinear) -> None:
        try:
            scratch = self._scratches.pop()
        except IndexError:
            scratch = torch.empty(0, dtype=torch.float32, device="cpu")
        product.pack(scratch, int8=self._int8)
        self._scratches.append(scratch)
        heap.release_freed()


def _threads() -> int:
    return min(torch.get_num_threads(), MOST_AT_ONCE)

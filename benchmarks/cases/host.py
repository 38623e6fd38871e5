"""The host's share of a decoding step on the CUDA path, which needs no card to measure."""

import time
from itertools import cycle
from statistics import median
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.case import Contest, Skip, case
from benchmarks.timing import Lap
from benchmarks.workloads import SAMPLING, unrelated
from unprior.engine import Scheduler, requests_for
from unprior.engine.cuda.layers import UNLIMITED, AttentionLayer
from unprior.engine.decoding import scheduler as scheduling
from unprior.engine.runners.limits import GPU
from unprior.engine.settings import Generation
from unprior.sampling import chain, draw

ROWS, SAMPLES, VOCAB = 256, 8, 128_256
# As many layers and heads as an 8B model has, since those shape the plan, and of no width.
LAYER = AttentionLayer(
    8, 4, 0, 0, torch.bfloat16, torch.device("cpu"), 1, 0, False, *[UNLIMITED] * 2
)


class NoArithmetic:
    """An executor that gives a few logits and runs nothing."""

    def __init__(self, network):
        self.network, self.layers = network, {(number, 1): LAYER for number in range(32)}

    def padded(self, shape):
        return shape

    def run(self, shape, packed, kept):
        return torch.zeros(len(kept), 8)


@case("step", 8, length=48)
@case("step-streamed", 8, length=48, streamed=True)
@case("step-4000", 10, length=4000)
@case("step-4000-turnover", 12, length=4000, turnover=True)
def step(bench, length, streamed=False, turnover=False):
    """With `turnover`, a row ends and another starts at nearly every step."""
    try:
        from unprior.engine.cuda.runner import KernelRunner
    except ImportError:
        raise Skip("Triton is not installed") from None
    model, (length, steps) = bench.model(), bench.size((length, 200), (8, 3))
    torch.set_num_threads(1)  # beside a card, the host runs no operator that it could share out
    prompts = unrelated(ROWS // SAMPLES, length)
    words = np.array(model.tokenizer.encode(" ".join(unrelated(2, 2000))))
    random = np.random.default_rng(0)

    def drawn(logits, noise):
        """Tokens of real text, after the draw's own operators and a large vocabulary's noise."""
        draw.draw(logits[:1], noise[:1, : draw.noise_width(logits.shape[1])])
        return torch.from_numpy(random.choice(words, len(logits)))

    def requests(count):
        for prompt, _ in zip(cycle(prompts), range(count // SAMPLES)):
            options = Generation(
                n=SAMPLES, max_tokens=4 * steps, stop=["\n\n", "The end"], chat=False
            )
            for request in requests_for(model, prompt, SAMPLING, options, streamed=streamed):
                request.remaining = random.integers(1, 2 * steps) if turnover else request.remaining
                yield request

    def ours():
        executor, seconds = NoArithmetic(model.backend().network), []
        with (
            patch.object(scheduling, "limits_for", lambda _: GPU),
            patch.object(model, "token_budget", lambda: 2**30),
            patch.object(model.backend(), "new_runner", lambda *_: KernelRunner(executor, 0, GPU)),
            patch.multiple(chain, draw=drawn, noise_width=lambda _: draw.noise_width(VOCAB)),
        ):
            scheduler = Scheduler(model)
            for request in requests(ROWS * (3 if turnover else 1)):
                scheduler.add(request)
            for _ in range(steps):
                start = time.perf_counter()
                scheduler.step()
                seconds.append(time.perf_counter() - start)
        return Lap(
            median(seconds), remark=f"9 steps in 10 under {np.quantile(seconds, 0.9) * 1e3:.1f} ms"
        )

    return Contest(
        f"A step of {ROWS} rows after {length:,} tokens, with XTC and stop strings", ours, rounds=3
    )

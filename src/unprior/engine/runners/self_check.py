"""The self-check: a small test of a runner against the model's own forward pass."""

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.loading.quantised import precision
from unprior.engine.runners.base import Context, Runner, read_all
from unprior.errors import UsageError

# Tokens, and how many of them a context starts with. The rows branch, repeat and differ in length.
ROWS = [
    ([3, 9, 4, 12, 7, 15, 5], 6),
    ([3, 9, 4, 6, 14, 8, 11], 5),
    ([3, 9, 4, 6, 14, 13, 10], 5),
    ([10, 5, 13, 8, 3, 12, 6], 2),
]
SHARED = 3  # the first two rows agree this far

# The error allowed, as a share of the spread of the logits.
TOLERANCE = {torch.float16: 0.02, torch.bfloat16: 0.1}
FLOAT32_TOLERANCE = 1e-4


class SelfCheck:
    def __init__(self, network: PreTrainedModel, *, int8: bool = False, opening: int = 0) -> None:
        """The rows start with an `opening` of so many more tokens, which all but the last share."""
        if network.device.type == "meta":
            raise UsageError(
                "this model's first layer is offloaded or not loaded: "
                "give its embeddings a GPU or the cpu in `device_map`"
            )
        self._tolerance = TOLERANCE.get(precision(network, int8=int8), FLOAT32_TOLERANCE)
        if network.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32":
            self._tolerance = max(self._tolerance, TOLERANCE[torch.float16])
        stride = max(1, min(network.config.get_text_config(decoder=True).vocab_size, 16_000) // 16)
        leads = [[3 + (at * at + (row == 3)) % 13 for at in range(opening)] for row in range(4)]
        rows = (lead + tokens for lead, (tokens, _) in zip(leads, ROWS, strict=True))
        self._rows, self._opening = [[token * stride for token in row] for row in rows], opening
        tokens = torch.tensor(self._rows, device=network.device)
        if network.config.is_encoder_decoder:
            self._sources = [self._rows[0], self._rows[0], self._rows[0], self._rows[3][:3]]
            self._starts = [2] * len(ROWS)
            self._expected = torch.cat(
                [
                    network(
                        row.new_tensor([source]), decoder_input_ids=row[None], use_cache=False
                    ).logits
                    for source, row in zip(self._sources, tokens, strict=True)
                ]
            )
        else:
            self._sources = [[] for _ in ROWS]
            self._starts = [opening + start for _, start in ROWS]
            self._expected = network(input_ids=tokens, use_cache=False).logits[:, opening:]
        if self._differs(self._expected[0, :SHARED], self._expected[1, :SHARED]):
            raise UsageError(
                f"{type(network).__name__} lets a token see later ones, so it cannot predict them: "
                "use a causal or encoder-decoder language model"
            )

    def check(self, runner: Runner, *, last: bool = False, reverse: bool = False) -> None:
        """Start the rows and, unless that run is the `last`, drop one and extend the rest.

        Raises unless all logits agree.
        """
        rows = sorted(range(len(ROWS)), reverse=reverse)
        contexts = {
            row: Context(self._rows[row][: self._starts[row]], reads=2, source=self._sources[row])
            for row in rows
        }
        for context in contexts.values():
            runner.open(context)
        self._compare(runner, contexts, last)
        if not last:
            runner.close(contexts.pop(1))
            for row, context in contexts.items():
                context.tokens, context.reads = self._rows[row][: len(context.tokens) + 1], 1
            self._compare(runner, contexts, last)

    def _compare(self, runner: Runner, contexts: dict[int, Context], last: bool) -> None:
        expected = [
            self._expected[row, : len(context.tokens) - self._opening][-context.reads :]
            for row, context in contexts.items()
        ]
        if self._differs(read_all(runner, [*contexts.values()], last), torch.cat(expected)):
            raise ArithmeticError("its logits differ from the plain forward pass")

    def _differs(self, logits: Tensor, expected: Tensor) -> bool:
        # Some models rule tokens out with huge negative logits, which would swamp the spread.
        logits, expected = (x.float().log_softmax(1).clamp(min=-100) for x in (logits, expected))
        error = (logits - expected).square().mean(1).sqrt()
        if self._tolerance > FLOAT32_TOLERANCE and len(error) > len(ROWS):
            # At one position, a real model's own half-precision pass can be far from the truth.
            # With one read to a row, forgiving it would leave that row unchecked.
            error = error.sort().values[:-1]
        broken = (logits.isnan() != expected.isnan()).any()
        return bool(broken or error.mean() > self._tolerance * expected.std(1).mean())


def reason(error: Exception) -> str:
    """Why a path was declined, in one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"

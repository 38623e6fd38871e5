"""The hardware's limit: its best rates, and the least work that a job needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import transformers

from benchmarks.timing import timed

Tokens = Sequence[int]


class Work(NamedTuple):
    flops: float
    bytes: float

    def seconds(self, rates: "Work") -> float:
        """As if arithmetic and reading overlapped fully, and nothing else took time."""
        return max(self.flops / rates.flops, self.bytes / rates.bytes)


def best_rates(device: str, toy: bool) -> Work:
    """The work of one second, by the best of several libraries: float32 on a CPU, else bfloat16."""
    side, values = (256, 2**20) if toy else (2048 if device == "cpu" else 8192, 2**28)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    square = torch.rand(side, side, device=device, dtype=dtype)
    large = torch.ones(values // 1024, 1024, device=device, dtype=dtype)
    products, reads = [lambda: square @ square], [large.sum, lambda: large @ large[0]]
    if device == "cpu":
        products += [lambda: square.numpy() @ square.numpy()]
        reads += [lambda: large.numpy() @ large[0].numpy()]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        blocked = square.to_mkldnn()
        products.insert(0, lambda: torch.nn.functional.linear(blocked, blocked))
    product, read = (
        min(timed(job)() for job in jobs for _ in range(6)) for jobs in (products, reads)
    )
    return Work(2 * side**3 / product, large.nbytes / read)


@dataclass(frozen=True)
class Shape:
    """Counts of weights in matrix products. `body` is the decoder's, without the output layer."""

    layers: int
    body: int
    encoder: int
    head: int
    query_width: int
    cached_values: int
    """For one token."""
    weight_bytes: int

    @classmethod
    def of(cls, config, weight_bytes: int | None = None) -> "Shape":
        """A weight takes the bytes that it has in the checkpoint, unless `weight_bytes` says."""
        weight_bytes = weight_bytes or (config.dtype or torch.float32).itemsize
        with torch.device("meta"):
            network = transformers.AutoModel.from_config(config)
        layers, heads = config.num_hidden_layers, config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        encoder = _matrices(network.encoder) if config.is_encoder_decoder else 0
        cached = 2 * layers * getattr(config, "num_key_value_heads", heads) * width
        head = config.vocab_size * config.hidden_size
        body = _matrices(network) - encoder
        return cls(layers, body, encoder, head, heads * width, cached, weight_bytes)

    def layer_flops(self, position: int) -> float:
        return 2 * self.body / self.layers + 4 * self.query_width * (position + 1)

    def weights_read(self, steps: int = 1) -> int:
        return (self.encoder + steps * (self.body + self.head)) * self.weight_bytes

    def scoring(self, pairs: Iterable[tuple[Tokens, Tokens]]) -> Work:
        """Each distinct prefix once. Only those that are read need the last layer and the head."""
        pairs = [(tuple(prompt), continuation) for prompt, continuation in pairs]
        sources = {prompt for prompt, _ in pairs} if self.encoder else ()
        positions, read = _prefixes(((p,) if self.encoder else p, c) for p, c in pairs)
        flops = 2 * self.encoder * sum(map(len, sources)) + 2 * self.head * len(read)
        for node, position in enumerate(positions):
            flops += self.layer_flops(position) * (self.layers - (node not in read))
        return Work(flops, self.weights_read())

    def decoding(self, pairs: Iterable[tuple[Tokens, Tokens]]) -> Work:
        """All rows in one batch. Each step reads the weights, and the prompts' cache at 16 bits."""
        pairs = list(pairs)
        steps = max(len(continuation) for _, continuation in pairs)
        cached = 0 if self.encoder else len(_prefixes((p, [0]) for p, _ in pairs)[0])
        cache_bytes = max(steps - 1, 0) * cached * self.cached_values * 2
        return Work(self.scoring(pairs).flops, self.weights_read(steps) + cache_bytes)

    def completing(self, tokenizer, prompts: Sequence[str], completions) -> Work:
        """`completions` has a list for each of `prompts`."""
        given = zip(tokenizer(list(prompts)).input_ids, completions, strict=True)
        return self.decoding((prompt, each.token_ids) for prompt, done in given for each in done)

    def scoring_texts(self, tokenizer, pairs: Sequence[tuple[str, str]]) -> Work:
        starts = map(len, tokenizer([prompt for prompt, _ in pairs]).input_ids)
        wholes = tokenizer([prompt + continuation for prompt, continuation in pairs]).input_ids
        return self.scoring((each[:at], each[at:]) for each, at in zip(wholes, starts, strict=True))


def _matrices(network: torch.nn.Module) -> int:
    parts = (each for each in network.modules() if not isinstance(each, torch.nn.Embedding))
    return sum(each.numel() for part in parts for each in part.parameters(False) if each.ndim == 2)


def _prefixes(pairs: Iterable[tuple[Sequence, Tokens]]) -> tuple[list[int], set[int]]:
    """The position of each distinct prefix's last token, and which of them are read."""
    nodes, positions, read = {}, [], set()
    for prompt, continuation in pairs:
        node = None
        for position, token in enumerate([*prompt, *continuation[:-1]]):
            node = nodes.setdefault((node, token), len(nodes))
            if node == len(positions):
                positions.append(position)
            if position >= len(prompt) - 1:
                read.add(node)
    return positions, read

"""The plain way to do each job in transformers."""

import sys

import torch

from benchmarks.bench import USUAL, Bench, command
from benchmarks.case import Peer, same_numbers
from benchmarks.timing import clocked

NAME = "transformers"
UNFILTERED = {"do_sample": True, "top_k": 0, "top_p": 1.0}  # its cheapest way to sample


def plain_peer(job, whole: float = 1, part: float = 1, agreement=None) -> Peer:
    return Peer(NAME, clocked(job), "plain", whole / part, agreement)


def script_peer(script: str, *arguments) -> Peer:
    return Peer(NAME, command(sys.executable, "-c", script, *arguments), "plain", warm=False)


def padded(bench: Bench, model: str, texts, side: str = "left"):
    inputs = bench.tokenizer(model)(texts, return_tensors="pt", padding=True, padding_side=side)
    return inputs.to(bench.setup.device)


def generated(
    bench: Bench, model: str, prompts, tokens: int, dtype=None, **options
) -> list[list[int]]:
    """Exactly `tokens` new ones, unless the options let it stop."""
    network = bench.plain(model, dtype)
    inputs = padded(bench, model, prompts, "right" if network.config.is_encoder_decoder else "left")
    lengths = {"max_new_tokens": tokens, "min_new_tokens": tokens}
    start = 1 if network.config.is_encoder_decoder else inputs.input_ids.shape[1]
    return network.generate(**inputs, **lengths | options)[:, start:].tolist()


def guided(bench: Bench, model: str, pairs, tokens: int, **options) -> list[list[int]]:
    """One batch of (positive, negative) prompts, greedy on 2 log p+ - log p-."""
    positive, negative = map(list, zip(*pairs, strict=True))
    against = padded(bench, model, negative)
    guidance = {
        "negative_prompt_ids": against.input_ids,
        "negative_prompt_attention_mask": against.attention_mask,
        "guidance_scale": 2,
        "do_sample": False,
    }
    return generated(bench, model, positive, tokens, **guidance | options)


def scoring_peer(bench: Bench, pairs, part: int, model: str = USUAL) -> Peer:
    """Padded batches of the first `part` pairs, scaled by their share of the text."""
    done, size = pairs[:part], 32 if bench.setup.device == "cpu" else 256

    def scores():
        batches = (done[first : first + size] for first in range(0, len(done), size))
        return [score for batch in batches for score in _scores(bench, model, batch)]

    lengths = (sum(len(prompt + tail) for prompt, tail in each) for each in (pairs, done))
    return plain_peer(scores, *lengths, same_numbers)


def _scores(bench: Bench, model: str, pairs) -> list[float]:
    """Left-padded, with logits only where they are read."""
    inputs = padded(bench, model, [prompt + tail for prompt, tail in pairs])
    mask = inputs.attention_mask
    lengths = mask.sum(1) - padded(bench, model, [p for p, _ in pairs]).attention_mask.sum(1)
    width, positions = int(lengths.max()), (mask.cumsum(1) - 1).clamp(min=0)
    network = bench.plain(model, "float32")
    output = network(**inputs, position_ids=positions, use_cache=False, logits_to_keep=width + 1)
    read = output.logits[:, :-1].log_softmax(2).gather(2, inputs.input_ids[:, -width:, None])
    counted = torch.arange(width, 0, -1, device=mask.device) <= lengths[:, None]
    return read[..., 0].where(counted, 0).sum(1).tolist()

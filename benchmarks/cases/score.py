"""`score`, beside padded batches."""

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case
from benchmarks.peers.plain import scoring_peer
from benchmarks.timing import clocked
from benchmarks.workloads import stroop_pairs, unrelated


def continued(texts):
    """Each text's last eight words are scored."""
    starts = [text.rsplit(" ", 8)[0] for text in texts]
    return [(start, text[len(start) :]) for start, text in zip(starts, texts, strict=True)]


@case("stroop", 19, pairs=stroop_pairs(1), part=64)
@case("stroop-x10", 22, pairs=stroop_pairs(10), part=64)
@case("stroop-1.7B", 36, pairs=stroop_pairs(1)[:64], part=24, model="1.7B")
@case("unshared", 20, pairs=continued(unrelated(32, 64)), part=32)
@case("unshared-150k", 22, pairs=continued(unrelated(16, 32)), part=16, model="random-150k")
@case("long-prompt", 21, pairs=continued(unrelated(1, 2000)), part=1)
def library(bench, pairs, part, model=USUAL, dtype="float32"):
    pairs = bench.size(pairs, [(prompt[-40:], tail) for prompt, tail in pairs[:4]])
    loaded = bench.model(model, dtype)
    length = sum(len(loaded.tokenizer.encode(prompt + tail)) for prompt, tail in pairs) / len(pairs)
    return Contest(
        f"{bench.label(model)}, {len(pairs):,} × {length:,.0f} tokens",
        clocked(unprior.score, loaded, pairs),
        [scoring_peer(bench, pairs, part, model)],
        lambda _: bench.shape(model).scoring_texts(loaded.tokenizer, pairs),
    )

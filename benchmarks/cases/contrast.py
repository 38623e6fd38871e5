"""`contrast`, beside one batch of guided `generate`."""

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case, same_outputs
from benchmarks.peers.plain import guided, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import unrelated


@case("shared-prefix", 22, count=4, prefix=200)
@case("unshared", 20, count=8, prefix=0)
def library(bench, count, prefix):
    count, prefix, tokens = bench.size((count, prefix, 24), (2, min(prefix, 8), 2))
    opening = unrelated(1, prefix, "opening")[0] + "\n" if prefix else ""
    texts = [opening + text for text in unrelated(2 * count, bench.size(40, 8))]
    pairs, model = list(zip(texts[::2], texts[1::2], strict=True)), bench.model()

    def same(ours, theirs):
        cut = [row[: len(each.token_ids)] for each, row in zip(ours, theirs, strict=True)]
        return same_outputs([each.token_ids for each in ours], cut)

    def work(done):
        both = [[each] for each in done for _ in range(2)]
        return bench.shape().completing(model.tokenizer, texts, both)

    return Contest(
        f"{count} pairs of 40 tokens after {prefix} in common, {tokens} new",
        clocked(unprior.contrast, model, pairs, max_tokens=tokens, stop=None),
        [plain_peer(lambda: guided(bench, USUAL, pairs, tokens, min_new_tokens=0), agreement=same)],
        work,
    )

"""Sampling under 5,000 bans, of which about a tenth of the samples meet one."""

import re
from collections import Counter

import unprior
from benchmarks.case import Contest, Peer, case
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS, SAMPLING

BANS = 5000


def ban_list(texts):
    """Pairs of words from a tenth of the texts, and pairs that none has, though many begin one."""
    words = [re.findall(r"[a-z]+", text.lower()) for text in texts]
    whole = "\n".join(texts).lower()
    met = []
    for text in texts[::10]:
        pairs = re.findall(r"\b[a-z]{3,} [a-z]{3,}\b", text.lower())
        met += [pair for pair in pairs if whole.count(pair) == 1][1:2]
    frequent = [word for word, _ in Counter(word for each in words for word in each).most_common()]
    unmet = (f"{first} {second}" for second in frequent[::-1] for first in frequent[:100])
    return [*met, *(pair for pair in unmet if pair not in whole)][:BANS]


@case("batch", 40)
def batch(bench):
    prompts, n, tokens = bench.size((PROMPTS, 10, 48), (PROMPTS[:1], 2, 4))
    options = {"n": n, "max_tokens": tokens, "min_tokens": tokens, "chat": False, "seed": 0}
    free = clocked(unprior.generate, bench.model(), prompts, SAMPLING, **options)
    unbanned = [each.text for samples in free().result for each in samples]
    bans = ban_list(unbanned) or ["once upon"]

    def ours():
        lap = clocked(unprior.generate, bench.model(), prompts, SAMPLING, ban=bans, **options)()
        texts = [each.text for samples in lap.result for each in samples]
        assert not any(ban in text.lower() for text in texts for ban in bans)
        changed = sum(one != other for one, other in zip(texts, unbanned, strict=True))
        return lap._replace(remark=f"{changed} of {len(texts)} samples went back")

    about = f"{bench.label()}, {len(prompts)} × {n} × {tokens} tokens, {len(bans):,} bans"
    return Contest(about, ours, [Peer("no bans", free, "own")], rounds=3)

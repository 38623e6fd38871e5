"""The papers' workloads on a GPU, with a random 8B model in bfloat16. They need no network."""

from dataclasses import replace
from unittest.mock import patch

import torch

import unprior
from benchmarks.case import Contest, Skip, case
from benchmarks.cases import generate, score
from benchmarks.cases.patch import grid_contest
from benchmarks.peers.continuous import continuous_peer
from benchmarks.peers.plain import guided, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS, TEMPLATE, WORDS, stroop_pairs, unrelated
from unprior.distill.reading import read_questions
from unprior.distill.settings import Teaching
from unprior.distill.teacher.drafts import DraftPlan
from unprior.distill.teacher.prompts import FewShotPrompt
from unprior.engine.tree.kv_cache import KVCache

MODEL = "random-8B"


@case("one-stream", 0, prompts=PROMPTS[:1], tokens=128)
@case("batch", 0, prompts=unrelated(32, 48), n=8, tokens=128)
@case("samples-of-4000", 0, prompts=unrelated(1, 4000), n=64, tokens=128)
@case("prompt-of-16000", 0, prompts=unrelated(1, 16_000), tokens=1)
def generation(bench, prompts, tokens, n=1):
    _check_device(bench)
    prompts, tokens = bench.size((prompts, tokens), ([text[:40] for text in prompts[:2]], 2))
    # In one pass, 64 long prompts would not fit on the card beside their keys.
    chunked = {"prefill_chunk_size": 1024} if n == 64 else {}
    contest = generate.library(bench, prompts, n, tokens, MODEL, plain_rows=256, **chunked)
    peers = [*contest.peers, continuous_peer(bench, MODEL, prompts, n, tokens)]
    return _watched(bench, replace(contest, peers=peers), len(prompts) * n * tokens)


@case("teacher", 0)
def teacher(bench):
    """`contrast` on SCOTT's prompts. `generate_batch` cannot weigh one prompt against another."""
    _check_device(bench)
    count, tokens = bench.size((64, 48), (1, 2))
    pairs = [
        [FewShotPrompt().writing(question, answer).text for answer in (side.answer, side.against)]
        for question in read_questions("example")[:count]
        for side in DraftPlan.of([question], Teaching()).drafts(question)
    ]
    ours = clocked(unprior.contrast, bench.model(MODEL), pairs, max_tokens=tokens, stop=None)
    about = f"Two rationales of {tokens} tokens for each of {count} questions"
    return _watched(
        bench, Contest(about, ours, [plain_peer(lambda: guided(bench, MODEL, pairs, tokens))])
    )


@case("stroop", 0)
def scoring(bench):
    _check_device(bench)
    return _watched(bench, score.library(bench, stroop_pairs(10), 2400, MODEL, dtype=None))


@case("patching-grid", 0)
def patching(bench):
    _check_device(bench)
    clean, corrupted = map(bench.size(TEMPLATE, "A {0} is").format, WORDS)
    return _watched(bench, grid_contest(bench, MODEL, clean, corrupted, dtype=None))


def _check_device(bench):
    if bench.setup.device == "cpu" and not bench.setup.smoke:
        raise Skip("it is for --device cuda")


def _watched(bench, contest, new_tokens=0):
    """Adds what was declined, and the peak memory beyond the weights and the largest KV cache."""
    model, on_gpu, cached = bench.model(MODEL), bench.setup.device != "cpu", [0]
    weights = model.parameter_count * model.dtype.itemsize

    def noted(cache, *arguments, usual=KVCache.layer):
        before, tensor = cache.layers.get(arguments[0]), usual(cache, *arguments)
        if tensor is not before:
            cached.append(sum(each.nbytes for each in cache.layers.values()))
        return tensor

    def ours():
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
            allocated = torch.cuda.memory_allocated()
        with patch.object(KVCache, "layer", noted):
            lap = contest.ours()
        remarks = [f"{new_tokens / lap.seconds:,.0f} tokens a second"] if new_tokens > 1 else []
        if on_gpu:
            grown = torch.cuda.max_memory_allocated() - allocated
            beyond = own + grown - weights - max(cached)
            remarks.append(f"{beyond / 1e9:.1f} GB beyond weights and cache")
        remarks += (f"**no {name}**: {why}" for name, why in model.declined.items())
        return lap._replace(remark="; ".join(remarks))

    if on_gpu:
        torch.cuda.empty_cache()
    # Taken before any peer holds memory. What is reserved includes the graphs' pool.
    own = bench.kept("own", torch.cuda.memory_reserved) if on_gpu else 0
    # Random weights in bfloat16 leave near ties everywhere, so the tests judge exactness.
    peers = [replace(peer, agreement=None) for peer in contest.peers]
    return replace(contest, ours=ours, peers=peers, patience=5)

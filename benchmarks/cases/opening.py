"""Sixteen texts with one long opening, beside one of them, on today's architectures."""

import unprior
from benchmarks.case import Contest, Peer, case
from benchmarks.timing import clocked
from benchmarks.workloads import unrelated


def scored(model, prompts):
    return unprior.score(model, [(prompt, " and then it was over") for prompt in prompts])


def generated(model, prompts):
    return unprior.generate(model, prompts, max_tokens=8, min_tokens=8, chat=False, seed=0)


@case("score-Qwen3.5", 15, model="random-Qwen3.5", job=scored)
@case("score-Qwen3-Next", 15, model="random-Qwen3-Next", job=scored)
@case("score-gpt-oss", 15, model="random-gpt-oss", job=scored)
@case("generate-Qwen3.5", 15, model="random-Qwen3.5", job=generated)
@case("generate-Qwen3-Next", 15, model="random-Qwen3-Next", job=generated)
@case("generate-gpt-oss", 15, model="random-gpt-oss", job=generated)
def sixteen(bench, model, job):
    """The texts' own endings have from 8 to 23 tokens."""
    [opening] = unrelated(1, bench.size(2000, 40), "opening")
    prompts = [f"{opening}\n{unrelated(16, 8 + row)[row]}" for row in range(16)]
    loaded = bench.model(model)
    return Contest(
        f"{model}, 16 texts after {len(loaded.tokenizer.encode(opening)):,} tokens in common",
        clocked(job, loaded, prompts),
        [Peer("One of the texts", clocked(job, loaded, prompts[:1]), "own")],
    )

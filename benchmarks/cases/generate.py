"""Sampling text: ours with XTC behind min-p, and the peers with no filter."""

from statistics import mean

import torch

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Skip, case
from benchmarks.peers.llama import llama_peer
from benchmarks.peers.openvino import DEFAULTS, FLOAT32, openvino_peer
from benchmarks.peers.plain import UNFILTERED, generated, plain_peer, script_peer
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS, SAMPLING, unrelated

F32, Q8 = ("f32",), ("Q8_0",)
PLAIN_SCRIPT = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
name, device, prompt, n, tokens = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32" if device == "cpu" else "auto")
tokenizer = AutoTokenizer.from_pretrained(name)
rows = model.to(device).generate(
    **tokenizer(prompt, return_tensors="pt").to(device), do_sample=True, top_k=0,
    num_return_sequences=int(n), min_new_tokens=int(tokens), max_new_tokens=int(tokens),
)
print(tokenizer.batch_decode(rows))
"""


def streamed(model, prompts, sampling, **options):
    updates = unprior.stream(model, prompts, sampling, **options)
    return [[update.completion for update in updates if update.completion]]


CONTESTED = {  # the seconds that each takes, and its work
    "one-stream": (30, {"prompts": PROMPTS[:1], "llama": F32 + Q8, "way": streamed}),
    "batch": (45, {"prompts": PROMPTS, "n": 8, "llama": F32}),
    "unshared": (40, {"prompts": unrelated(32, 48), "tokens": 24, "llama": F32}),
    "long-prompt": (40, {"prompts": unrelated(1, 2000), "tokens": 16, "llama": F32}),
    "shared-prompt": (45, {"prompts": unrelated(1, 1000), "n": 32, "tokens": 32, "plain_rows": 4}),
    "long-output": (60, {"prompts": PROMPTS[:1], "n": 2, "tokens": 512, "llama": F32}),
    "one-stream-1.7B": (60, {"prompts": PROMPTS[:1], "tokens": 16, "model": "1.7B"}),
    "batch-1.7B": (60, {"prompts": PROMPTS[:2], "n": 4, "tokens": 12, "model": "1.7B"}),
    "unshared-1.7B": (60, {"prompts": unrelated(8, 24), "tokens": 8, "model": "1.7B"}),
    "long-prompt-1.7B": (70, {"prompts": unrelated(1, 400), "tokens": 4, "model": "1.7B"}),
}


def in_both_precisions(build):
    for name, (seconds, work) in CONTESTED.items():
        # In float32, a third copy of the 1.7B does not fit in 24 GB.
        alone, all_peers = (
            {"openvino": (FLOAT32,), "plain_rows": 0},
            {"openvino": (DEFAULTS, FLOAT32)},
        )
        case(name, seconds, **work, **(alone if "model" in work else all_peers))(build)
        halved = work | {"dtype": "bfloat16", "llama": ()}
        case(f"{name}-bfloat16", seconds * 2 // 3, openvino=(DEFAULTS,), **halved)(build)
    return build


@in_both_precisions
@case("one-stream-1.7B-int8", 35, prompts=PROMPTS[:1], tokens=16, model="1.7B", dtype="int8")
@case("batch-150k", 28, prompts=PROMPTS[:2], n=8, tokens=16, model="random-150k")
@case("batch-t5", 12, prompts=unrelated(32, 48), tokens=32, model="flan-t5-small")
@case("batch-x10", 22, prompts=unrelated(40, 48), n=8, tokens=16)
def library(
    bench,
    prompts,
    n=1,
    tokens=64,
    model=USUAL,
    dtype=None,
    llama=(),
    openvino=(),
    way=None,
    plain_rows=64,
    **plainly,
):
    prompts, tokens = bench.size((prompts, tokens), ([text[:40] for text in prompts[:2]], 2))
    if (halved := dtype == "bfloat16") and not _has_bfloat16(bench):
        raise Skip("this processor has no bfloat16 arithmetic, so float32 is its faster way")
    loaded, rows = _loaded(bench, model, dtype), min(len(prompts) * n, plain_rows)
    length = round(mean(map(len, loaded.tokenizer(prompts).input_ids)))
    options = {"n": n, "max_tokens": tokens, "min_tokens": tokens, "chat": False, "seed": 0}

    def plain():
        sampling = {"num_return_sequences": min(n, rows), **UNFILTERED, **plainly}
        part = prompts[: max(1, rows // n)]
        generated(bench, model, part, tokens, dtype if halved else None, **sampling)

    def work(done):
        shape = bench.shape(model, 1 if dtype == "int8" else None)
        least = shape.completing(loaded.tokenizer, prompts, done)
        return least._replace(flops=least.flops / 2) if halved else least  # twice the rate

    return Contest(
        f"{bench.label(model)}, {len(prompts)} × {length:,} prompt tokens, {n} × {tokens} new each",
        clocked(way or unprior.generate, loaded, prompts, SAMPLING, **options),
        [
            *([plain_peer(plain, len(prompts) * n, rows)] if rows else ()),
            *(llama_peer(bench, weights, len(prompts), length, n, tokens) for weights in llama),
            *(openvino_peer(bench, each, model, prompts, n, tokens) for each in openvino),
        ],
        work,
    )


def _has_bfloat16(bench):
    kinds = (name for name, has in torch.cpu.get_capabilities().items() if has)
    return bench.setup.device != "cpu" or any(name.endswith("bf16") for name in kinds)


def _loaded(bench, model, dtype):
    try:
        return bench.model(model, dtype)
    except unprior.UsageError as refusal:
        raise Skip(str(refusal)) from None


@case("cli", 18, warm=False)
@case("cli-1.7B", 40, warm=False, n=1, model="1.7B")
def cli(bench, n=8, model=USUAL):
    tokens, prompt = bench.size(32, 2), PROMPTS[0]
    lengths = ["-n", n, "--min-tokens", tokens, "--max-tokens", tokens]

    def work(_):
        start = bench.tokenizer(model).encode(prompt)
        return bench.shape(model).decoding((start, [row] * tokens) for row in range(n))

    return Contest(
        f"`generate`, {bench.label(model)}, {n} × {tokens} tokens",
        command(*UNPRIOR, "generate", prompt, "--no-chat", *lengths, *bench.flags(model)),
        [script_peer(PLAIN_SCRIPT, bench.path(model), bench.setup.device, prompt, n, tokens)],
        work,
    )

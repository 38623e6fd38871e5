"""Sampling text: ours with XTC behind min-p, and the peers with no filter."""

from functools import partial
from statistics import mean

import torch

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Peer, Skip, case
from benchmarks.peers.llama import llama_peer
from benchmarks.peers.openvino import openvino_peers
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


CONTESTED = {"llama": F32, "openvino": True}
LARGE = {"model": "1.7B", "openvino": True}


@case("one-stream", 40, prompts=PROMPTS[:1], llama=F32 + Q8, openvino=True, way=streamed)
@case("one-stream-1.7B", 90, prompts=PROMPTS[:1], tokens=16, **LARGE)
@case("one-stream-1.7B-int8", 35, prompts=PROMPTS[:1], tokens=16, model="1.7B", dtype="int8")
@case("batch", 70, prompts=PROMPTS, n=8, **CONTESTED)
@case("batch-1.7B", 90, prompts=PROMPTS[:2], n=4, tokens=12, **LARGE)
@case("batch-150k", 28, prompts=PROMPTS[:2], n=8, tokens=16, model="random-150k")
@case("batch-t5", 12, prompts=unrelated(32, 48), tokens=32, model="flan-t5-small")
@case("batch-x10", 22, prompts=unrelated(40, 48), n=8, tokens=16)
@case("unshared", 60, prompts=unrelated(32, 48), tokens=24, **CONTESTED)
@case("unshared-1.7B", 100, prompts=unrelated(8, 24), tokens=8, **LARGE)
@case("long-prompt", 60, prompts=unrelated(1, 2000), tokens=16, **CONTESTED)
@case("long-prompt-1.7B", 120, prompts=unrelated(1, 400), tokens=4, **LARGE)
@case("long-output", 90, prompts=PROMPTS[:1], n=2, tokens=512, **CONTESTED)
def library(
    bench,
    prompts,
    n=1,
    tokens=64,
    model=USUAL,
    dtype=None,
    llama=(),
    openvino=False,
    way=None,
    plain_rows=64,
    **plainly,
):
    prompts, tokens = bench.size((prompts, tokens), ([text[:40] for text in prompts[:2]], 2))
    loaded, part = _loaded(bench, model, dtype), prompts[: plain_rows // n]
    length = round(mean(map(len, loaded.tokenizer(prompts).input_ids)))
    options = {"n": n, "max_tokens": tokens, "min_tokens": tokens, "chat": False, "seed": 0}

    def plain(dtype=None):
        sampling = {"num_return_sequences": n, **UNFILTERED, **plainly}
        generated(bench, model, part, tokens, dtype, **sampling)

    def in_bfloat16():
        unprior.generate(bench.model(model, "bfloat16"), prompts, SAMPLING, **options)

    def contested():
        yield from openvino_peers(bench, model, prompts, n, tokens)
        yield Peer("unprior, bfloat16", clocked(in_bfloat16), "own")
        yield Peer("transformers, bfloat16", partial(_where_native, partial(plain, "bfloat16")))

    def work(done):
        return bench.shape(model, dtype and 1).completing(loaded.tokenizer, prompts, done)

    return Contest(
        f"{bench.label(model)}, {len(prompts)} × {length:,} prompt tokens, {n} × {tokens} new each",
        clocked(way or unprior.generate, loaded, prompts, SAMPLING, **options),
        [
            plain_peer(plain, len(prompts), len(part)),
            *(llama_peer(bench, weights, len(prompts), length, n, tokens) for weights in llama),
            *(contested() if openvino and bench.setup.device == "cpu" else ()),
        ],
        work,
    )


def _where_native(job):
    if not any(name.endswith("bf16") and has for name, has in torch.cpu.get_capabilities().items()):
        raise Skip("this processor has no bfloat16 arithmetic, so float32 is its faster way")
    return clocked(job)()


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

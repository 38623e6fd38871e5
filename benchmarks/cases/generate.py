"""Sampling text: ours with XTC behind min-p, and the peers with no filter."""

from statistics import mean

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Skip, case
from benchmarks.peers.llama import llama_peer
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


@case("one-stream", 26, prompts=PROMPTS[:1], llama=F32 + Q8, way=streamed)
@case("one-stream-1.7B", 35, prompts=PROMPTS[:1], tokens=32, model="1.7B")
@case("one-stream-1.7B-int8", 35, prompts=PROMPTS[:1], tokens=32, model="1.7B", dtype="int8")
@case("batch", 40, prompts=PROMPTS, n=8, llama=F32)
@case("batch-1.7B", 38, prompts=PROMPTS[:2], n=4, tokens=12, model="1.7B")
@case("batch-1.7B-int8", 35, prompts=PROMPTS[:2], n=4, tokens=12, model="1.7B", dtype="int8")
@case("batch-150k", 28, prompts=PROMPTS[:2], n=8, tokens=16, model="random-150k")
@case("batch-t5", 12, prompts=unrelated(32, 48), tokens=32, model="flan-t5-small")
@case("batch-x10", 22, prompts=unrelated(40, 48), n=8, tokens=16)
@case("unshared", 26, prompts=unrelated(32, 48), tokens=24, llama=F32)
@case("long-prompt", 30, prompts=unrelated(1, 2000), tokens=16, llama=F32)
@case("long-output", 60, prompts=PROMPTS[:1], n=2, tokens=512, llama=F32)
def library(
    bench,
    prompts,
    n=1,
    tokens=64,
    model=USUAL,
    dtype=None,
    llama=(),
    way=None,
    plain_rows=64,
    **plainly,
):
    prompts, tokens = bench.size((prompts, tokens), ([text[:40] for text in prompts[:2]], 2))
    loaded, part = _loaded(bench, model, dtype), prompts[: plain_rows // n]
    length = round(mean(map(len, loaded.tokenizer(prompts).input_ids)))
    options = {"n": n, "max_tokens": tokens, "min_tokens": tokens, "chat": False, "seed": 0}

    def plain():
        generated(bench, model, part, tokens, num_return_sequences=n, **UNFILTERED, **plainly)

    def work(done):
        return bench.shape(model, dtype and 1).completing(loaded.tokenizer, prompts, done)

    return Contest(
        f"{bench.label(model)}, {len(prompts)} × {length:,} prompt tokens, {n} × {tokens} new each",
        clocked(way or unprior.generate, loaded, prompts, SAMPLING, **options),
        [
            plain_peer(plain, len(prompts), len(part)),
            *(llama_peer(bench, weights, len(prompts), length, n, tokens) for weights in llama),
        ],
        work,
    )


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

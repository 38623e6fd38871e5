"""Compiles the kernels as the engine launches them, with no card, and prints a line for each.

By default it takes a few layers, each for one card. `--all` takes every layer for every card.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from unprior.engine.cuda.kernels import launches, most_tile
from unprior.engine.cuda.layers import UNLIMITED, AttentionLayer
from unprior.engine.cuda.plan import Plan, PlanShape

CARDS = 80, 89, 90
TYPES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16", torch.int64: "i64"}
LLAMA = AttentionLayer(8, 4, 128, 128, torch.bfloat16, "cpu", 0.1, 0.0, False, UNLIMITED, UNLIMITED)
# Each with the cards, and whether the pass is long, of its default builds.
LAYERS = {
    "llama": (LLAMA, [(80, False), (89, True), (90, False)]),
    "llama float32": (LLAMA._replace(dtype=torch.float32), [(89, False)]),
    "gemma": (
        LLAMA._replace(key_size=256, value_size=256, cap=50.0, dtype=torch.float16),
        [(89, True)],
    ),
    "gemma float32": (LLAMA._replace(key_size=256, value_size=256, dtype=torch.float32), []),
    "gemma 4": (LLAMA._replace(heads=2, group=8, key_size=512, value_size=512), []),
    "gpt-oss": (LLAMA._replace(group=8, key_size=64, value_size=64, has_sinks=True), [(90, True)]),
    "gpt2 float32": (LLAMA._replace(group=1, key_size=64, value_size=64, dtype=torch.float32), []),
    "deepseek": (LLAMA._replace(heads=16, group=1, key_size=192), []),
    "qwen": (LLAMA._replace(heads=4, group=7), []),
}


def build(launch, card):
    """Specialised as Triton does it: on constants, and on multiples of 16."""
    signature, constants, aligned = {}, {}, {}
    for parameter, value in zip(launch.kernel.params, launch.arguments, strict=True):
        if parameter.is_constexpr:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        elif isinstance(value, float):
            signature[parameter.name] = "fp32"
        else:
            is_tensor = isinstance(value, torch.Tensor)
            signature[parameter.name] = f"*{TYPES[value.dtype]}" if is_tensor else "i32"
            if (
                not parameter.do_not_specialize
                and (value.data_ptr() if is_tensor else value) % 16 == 0
            ):
                aligned[parameter.num,] = [["tt.divisibility", 16]]
    source = ASTSource(launch.kernel, signature, constants, aligned)
    return triton.compile(source, GPUTarget("cuda", card, 32), launch.options)


def launches_for(layer, long_pass):
    shape = PlanShape(1, 3, 1, 3, most_tile(layer, long_pass=long_pass))
    plan = Plan(torch.zeros(sum(shape.sections), dtype=torch.long), shape)
    query = torch.zeros(3, layer.heads * layer.group, layer.key_size, dtype=layer.dtype)
    key, value = (query.new_zeros(3, layer.heads, size) for size in layer[2:4])
    sinks = query[0, :, 0].contiguous() if layer.has_sinks else None
    return launches(layer, 0, plan, query, key, value, sinks)[0]


if __name__ == "__main__":
    everything = [(card, long_pass) for card in CARDS for long_pass in (False, True)]
    for name, (layer, builds) in LAYERS.items():
        for card, long_pass in everything if "--all" in sys.argv else builds:
            for launch in launches_for(layer, long_pass):
                built = build(launch, card)
                facts = {"layer": name, "kernel": launch.kernel.__name__, "card": card}
                facts |= {"long_pass": long_pass, "shared": built.metadata.shared}
                print(
                    json.dumps(facts | {"wide_copies": built.asm["ptx"].count("cp.async.cg")}),
                    flush=True,
                )

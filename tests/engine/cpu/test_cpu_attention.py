"""The CPU's attention kernel gives each token of a random tree plain attention on its path."""

import numpy as np
import pytest
import torch
from transformers.masking_utils import causal_mask_function

from unprior.engine.cpu.attention import Heads
from unprior.engine.cpu.kernels.program import Program
from unprior.engine.cpu.kernels.vectors import HAS_BFLOAT16
from unprior.engine.runners.limits import CPU
from unprior.engine.tree.attention import TreePass
from unprior.engine.tree.gathered import ScoreRule
from unprior.engine.tree.kv_cache import KVCache
from unprior.engine.tree.slot_table import Queries

RULES = {
    "causal": causal_mask_function,
    "window": lambda _, __, query, key: (key <= query) & (query - key < 37),
    "chunks": lambda _, __, query, key: (key <= query) & (query // 50 == key // 50),
    "not one run of keys": lambda _, __, query, key: (key <= query) & ((query - key) % 2 == 0),
}


def random_pass(random):
    """Paths that each leave the one before at some depth, and end in a span of new tokens."""
    paths, shared, counts, fresh = [[]], [], [], iter(random.permutation(8000))
    for _ in range(random.integers(1, 14)):
        before = len(paths[-1])
        shared.append(random.choice([before, random.integers(before + 1), max(0, before - 3)]))
        counts.append(random.choice([1, 1, 1, 5, 90]))
        own = counts[-1] + random.choice([0, 2, 20, 200])
        paths.append(paths[-1][: shared[-1]] + [next(fresh) for _ in range(own)])
    lengths = np.array([len(path) for path in paths[1:]])
    offsets, table = lengths.cumsum() - lengths, np.concatenate(paths[1:])
    positions = np.concatenate([np.arange(n - c, n) for n, c in zip(lengths, counts, strict=True)])
    slots = table[offsets.repeat(counts) + positions]
    return Queries(
        [], positions, slots, np.array(counts), offsets, lengths, np.array(shared)
    ), table


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("heads", "sharing", "size", "value_size"), [(1, 1, 4, 4), (3, 3, 64, 64), (2, 7, 41, 24)]
)
@pytest.mark.parametrize(("seed", "bfloat16"), [(0, False), (1, False), (2, False), (3, True)])
def test_each_token_attends_to_its_own_path(rule, heads, sharing, size, value_size, seed, bfloat16):
    torch.manual_seed(seed)
    size += bfloat16 and size % 2  # a fused layer's heads are even
    queries, table = random_pass(np.random.default_rng([seed, size, len(rule)]))
    cache, layer, width = KVCache(), torch.nn.Identity(), heads * (size + value_size)
    cache.size = 8000
    stored = cache.layer((id(layer), 1), width, torch.float32, torch.device("cpu")).fill_(torch.nan)
    stored[table] = torch.randn(len(table), width)
    query = 3 * torch.randn(len(queries.slots), heads * sharing, size)

    attending = TreePass(cache, queries, table, CPU)
    if bfloat16:  # with inputs that rounding leaves alone, only weights and outputs are rounded
        stored.copy_(stored.bfloat16())
        query = query.bfloat16().float()
    result = attending.attend(
        layer, query, stored[queries.slots], heads, RULES[rule], ScoreRule(0.25)
    )
    if bfloat16 and HAS_BFLOAT16 and (firsts := attending.plan.firsts(RULES[rule])) is not None:
        program, result = Program(), torch.full_like(result, torch.nan, dtype=torch.bfloat16)
        places = query.data_ptr(), result.data_ptr(), stored.bfloat16()
        shape = Heads(heads, sharing, size, value_size)
        attending.plan.add_to(program, *places, shape, firsts, 0.25)
        program.run()

    offsets = queries.offsets.repeat(queries.counts)
    for token, (offset, position) in enumerate(zip(offsets, queries.positions, strict=True)):
        depths = torch.arange(position + 1)
        path = stored[table[offset + depths[RULES[rule](0, 0, position, depths)].numpy()]]
        keys, values = (x.unflatten(1, (heads, -1)) for x in path.tensor_split([heads * size], 1))
        scores = torch.einsum("hsd,khd->hsk", query[token].view(heads, sharing, -1), keys) / 4
        expected = torch.einsum("hsk,khd->hsd", scores.softmax(2), values).flatten()
        rounding = 2**-8 * values.abs().max() if bfloat16 and HAS_BFLOAT16 else 0
        assert (result[token] - expected).abs().max() < 3e-5 + rounding

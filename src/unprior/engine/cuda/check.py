"""The kernels' part of the self-check: a layer's attention on random states, beside plain softmax.

A real window can be thousands of tokens long, so here it is shrunk until it cuts a shared prefix.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from unprior.engine.cuda.kernels import tree_attention
from unprior.engine.cuda.layers import UNLIMITED, AttentionLayer, visible
from unprior.engine.cuda.plan import LEAST_PIECE, Plan, PlanShape, pack, plan_work
from unprior.engine.tree.slot_table import Queries

SHARED, OWN = LEAST_PIECE + 7, 3  # two rows have this much in common, and so much more each
WINDOW, CHUNK = 24, 20


def check_kernels(layer: AttentionLayer, tiles: Iterable[int]) -> None:
    """Raises unless the kernels agree, for each size of tile."""
    layer = layer._replace(
        window=WINDOW if layer.window < UNLIMITED else UNLIMITED,
        chunk=CHUNK if layer.chunk < UNLIMITED else UNLIMITED,
    )
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device="cpu").to(layer.device, layer.dtype)

    length, query_heads = SHARED + OWN, layer.heads * layer.group
    slots = np.arange(SHARED + 2 * OWN)[::-1]
    paths = np.stack([slots[:length], np.delete(slots, slice(SHARED, length))])
    keys, values = (
        random(len(slots), layer.heads, size) for size in (layer.key_size, layer.value_size)
    )
    query = random(2, query_heads, layer.key_size) * (2 / layer.scale / layer.key_size**0.5)
    sinks = random(query_heads) + 4 if layer.has_sinks else None
    table = torch.from_numpy(paths).to(layer.device)
    expected = _plain(layer, query, keys[table], values[table], sinks)

    pair, last = np.ones(2, dtype=np.int64), table[:, -1]
    spans = pair, np.array([0, length]), pair * length, np.array([0, SHARED])
    queries = Queries([0, 0], pair * (length - 1), paths[:, -1], *spans)
    for tile in tiles:
        cache = torch.cat([keys.flatten(1), values.flatten(1)], 1).index_fill_(0, last, torch.nan)
        work = plan_work(queries, tile, layer.heads)
        shape = PlanShape(1, 2, len(work.items), int(work.first_parts[-1]), tile)
        packed = pack(shape, [cache.data_ptr(), table.data_ptr()], queries, work)
        plan = Plan(torch.from_numpy(packed).to(layer.device), shape)
        found = tree_attention(layer, 0, plan, query, keys[last], values[last], sinks)
        tolerance = max(2e-3, 4 * torch.finfo(layer.dtype).eps)  # the reference may use TF32
        if not (found - expected).norm() <= tolerance * expected.norm():
            raise ArithmeticError("the attention kernels differ from plain attention")


def _plain(
    layer: AttentionLayer, query: Tensor, keys: Tensor, values: Tensor, sinks: Tensor | None
) -> Tensor:
    """Each row's last query [rows, heads, size] over its states [rows, length, heads, size]."""
    keys, values = (each.float().repeat_interleave(layer.group, 2) for each in (keys, values))
    scores = torch.einsum("rhd,rlhd->rhl", query.float(), keys) * layer.scale
    if layer.cap:
        scores = torch.tanh(scores / layer.cap) * layer.cap
    positions = torch.arange(keys.shape[1], device=keys.device)
    hidden = ~visible(positions[-1], positions, layer.window, layer.chunk)
    weights = scores.masked_fill(hidden, -torch.inf).exp()
    total = weights.sum(2) + (0 if sinks is None else sinks.float().exp())
    return torch.einsum("rhl,rlhd->rhd", weights / total[:, :, None], values)

"""`patch`, beside TransformerLens, nnsight and hooks on a plain model."""

import torch

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case, same_numbers
from benchmarks.limit import Work
from benchmarks.peers.environment import outside_peer
from benchmarks.peers.plain import padded, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import ANSWERS, TEMPLATE, WORDS, unrelated


@case("grid", 75)
def whole_grid(bench):
    clean, corrupted = map(bench.size(TEMPLATE, "A {0} is").format, WORDS)
    job = {"clean": clean, "corrupted": corrupted, "answers": ANSWERS}
    peers = [outside_peer(bench, tool, "GPT-2", **job) for tool in ("transformer_lens", "nnsight")]
    return grid_contest(bench, "GPT-2", clean, corrupted, peers=peers)


@case("long-prompt", 26)
def few_cells(bench):
    [text] = unrelated(1, bench.size(2000, 8))
    clean, corrupted = (f"A {word} {text}" for word in WORDS)
    layers = bench.shape().layers
    return grid_contest(bench, USUAL, clean, corrupted, [layers // 3, 2 * layers // 3], [1])


def grid_contest(
    bench, model, clean, corrupted, layers=None, positions=None, peers=(), dtype="float32"
):
    loaded, shape = bench.model(model, dtype), bench.shape(model)
    donor, tokens = loaded.tokenizer([clean, corrupted]).input_ids
    layers, positions = layers or range(shape.layers), positions or range(len(tokens))
    cells = {"layers": layers, "positions": positions}

    def plain():
        return [_hooked(bench, model, clean, corrupted, layers[0], positions)]

    def work(_):
        """A cell changes nothing below its layer or before its position."""
        start = next(at for at, token in enumerate(tokens) if token != donor[at])
        flops = shape.scoring([(donor, [0]), (tokens, [0])]).flops
        for position in (each for each in positions if each >= start):
            onward = sum(map(shape.layer_flops, range(position + 1, len(tokens))))
            flops += sum(shape.layers - 1 - layer for layer in layers) * onward
        return Work(flops, shape.weights_read())

    passes = 1 + len(layers) * len(positions), 1 + len(positions)
    return Contest(
        f"{bench.label(model)}, {len(tokens):,} tokens, {len(layers)} × {len(positions)} cells",
        clocked(lambda: unprior.patch(loaded, clean, corrupted, *ANSWERS, **cells).margins.cpu()),
        [plain_peer(plain, *passes, same_numbers), *peers],
        work,
    )


def _hooked(bench, model, clean, corrupted, layer, positions):
    """One layer's margins, from a batch with a row for each position."""
    network, at = bench.plain(model, "float32"), list(positions)
    blocks = next(each for each in network.modules() if isinstance(each, torch.nn.ModuleList))
    options = {"use_cache": False, "logits_to_keep": 1}
    donor = network(**padded(bench, model, [clean]), output_hidden_states=True, **options)

    def put(_, inputs):
        inputs[0][range(len(at)), at] = donor.hidden_states[layer][0, at]

    with blocks[layer].register_forward_pre_hook(put):
        logits = network(**padded(bench, model, [corrupted] * len(at)), **options).logits[:, -1]
    [target], [distractor] = map(bench.tokenizer(model).encode, ANSWERS)
    return (logits[:, target] - logits[:, distractor]).tolist()

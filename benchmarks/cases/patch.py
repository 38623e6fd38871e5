"""Patching, activations and steering, beside TransformerLens, nnsight and plain hooks."""

from dataclasses import replace

import torch

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, Peer, case, same_numbers, same_outputs
from benchmarks.limit import Work
from benchmarks.peers.environment import outside_peer
from benchmarks.peers.plain import padded, plain_peer
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import ANSWERS, TEMPLATE, WORDS, ioi_pairs, unrelated, write_table

PAIRS = 64


def tools(bench, task, scale=1, agreement=same_numbers, **job):
    peers = (
        outside_peer(bench, tool, "GPT-2", task=task, **job)
        for tool in ("transformer_lens", "nnsight")
    )
    return [replace(peer, scale=scale, agreement=agreement) for peer in peers]


@case("grid", 75)
def whole_grid(bench):
    clean, corrupted = map(bench.size(TEMPLATE, "A {0} is").format, WORDS)
    peers = tools(bench, "grid", clean=clean, corrupted=corrupted, answers=ANSWERS)
    return grid_contest(bench, "GPT-2", clean, corrupted, peers=peers)


@case("heads", 65)
def head_grid(bench):
    """A peer's passes all cost the same, so it makes the clean one and three cells' passes."""
    pairs, model = ioi_pairs(bench.size(PAIRS, 1)), bench.model("GPT-2", "float32")
    layers, heads = bench.shape("GPT-2").layers, model.backend().network.config.n_head
    cells = [(layers * step // 6, heads * step // 6) for step in (1, 3, 5)]

    def ours(positions=None):
        grid = unprior.patch(model, *zip(*pairs, strict=True), "head", positions=positions)
        return [grid.margins[cell].item() for cell in cells]

    scale = (1 + layers * heads) / (1 + len(cells))
    return Contest(
        f"GPT-2, {len(pairs)} pairs of 14 tokens that part at the tenth, {layers} × {heads} heads",
        clocked(ours),
        [
            *tools(bench, "heads", scale, pairs=pairs, cells=cells),
            Peer("at the last position only", clocked(ours, -1), "own"),
        ],
    )


@case("heads-cli", 20, warm=False)
def head_grid_cli(bench):
    pairs, header = ioi_pairs(bench.size(16, 1)), ["clean", "corrupted", "target", "distractor"]
    file = write_table(bench.folder() / "pairs.csv", header, pairs)
    ours = bench.study_command("patch", file, "--site", "head", *bench.flags("GPT-2"))
    return Contest(f"`patch`, GPT-2, {len(pairs)} such pairs, with its report", ours)


@case("attribution", 40)
def attribution(bench):
    pairs, model = ioi_pairs(bench.size(PAIRS, 1)), bench.model("GPT-2", "float32")
    texts = list(zip(*pairs, strict=True))
    return Contest(
        f"GPT-2, {len(pairs)} such pairs, all heads",
        clocked(lambda: unprior.patch(model, *texts, "head", method="attribution").margins),
        tools(bench, "attribution", pairs=pairs),
        rounds=2,
    )


@case("activations", 30)
def activations(bench):
    prompts = [text for pair in ioi_pairs(bench.size(PAIRS, 1)) for text in pair[:2]]
    model, layers = bench.model("GPT-2", "float32"), bench.shape("GPT-2").layers

    def ours():
        found = unprior.activations(model, prompts, "resid_post")
        return [states[-1, -1, 0].item() for states in found]

    return Contest(
        f"GPT-2, the {len(prompts)} prompts of those pairs, the stream after every layer",
        clocked(ours),
        tools(bench, "activations", prompts=prompts, layers=layers),
        rounds=2,
    )


@case("steering", 45)
def steering(bench):
    prompts, tokens = [pair[0] for pair in ioi_pairs(bench.size(PAIRS, 1))], bench.size(16, 2)
    model, layer = bench.model("GPT-2", "float32"), bench.shape("GPT-2").layers // 2
    love, hate = unprior.activations(model, ["I love", "I hate"], "resid_post", layers=layer)
    vector = (love - hate)[0, -1]
    options = {"max_tokens": tokens, "min_tokens": tokens, "chat": False}
    options["patches"] = unprior.Patch("resid_post", layer, add=vector)

    def ours():
        samples = unprior.generate(model, prompts, unprior.Sampling(temperature=0), **options)
        return [sample.token_ids for [sample] in samples]

    job = {"prompts": prompts, "layer": layer, "vector": vector.tolist(), "tokens": tokens}
    return Contest(
        f"GPT-2, {len(prompts)} prompts, {tokens} greedy tokens, a vector added at every position",
        clocked(ours),
        tools(bench, "steering", agreement=same_outputs, **job),
        rounds=2,
    )


@case("document", 60)
def after_a_document(bench):
    """Two pairs are timed and scaled to 64, less the document's own pass, which is made once."""
    model, [document] = bench.model(), unrelated(1, bench.size(2000, 8))
    template, last = bench.size((f"{TEMPLATE} the word", 30), ("{0} is", 2))
    words = [WORDS, ("thing", "river")]
    scale = PAIRS / len(words)

    def grid(opening):
        sides = zip(*words, strict=True)
        texts = ([f"{opening}\n{template.format(word)}" for word in side] for side in sides)
        return unprior.patch(model, *texts, *ANSWERS, positions=range(-last, 0)).margins

    def ours():
        once = clocked(unprior.activations, model, document, "resid_post", positions=-1)().seconds
        whole = clocked(grid, document)().seconds
        return Lap(once + scale * (whole - once), remark=f"scaled; {whole:.1f} s for two pairs")

    length = len(model.encode_prompts([document])[0])
    return Contest(
        f"{bench.label()}, {PAIRS} pairs after {length:,} tokens, their last {last} positions",
        ours,
        [Peer("with no document", clocked(grid, "Notes"), "own", scale)],
    )


@case("long-attribution", 25)
def long_attribution(bench):
    """For its peak memory: the prompts part at once, so every token needs its gradients."""
    [text] = unrelated(1, bench.size(2000, 8))
    model, texts = bench.model(), [f"A {word} {text}" for word in WORDS]
    return Contest(
        f"{bench.label()}, one pair of {len(model.encode_prompts(texts)[0]):,} tokens, all neurons",
        clocked(lambda: unprior.patch(model, *texts, *ANSWERS, "neuron", method="attribution")),
    )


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

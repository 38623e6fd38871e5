"""Grids over many pairs, other metrics, paths and attribution, against plain hooks."""

from dataclasses import replace
from functools import partial

import plain_hooks
import pytest
import tiny
import torch
from matplotlib.figure import Figure
from plain_hooks import (
    ANSWERS,
    CLEAN,
    CORRUPTED,
    all_hooked,
    channels,
    hooked,
    plain_margin,
    recorded,
    reference,
    setting,
    unpatched,
)
from scipy import stats

import unprior
from unprior.engine.cpu.packed_linear import PackedLinear
from unprior.engine.hooks.hook_points import with_hook_points
from unprior.engine.tracing import tracer

PAIRS = [
    (CLEAN, CORRUPTED, " cat", " mat"),
    (CORRUPTED, CLEAN, " mat", " on"),
    ("The cat sat on the", "The mat sat on the", " tide", " cat"),
    ("The cat sat on the", "The mat sat on the", " mat", " cat"),
    ("The cat sat on the mat and the", "The mat sat on the cat and the", *ANSWERS),
]
COLUMNS = list(zip(*PAIRS, strict=True))
close = partial(torch.testing.assert_close, atol=1e-4, rtol=0)


@pytest.mark.parametrize("direction", ["denoising", "noising"])
@pytest.mark.parametrize(("name", "site"), [("gemma2", "resid_pre"), ("bloom", "head")])
def test_each_pair_of_a_data_set_equals_plain_hooks(name, site, direction):
    built, model = tiny.pair(name)
    options = {"layers": [0, 2], "positions": [-1, [2, -3]], "direction": direction}
    grid = unprior.patch(model, *COLUMNS, site, **options)
    units = range(4) if site == "head" else [None] * 2
    for pair, own in zip(PAIRS, grid.pairs, strict=True):
        sides = pair if direction == "denoising" else (pair[1], pair[0], *pair[2:])
        expected = [
            [
                reference(built, name, site, n, *x, sides)
                for x in zip(grid.positions, units, strict=True)
            ]
            for n in (0, 2)
        ]
        close(own.margins, torch.tensor(expected))
        assert own.clean == pytest.approx(plain_margin(built, pair[0], pair[2:]), abs=1e-4)
    close(grid.margins, grid.pair_margins.mean(0))
    expected = stats.ttest_1samp(grid.pair_margins.numpy(), 0).confidence_interval()
    close(grid.interval, tuple(torch.tensor(bound).float() for bound in expected))
    close(grid.effect, grid.recovery if direction == "denoising" else 1 - grid.recovery)


def test_pairs_of_several_lengths_line_up_at_their_ends_in_chunks_of_any_size(monkeypatch):
    model = tiny.pair()[1]
    alone = [unprior.patch(model, *pair) for pair in PAIRS]
    together = unprior.patch(model, *COLUMNS)
    monkeypatch.setattr(tracer, "RECORDED_BYTES", 1)
    close(unprior.patch(model, *COLUMNS).pair_margins, together.pair_margins)
    assert together.positions[0] == [-len(alone[0].tokens)]
    for one, among in zip(alone, together.pairs, strict=True):
        close(among.margins[:, -len(one.tokens) :], one.margins)
        assert (among.margins[:, : -len(one.tokens)] == among.corrupted).all()


def test_the_interval_of_an_effect_leaves_out_what_pairs_differ_in():
    grid = unprior.patch(tiny.pair()[1], *COLUMNS, layers=0, positions=[range(-6, 0), [0]])
    whole = unprior.patch(tiny.pair()[1], *(x[2:4] for x in COLUMNS), layers=0, positions=[2])
    assert grid.interval[1][0, 1] > grid.margins[0, 1] + 0.1
    assert [bound[0, 1].item() for bound in grid.effect_interval] == [0, 0]
    assert [bound.item() for bound in whole.effect_interval] == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize(("dtype", "times"), [(torch.float32, 1), (torch.bfloat16, 3)])
def test_a_document_in_common_is_computed_once(dtype, times, monkeypatch):
    """In half precision, the noise takes one more run of each of the first pair's prompts."""
    model = unprior.Model(tiny.network().to(dtype), tiny.tokenizer())
    document, counts = tiny.CORPUS * 4, []
    during = tracer.HookedContext.during
    monkeypatch.setattr(
        tracer.HookedContext, "during", lambda x, y: counts.append(len(y.owners)) or during(x, y)
    )
    monkeypatch.setattr(tracer, "RECORDED_BYTES", 1)  # a chunk for each pair
    totals = []
    for opening in (document, document * 2):
        prompts = ([opening + text for text in column] for column in COLUMNS[:2])
        counts.clear()
        unprior.patch(model, *prompts, *COLUMNS[2:], positions=[-3, -1])
        totals.append(sum(counts))
    short, long = map(len, model.encode_prompts([document + CLEAN, document * 2 + CLEAN]))
    assert totals[1] - totals[0] == times * (long - short)


@pytest.mark.parametrize(("site", "skipped"), [("query", 0), ("head", 3), ("resid_post", 7)])
def test_a_cell_computes_nothing_before_its_patch_or_for_tokens_that_nobody_reads(
    site, skipped, monkeypatch
):
    model, rows = unprior.Model(tiny.network(), tiny.tokenizer()), []
    points, backend = with_hook_points(model.backend())
    for module in backend.tree_network.model.layers.modules():
        if isinstance(module, PackedLinear):
            multiply = module.product.multiply
            module.product.multiply = lambda x, own=multiply: rows.append(x.shape[1]) or own(x)
    monkeypatch.setattr(tracer, "with_hook_points", lambda *_: (points, backend))  # not fused
    heads = {} if site == "resid_post" else {"heads": 0}
    unprior.patch(model, *PAIRS[0], site, layers=1, positions=[[-3, -2, -1]], **heads)
    cell = [3] * (7 - skipped) + [1, 3, 3, 1, 1, 1, 1]  # q, k, v, o, gate, up and down
    assert rows[-len(cell) :] == cell
    assert len(rows) == 3 * 21 + len(cell)  # after the opening, the donor and the unpatched run


def test_the_kl_divergence_and_a_metric_of_one_s_own():
    built, model = tiny.pair("gemma2")
    options = {"site": "mlp_out", "layers": 1, "positions": -2}
    kl = unprior.patch(model, *COLUMNS[:2], metric="kl", **options)
    peak = unprior.patch(model, *COLUMNS[:2], metric=lambda logits: logits.amax(-1), **options)
    for number, (clean, corrupted, *_) in enumerate(PAIRS):
        values = unpatched(built, "gemma2", "mlp_out", 1, clean)
        [own] = tiny.plain_logits(built, tiny.tokenizer().encode(clean), [])
        with all_hooked(built, "gemma2", [("mlp_out", 1, setting(values, [-2]))]):
            [logits] = tiny.plain_logits(built, tiny.tokenizer().encode(corrupted), [])
        expected = stats.entropy(own.softmax(0), logits.softmax(0))
        assert kl.pair_margins[number].item() == pytest.approx(expected, abs=1e-5)
        assert peak.pair_margins[number].item() == pytest.approx(logits.max().item(), abs=1e-4)
    assert kl.clean == pytest.approx(0, abs=1e-6)

    def difference(logits, pair):
        return logits[:, pair.target] - logits[:, pair.distractor]

    for method in ("exact", "attribution"):
        patch = partial(unprior.patch, model, *(x[:4] for x in COLUMNS), "head", method=method)
        close(patch(metric=difference).pair_margins, patch().pair_margins)


def test_a_metric_may_be_small_want_only_the_target_or_be_a_module():
    patch = partial(unprior.patch, tiny.pair()[1], CLEAN, CORRUPTED, layers=0, positions=[[8, 11]])

    def rare(logits, pair=None):
        return logits.softmax(1)[:, pair.target] / 1000

    probe = torch.nn.Sequential(torch.nn.Linear(tiny.VOCAB, 1), torch.nn.Flatten(0))
    for grid in patch(" cat", metric=rare), patch(metric=probe):
        assert grid.effect.item() == pytest.approx(1, abs=0.01)


def test_a_default_dtype_rounds_no_result():
    patch = partial(unprior.patch, tiny.pair()[1], *COLUMNS, layers=1)
    expected = patch().effect
    torch.set_default_dtype(torch.bfloat16)
    try:
        close(patch().effect, expected)
    finally:
        torch.set_default_dtype(torch.float32)


def plain_path(built, name, sender, receivers):
    """Wang et al.'s two runs: the sender patched and other heads frozen, then the receivers."""
    site, layer, positions, unit = sender
    scores = []

    def held(own, states):
        states.copy_(own)

    for answer in ANSWERS:
        text = CORRUPTED + answer
        frozen = [
            ("head", n, partial(held, unpatched(built, name, "head", n, text)))
            for n in range(layer + (site != "resid_pre"), 3)
        ]
        values = unpatched(built, name, site, layer, CLEAN)
        sending = site, layer, setting(values, positions, channels(name, site, unit))
        with all_hooked(built, name, [sending, *frozen]):
            seen = [recorded(built, name, *each[:2], text) for each in receivers]
        rows = [*range(len(seen[0]) - 1)]
        edits = [
            (at, n, setting(states, rows, channels(name, at, head)))
            for (at, n, head), states in zip(receivers, seen, strict=True)
        ]
        with all_hooked(built, name, edits):
            scores.append(tiny.plain_score(built, tiny.tokenizer(), CORRUPTED, answer))
    return scores[0] - scores[1]


@pytest.mark.parametrize("name", ["llama", "gpt2", "gpt_neox", "gemma2", "bloom"])
@pytest.mark.parametrize(
    ("site", "receivers"),
    [
        ("head", [("resid_post", 2, None)]),
        ("head", [("query", 1, 3), ("value", 2, 1)]),
        ("resid_pre", [("key", 2, 0)]),
    ],
)
def test_path_patching_equals_two_hooked_runs(name, site, receivers):
    built, model = tiny.pair(name)
    named = "logits" if receivers[0][2] is None else receivers
    chosen = {"heads": [1, 2]} if site == "head" else {"positions": [8, [11, -1]]}
    grid = unprior.patch(
        model, CLEAN, CORRUPTED, *ANSWERS, site, layers=[0, 1], receivers=named, **chosen
    )
    columns = list(zip(grid.positions, chosen.get("heads", [None] * 2), strict=True))
    expected = [
        [plain_path(built, name, (site, n, *x), receivers) for x in columns] for n in (0, 1)
    ]
    close(grid.margins, torch.tensor(expected))
    assert (grid.margins - grid.corrupted).abs().max() > 5e-4


def plain_gradient(built, name, site, layer, prompt, answers):
    """Of the margin, at the prompt's positions."""
    tokens = tiny.tokenizer().encode(prompt)
    nudge = torch.zeros_like(unpatched(built, name, site, layer, prompt), requires_grad=True)

    def nudged(states):
        return states + torch.nn.functional.pad(nudge, (0, 0, 0, states.shape[1] - len(nudge)))

    total = 0
    for sign, answer in zip((1, -1), answers, strict=True):
        tail = tiny.tokenizer().encode(prompt + answer)[len(tokens) :]
        with hooked(built, name, site, layer, nudged):
            logits = built(torch.tensor([tokens + tail[:-1]]), use_cache=False).logits[0]
        total += sign * logits[len(tokens) - 1 :].log_softmax(1)[range(len(tail)), tail].sum()
    return torch.autograd.grad(total, nudge)[0]


@pytest.mark.parametrize(
    ("name", "site"),
    [
        *(("llama", site) for site in ("resid_pre", "attn_out", "mlp_out", "key", "neuron")),
        *((name, "head") for name in plain_hooks.MODULES if name != "phi3_longrope"),
        ("gpt2", "query"),
        ("gpt_neox", "value"),
    ],
)
def test_attribution_equals_the_plain_gradient_times_the_difference(name, site):
    built, model = tiny.pair(name)
    layers = [1] if name == "lfm2" else [0, 2]
    grid = unprior.patch(model, *COLUMNS, site, layers=layers, method="attribution")
    for (clean, corrupted, *answers), own in list(zip(PAIRS, grid.pairs, strict=True))[::2]:
        for row, layer in zip(own.margins, layers, strict=True):
            given, held = (unpatched(built, name, site, layer, x) for x in (clean, corrupted))
            products = (given - held) * plain_gradient(built, name, site, layer, corrupted, answers)
            by_unit = site in ("head", "neuron", *plain_hooks.INPUTS)
            change = products.sum(0).view(len(row), -1).sum(1) if by_unit else products.sum(1)
            close(row[-len(change) :], own.corrupted + change)
    assert all(weight.grad is None for weight in built.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_attribution_in_half_precision_is_close_to_float32(dtype):
    rounded = unprior.Model(tiny.network().to(dtype), tiny.tokenizer())
    grids = [
        unprior.patch(model, *COLUMNS, "head", method="attribution")
        for model in (rounded, tiny.pair()[1])
    ]
    found, expected = (grid.margins - grid.corrupted for grid in grids)
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_attribution_under_a_hook_that_writes_in_place():
    grids = []
    for silence in (lambda x: x.index_fill, lambda x: x.index_fill_):
        built = tiny.network()
        built.model.layers[0].register_forward_hook(
            lambda _, __, output, silence=silence: silence(output)(2, torch.arange(16), 0)
        )
        model = unprior.Model(built, tiny.tokenizer())
        grids.append(unprior.patch(model, *PAIRS[0], "mlp_out", method="attribution").margins)
    close(*grids)


def test_a_backward_pass_keeps_only_the_tokens_from_the_first_patch_on(monkeypatch):
    texts = [f"The {word} {tiny.CORPUS}The" for word in ("cat", "mat")]
    patch = partial(unprior.patch, tiny.pair()[1], *texts, " cat", " mat", method="attribution")
    whole, kept, during = patch(), [], tracer.HookedContext.during

    def counting(context, tokens):
        kept.append(len(tokens.owners) * torch.is_grad_enabled())
        return during(context, tokens)

    monkeypatch.setattr(tracer.HookedContext, "during", counting)
    close(patch(positions=[-3, -1]).margins, whole.margins[:, [-3, -1]])
    assert sum(kept) == 3
    monkeypatch.setattr(tracer, "GRAPH_WIDTHS", 2**40)
    with pytest.raises(unprior.UsageError, match="nearer the prompt's end"):
        patch()


@pytest.mark.parametrize("layers_at_once", [1, 2])
@pytest.mark.parametrize(
    ("name", "site", "layers"),
    [
        ("llama", "resid_pre", None),
        ("gpt2", "resid_post", [2, 0]),
        ("gemma2", "mlp_out", [1]),
        ("bloom", "head", None),
    ],
)
def test_attribution_of_a_long_prompt_goes_back_a_few_layers_at_a_time(
    name, site, layers, layers_at_once, monkeypatch
):
    options = {"layers": layers, "method": "attribution"}
    patch = partial(unprior.patch, tiny.pair(name)[1], *COLUMNS, site, **options)
    whole, depths, during = patch(), set(), tracer.HookedContext.during

    def noting(context, tokens):
        first, last, *_ = context.extent
        depths.add((last + 1 - first) * torch.is_grad_enabled())
        return during(context, tokens)

    monkeypatch.setattr(tracer.HookedContext, "during", noting)
    tokens = len(whole.tokens) - 8 * (name != "bloom")
    monkeypatch.setattr(tracer, "GRAPH_BYTES", layers_at_once * tokens * 32 * 32 * 4)
    close(patch().pair_margins, whole.pair_margins)
    assert max(depths) == layers_at_once


def test_a_band_of_layers_may_take_several_passes(monkeypatch):
    """This model takes no padding, so the short prompts of one batch have a pass each."""
    long = [tiny.CORPUS * 6 + text for text in PAIRS[0][:2]]
    columns = zip((*long, " cat", " mat"), *PAIRS[:4], strict=True)
    patch = partial(unprior.patch, tiny.pair("phi3_longrope")[1], *columns, method="attribution")
    whole = patch()
    monkeypatch.setattr(tracer, "GRAPH_BYTES", len(whole.tokens) * 32 * 32 * 4)
    close(patch().pair_margins, whole.pair_margins)


def test_attribution_refuses_weights_made_in_inference_mode():
    with torch.inference_mode():
        model = unprior.Model(tiny.network(), tiny.tokenizer())
    with pytest.raises(unprior.UsageError, match="inference_mode"):
        unprior.patch(model, *PAIRS[0], method="attribution")


def test_confirming_patches_the_largest_estimates_exactly():
    patch = partial(unprior.patch, tiny.pair()[1], *COLUMNS, "head")
    exact, grid = patch(), patch(method="attribution", confirm=4)
    sizes = (grid.margins - grid.corrupted).abs()
    chosen = sizes >= sizes.flatten().topk(4).values[-1]
    assert torch.equal(grid.exact.isfinite(), chosen)
    close(grid.exact[chosen], exact.margins[chosen])
    changes = [each.margins[chosen] - grid.corrupted for each in (grid, exact)]
    assert grid.agreement.correlation == pytest.approx(stats.pearsonr(*changes)[0], abs=1e-3)
    largest = (changes[0] - changes[1]).abs().max().item()
    assert grid.agreement.largest_error == pytest.approx(largest, abs=1e-4)
    assert grid.table["exact_margin"].count() == 4
    assert exact.agreement is None


def test_a_grid_shows_itself():
    grid = unprior.patch(tiny.pair()[1], "The cat <b>$ on", "The mat <b>$ on", " cat", " mat")
    cell = grid.table.query("layer == 1 and token == ' mat'").iloc[0]
    assert cell["margin"] == grid.margins[1, cell["position"]]
    assert cell["effect"] == pytest.approx(grid.recovery[1, cell["position"]])
    picture = grid._repr_html_()
    assert picture.startswith("<svg")
    assert "mat (2)" in picture and "&lt; (" in picture
    replace(grid, spelling=dict.fromkeys(grid.spelling, "$$")).draw(figure := Figure())
    figure.draw_without_rendering()  # on the user's own figure too, a token is no formula

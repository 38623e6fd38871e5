"""Models on the CUDA path give what their plain forward passes give, or fall back."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import tiny
import torch
from devices import PATCHING

import unprior
from unprior.engine.cuda import attention, check, executors, graphs
from unprior.engine.cuda.layers import UNLIMITED, window_and_chunk
from unprior.engine.tree.kv_cache import UnsupportedError

STEM = "The keeper of the lighthouse climbed the stairs. The cat sat on the mat.\nA small boat"
PROMPTS = [STEM + " came", STEM + " sat on the", "The cat"]
PAIRS = [(prompt, tail) for prompt in PROMPTS for tail in (" cat sat on", " keys")]
OPTIONS = {"n": 2, "max_tokens": 3, "min_tokens": 3, "seed": 0, "chat": False}
SMALL = {"num_hidden_layers": 1, "num_key_value_heads": 1}
TWO_KINDS = SMALL | {"num_hidden_layers": 2, "layer_types": tiny.MIXED[:2]}
# Between them: grouped queries, windows, soft caps, sinks, chunks, and values narrower than keys.
VARIED = {
    "llama": {"num_hidden_layers": 1},
    "gemma2": TWO_KINDS,
    "gpt_oss": TWO_KINDS,
    "llama4": SMALL | {"num_hidden_layers": 2},
    "deepseek_v3": {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2},
}


@pytest.fixture
def built(device):
    return tiny.network(**SMALL).to(device)


def wrapped(built):
    return unprior.Model(built, tiny.tokenizer())


def assert_exact(built, model):
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=2e-4)
    results = unprior.generate(model, PROMPTS, logprobs=0, **OPTIONS)
    for prompt, samples in zip(PROMPTS, results, strict=True):
        for sample in samples:
            logits = tiny.plain_logits(built, tiny.tokenizer().encode(prompt), sample.token_ids)
            expected = logits.log_softmax(1)[range(3), sample.token_ids].tolist()
            assert [step.logprob for step in sample.logprobs] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("name", VARIED)
def test_each_kind_of_attention_is_exact(name, device):
    built = tiny.network(name, **VARIED[name]).to(device)
    model = wrapped(built)
    assert list(model.declined) == (["graphs"] if name == "gpt_oss" else []), model.declined
    assert_exact(built, model)


def test_graphs_serve_other_runners_threads_and_a_cache_that_grows(built):
    model = wrapped(built)
    expected = unprior.generate(
        unprior.Model(built, tiny.tokenizer(), fast=False), PROMPTS, **OPTIONS
    )
    # The interpreter cannot serve two threads at once.
    with ThreadPoolExecutor(3 if built.device.type == "cuda" else 1) as threads:
        results = threads.map(lambda text: unprior.generate(model, text, **OPTIONS)[0], PROMPTS)
    assert list(results) == expected
    assert len(model.backend().cuda._executors["graphs"].graphs._replays) > 1

    runner, context = model.backend().new_runner(keep=8), model.context([0, 5, 6])
    runner.open(context)
    addresses = set()
    for length in (3, 4, 31, 32, 33, 34):  # its path moves in the slot table at 33
        context.tokens += range(7 + len(context.tokens), 7 + length)
        with torch.inference_mode():
            [readout] = runner.run([context])
        plain = tiny.plain_logits(built, context.tokens, [])
        torch.testing.assert_close(readout.logits, plain, atol=1e-4, rtol=0)
        addresses.add(tuple(runner._addresses()))
    assert all(len(set(column)) > 1 for column in zip(*addresses, strict=True))
    assert not model.declined


def test_a_pass_too_long_for_a_graph_takes_the_kernels(built, monkeypatch):
    monkeypatch.setattr(graphs, "SIZES", (2, 8))
    assert_exact(built, wrapped(built))


def test_weights_that_move_are_recorded_again(built):
    model = wrapped(built)
    recorded = model.backend().cuda._executors["graphs"].graphs
    unprior.score(model, PAIRS[-1:])
    before = dict(recorded._replays)
    built.model.norm.weight.data = built.model.norm.weight.data * 2
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIRS[-1])
    assert unprior.score(model, PAIRS[-1:]) == pytest.approx([expected], abs=2e-4)
    assert recorded._replays.items().isdisjoint(before.items())


def test_patching_and_hooks_take_the_kernels_without_graphs(device, monkeypatch):
    built, calls = tiny.network(**SMALL | {"num_hidden_layers": 2}).to(device), []
    built.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output * 1.5)
    model = wrapped(built)
    assert list(model.declined) == ["graphs"]
    assert "hooks" in model.declined["graphs"]
    usual = attention.tree_attention
    monkeypatch.setattr(attention, "tree_attention", lambda *a: calls.append(a[1]) or usual(*a))
    plain = unprior.Model(built, tiny.tokenizer(), fast=False)
    found, expected = (
        unprior.patch(m, *PATCHING, positions=[2, -1]).margins for m in (model, plain)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert calls.count(1) > calls.count(0) > 0  # some passes began at the second layer


def test_one_compiled_layer_serves_all_layers_and_sizes_once_it_is_repaid(device, monkeypatch):
    traced = []

    def backend(graph, inputs):
        traced.append(graph)
        return torch._dynamo.lookup_backend("inductor" if device == "cuda" else "aot_eager")(
            graph, inputs
        )

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr(executors, "COMPILE_AFTER", 3)
    # As on a card, the linear layers stay PyTorch's own.
    monkeypatch.setattr("unprior.engine.runners.select.swap_layers", lambda *_, **__: [])
    built = tiny.network(**SMALL | {"num_hidden_layers": 2, "hidden_size": 40, "head_dim": 10}).to(
        device
    )
    model = wrapped(built)
    assert not traced
    assert_exact(built, model)
    assert (list(model.backend().cuda._executors), model.declined) == (
        ["kernels", "graphs", "compile"],
        {},
    )
    assert len(traced) == 1


def fail(*_, **__):
    raise RuntimeError("injected")


def no_window(layer, *others, usual=check.tree_attention):
    return usual(layer._replace(window=UNLIMITED), *others)


def stale(self, run):
    """A recording whose replay does nothing."""
    run()
    return lambda: None


@pytest.mark.parametrize(
    ("fault", "declined"),
    [
        (lambda patch: patch.setitem(sys.modules, executors.__name__, None), "kernels"),
        (lambda patch: patch.setattr(attention, "tree_attention", fail), "kernels"),
        (lambda patch: patch.setattr(check, "tree_attention", no_window), "kernels"),
        (lambda patch: patch.setattr(graphs.Recorder, "record", fail), "graphs"),
        (lambda patch: patch.setattr(graphs.Recorder, "record", stale), "graphs"),
        (lambda patch: patch.setattr(torch, "compile", lambda *_, **__: fail), "compile"),
    ],
)
def test_what_fails_is_declined_with_its_reason(fault, declined, device, monkeypatch):
    graphs.recorder_for(torch.empty(0, device=device).device)  # made by a sound recording
    fault(monkeypatch)
    built = tiny.network("mistral", **SMALL | {"sliding_window": 500}).to(device)
    model = wrapped(built)
    model.compile()
    assert (model.path, list(model.declined)) == ("tree", [declined])
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIRS[-1])
    assert unprior.score(model, PAIRS[-1:]) == pytest.approx([expected], abs=2e-4)


@pytest.mark.parametrize("error", [RuntimeError, torch.OutOfMemoryError])
def test_a_recording_that_fails_in_mid_job_changes_no_result(built, monkeypatch, error):
    model, usual, failures = wrapped(built), graphs.Recorder.record, [error("injected")]

    def record(self, run):
        if failures:
            raise failures.pop()
        return usual(self, run)

    monkeypatch.setattr(graphs.Recorder, "record", record)
    assert_exact(built, model)
    assert not failures
    assert model.declined == ({"graphs": "RuntimeError: injected"} if error is RuntimeError else {})


def test_a_pass_that_reads_a_value_is_not_recorded(device):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    model = wrapped(tiny.network(**SMALL, rope_parameters=rope).to(device))
    assert "waits for the device" in model.declined["graphs"]


def test_a_warning_s_look_at_the_tokens_does_not_cost_the_graphs(device):
    built = tiny.network("gpt2", num_hidden_layers=1, num_attention_heads=1).to(device)
    assert not wrapped(built).declined


def test_windows_and_chunks_are_read_from_the_mask_rule():
    def read(rule):
        return window_and_chunk(lambda _, __, q, k: rule(q, k) & (k <= q), torch.device("cpu"))

    assert read(lambda q, k: k >= 0) == (UNLIMITED, UNLIMITED)
    assert read(lambda q, k: k > q - 4096) == (4096, UNLIMITED)
    assert read(lambda q, k: k // 8192 == q // 8192) == (UNLIMITED, 8192)
    for odd in (lambda q, k: (k < 4) | (k > q - 100), lambda q, k: (q - k) % 2 == 0):
        with pytest.raises(UnsupportedError):
            read(odd)

"""The GPU against the CPU, which the other tests hold to plain forward passes."""

import gc
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import pytest
import tiny
import torch
from devices import LATER_LAYERS, check_same, results, spread
from transformers import LlamaConfig, LlamaForCausalLM

import unprior
from unprior import Sampling
from unprior.engine import Scheduler, requests_for
from unprior.engine.intervention import SITES
from unprior.engine.loading.placement import gpus_of
from unprior.engine.settings import Generation

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")

PROMPTS = ["The cat", "A boat", tiny.CORPUS + "The", "the the the the"]
PAIRS = [(prompt, " cat sat on") for prompt in PROMPTS]
OPTIONS = {"n": 3, "max_tokens": 24, "min_tokens": 4, "seed": 0, "chat": False}
MIB = 2**20


@cache
def both(name="llama"):
    return tiny.pair(name)[1], unprior.Model(tiny.network(name).cuda(), tiny.tokenizer())


def ids(results):
    return [sample.token_ids for samples in results for sample in samples]


def plain_scores(built):
    return [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]


def test_apply_xtc_never_waits_for_the_gpu():
    logits = torch.randn(8, 1000, device="cuda") * 5
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = unprior.apply_xtc(logits, 0.1, 1.0, protected=[1, 2])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(result.cpu(), unprior.apply_xtc(logits.cpu(), 0.1, 1.0, protected=[1, 2]))


@pytest.mark.parametrize("name", tiny.ARCHITECTURES)
def test_a_gpu_gives_the_cpu_s_results(name):
    on_cpu, on_gpu = both(name)
    assert on_gpu.path == on_cpu.path
    may_wait = name in ("mixtral", "gpt_oss", "phi3_longrope")  # on experts, or on the length
    assert on_gpu.declined.keys() - ({"graphs"} if may_wait else set()) == on_cpu.declined.keys()
    pairs = [(tiny.CORPUS + "The", " cat sat"), ("A small", " boat")]
    assert unprior.score(on_gpu, pairs) == pytest.approx(unprior.score(on_cpu, pairs), abs=1e-3)

    sampling = unprior.Sampling.preset("hot", top_p=0.95, repetition_penalty=1.1)
    options = {"n": 4, "max_tokens": 16, "min_tokens": 4, "seed": 0}
    expected = unprior.generate(on_cpu, ["The cat", "A boat"], sampling, **options)
    assert unprior.generate(on_gpu, ["The cat", "A boat"], sampling, **options) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"dry_multiplier": 3.0, "dry_allowed_length": 1, "temperature": 0.3},
        {"presence_penalty": 0.5, "frequency_penalty": 0.5, "logit_bias": {7: 3}},
        {"top_k": 20, "min_p": 0.1},
        {"typical_p": 0.7, "eta_cutoff": 0.01},
        {"xtc_probability": 0.5, "xtc_threshold": 0.01, "protected_words": ["cat"]},
    ],
)
def test_each_sampler_acts_as_on_the_cpu(settings):
    on_cpu, on_gpu = (unprior.generate(m, PROMPTS, Sampling(**settings), **OPTIONS) for m in both())
    assert on_gpu == on_cpu
    neutral = Sampling(temperature=settings.get("temperature", 1))
    assert on_gpu != unprior.generate(both()[1], PROMPTS, neutral, **OPTIONS)


def test_logprobs_and_explanations():
    sampling = Sampling(xtc_probability=1, xtc_threshold=0.01)
    options = OPTIONS | {"logprobs": 3, "explain": True}
    [on_cpu], [on_gpu] = (unprior.generate(m, "The cat", sampling, **options) for m in both())
    for expected, sample in zip(on_cpu, on_gpu, strict=True):
        assert sample.xtc.acted == expected.xtc.acted > 0
        assert sample.xtc.mass_removed == pytest.approx(expected.xtc.mass_removed, abs=1e-4)
        for wanted, step in zip(expected.logprobs, sample.logprobs, strict=True):
            assert step.logprob == pytest.approx(wanted.logprob, abs=1e-4)
            assert dict(step.top) == pytest.approx(dict(wanted.top), abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "gemma2", "t5"])
@pytest.mark.parametrize("plausibility", [0, 0.5])
def test_contrast(name, plausibility):
    pairs = [(prompt + " sat", prompt + " came in") for prompt in PROMPTS]
    on_cpu, on_gpu = (unprior.contrast(m, pairs, 2.0, plausibility, 16) for m in both(name))
    assert on_gpu == on_cpu


@pytest.mark.parametrize("name", ["llama", "gpt2", "bloom"])
@pytest.mark.parametrize("site", SITES)
def test_patch(name, site):
    texts = (
        "The cat sat on the mat and the",
        "The mat sat on the cat and the",
        " cat",
        " keys to go",
    )
    on_cpu, on_gpu = (unprior.patch(model, *texts, site) for model in both(name))
    torch.testing.assert_close(on_gpu.margins, on_cpu.margins, atol=1e-3, rtol=0)
    assert on_gpu.margins.std() > (0.005 if site in ("query", "neuron") else 0.01)


def test_the_transformers_plug_in():
    sampling = Sampling(temperature=0, xtc_probability=1, xtc_threshold=0.01, dry_multiplier=2.0)
    inputs = tiny.tokenizer()("The cat", return_tensors="pt").to("cuda")
    arguments = unprior.generate_kwargs(tiny.tokenizer(), sampling)
    tokens = tiny.network().cuda().generate(**inputs, **arguments, max_new_tokens=24)
    [expected] = ids(unprior.generate(both()[0], "The cat", sampling, max_tokens=24, chat=False))
    assert tokens[0, inputs.input_ids.shape[1] :].tolist()[: len(expected)] == expected


@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt_oss", "gpt2", "qwen3_5", "t5"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_its_path_and_is_close(name, dtype):
    model = unprior.Model(tiny.network(name).to("cuda", dtype), tiny.tokenizer())
    assert model.path == tiny.ARCHITECTURES[name][1], model.backend().declined
    assert "kernels" not in model.declined
    assert unprior.score(model, PAIRS) == pytest.approx(plain_scores(tiny.network(name)), abs=0.3)
    samples = ids(unprior.generate(model, PROMPTS, **OPTIONS))
    assert samples == ids(unprior.generate(model, PROMPTS, **OPTIONS))


def test_real_sizes_in_bfloat16_are_as_close_to_float32_as_the_plain_model_is():
    sizes = {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = tiny.network().config.to_dict() | sizes | {"head_dim": 128, "intermediate_size": 14336}
    with torch.device("cuda"):
        built = LlamaForCausalLM(LlamaConfig(**config | {"max_position_embeddings": 8192})).eval()
    pairs = [(tiny.CORPUS * 80 + str(number), " cat sat on") for number in range(24)]

    def plain():
        return torch.tensor([tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in pairs])

    built.bfloat16()
    rounded, model = plain(), unprior.Model(built, tiny.tokenizer())
    model.compile()
    found = torch.tensor(unprior.score(model, pairs))
    assert not model.declined
    built.float()
    exact = plain()
    assert (found - exact).norm() <= 1.5 * (rounded - exact).norm()


def test_a_step_waits_for_the_card_once():
    model, sampling = both()[1], Sampling.preset("hot", top_p=0.9, repetition_penalty=1.1)
    options = Generation(**OPTIONS | {"min_tokens": 24, "logprobs": 2, "explain": True})
    scheduler = Scheduler(model)
    for request in requests_for(model, tiny.CORPUS, sampling, options):
        scheduler.add(request)
    for _ in range(6):
        scheduler.step()
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            scheduler.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert len([each for each in waits if "called a synchronizing" in str(each.message)]) <= 1


def test_load_picks_the_gpu_and_the_checkpoint_s_dtype(tmp_path):
    tiny.network().bfloat16().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    model = unprior.load(tmp_path)
    assert (model.device.type, model.dtype, model.path) == ("cuda", torch.bfloat16, "tree")
    assert model.revision == unprior.load(tmp_path, device="cpu", dtype="bfloat16").revision


def test_threads_can_share_a_model():
    on_gpu = unprior.Model(tiny.network().cuda(), tiny.tokenizer())
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda text: unprior.generate(on_gpu, text, **OPTIONS)[0], PROMPTS)
    assert list(results) == unprior.generate(both()[0], PROMPTS, **OPTIONS)


@contextmanager
def only_free(size):
    gc.collect()
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + size) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def times_out_of_memory():
    return torch.cuda.memory_stats()["num_ooms"]


@pytest.mark.parametrize("fast", [True, False])
def test_really_running_out_of_memory(fast):
    built = tiny.network(head_dim=256, num_attention_heads=16, num_key_value_heads=16).cuda()
    model = unprior.Model(built, tiny.tokenizer(), fast=fast)  # a token takes 96 KiB
    prompts = [f"{number} {tiny.CORPUS}" for number in range(128)]
    pairs = [(prompt, "The cat") for prompt in prompts]
    options = OPTIONS | {"n": 1, "max_tokens": 8}
    samples, scores = unprior.generate(model, prompts, **options), unprior.score(model, pairs)

    with only_free(128 * MIB):
        before = times_out_of_memory()
        assert unprior.generate(model, prompts, **options) == samples
        assert (between := times_out_of_memory()) > before
        assert unprior.score(model, pairs) == pytest.approx(scores, abs=1e-2)
        assert times_out_of_memory() > between
    with only_free(16 * MIB):
        with pytest.raises(unprior.UsageError, match="out of memory on one text"):
            unprior.generate(model, "7" * 1000, **options)
        with pytest.raises(unprior.UsageError, match="out of memory on one text"):
            unprior.score(model, [("7" * 1000, " the")])
    assert unprior.generate(model, prompts, **options) == samples


def test_a_model_that_really_does_not_fit(tmp_path):
    tiny.network(intermediate_size=2**18).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with only_free(16 * MIB), pytest.raises(unprior.UsageError, match="does not fit"):
        unprior.load(tmp_path, device="cuda")


def test_patching_really_runs_out_of_memory():
    built = tiny.network(head_dim=256, num_attention_heads=16, num_key_value_heads=16).cuda()
    model = unprior.Model(built, tiny.tokenizer())
    texts = (*(f"The {word} {tiny.CORPUS}The" for word in ("cat", "mat")), " cat", " keys")
    expected, before = unprior.patch(model, *texts).margins, times_out_of_memory()
    with only_free(64 * MIB):
        torch.testing.assert_close(
            unprior.patch(model, *texts).margins, expected, atol=1e-2, rtol=0
        )
    assert times_out_of_memory() > before


@two_gpus
@pytest.mark.parametrize("name", LATER_LAYERS)
@pytest.mark.parametrize("fast", [True, False])
def test_two_gpus_give_the_cpu_s_results(name, fast):
    model = unprior.Model(spread(tiny.network(name), name, 0, 1), tiny.tokenizer(), fast=fast)
    assert model.path == (tiny.ARCHITECTURES[name][1] if fast else "padded")
    check_same(results(model), results(tiny.pair(name)[1]), 1e-3)


@two_gpus
def test_load_spreads_a_model_when_asked_or_when_one_gpu_cannot_hold_it(tmp_path):
    built = tiny.network(num_hidden_layers=16, intermediate_size=2**16)  # 384 MiB
    built.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with only_free(320 * MIB):
        crowded = unprior.load(tmp_path)
    assert not gpus_of(unprior.load(tmp_path).backend().network)
    for model in (crowded, unprior.load(tmp_path, device="all")):
        assert len(gpus_of(model.backend().network)) > 1
        assert model.path == "tree"
        assert unprior.score(model, PAIRS) == pytest.approx(plain_scores(built), abs=1e-2)

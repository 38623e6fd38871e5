import pytest
import tiny
import torch

import unprior

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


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
    on_cpu, on_gpu = tiny.pair(name)[1], unprior.Model(tiny.network(name).cuda(), tiny.tokenizer())
    assert on_gpu.path == on_cpu.path
    pairs = [(tiny.CORPUS + "The", " cat sat"), ("A small", " boat")]
    assert unprior.score(on_gpu, pairs) == pytest.approx(unprior.score(on_cpu, pairs), abs=1e-3)

    sampling = unprior.Sampling.preset("hot", top_p=0.95, repetition_penalty=1.1)
    options = {"n": 4, "max_tokens": 16, "min_tokens": 4, "seed": 0}
    expected = unprior.generate(on_cpu, ["The cat", "A boat"], sampling, **options)
    assert unprior.generate(on_gpu, ["The cat", "A boat"], sampling, **options) == expected

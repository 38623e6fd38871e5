"""The CPU's matrix product gives what float64 gives, to float32's rounding."""

import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

from unprior.engine.cpu import product
from unprior.engine.cpu.kernels import program
from unprior.engine.cpu.packed_linear import Gelu, PackedLinear
from unprior.engine.cpu.product import Product


@pytest.fixture(autouse=True)
def _seeded_on_three_threads():
    torch.manual_seed(0)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(1, 1), (40, 24), (7, 25), (1601, 34), (33, 1602)])
def test_a_row_has_the_same_bits_in_any_batch_packed_or_not(dtype, shape):
    weight, bias = torch.randn(shape).to(dtype), torch.randn(shape[0])
    inputs = torch.randn(shape[1], 301).T
    lying, packed = Product(weight, bias), Product(weight.T.contiguous().T, bias)
    packed.pack()
    whole = lying.multiply(inputs)
    expected = (inputs.double() @ weight.double().T + bias).float()
    torch.testing.assert_close(whole, expected, rtol=0, atol=5e-6 * shape[1] ** 0.5)
    for rows in (*range(10), 32, 301):
        assert lying.multiply(inputs[:rows]).equal(whole[:rows])
        assert packed.multiply(inputs[None, :rows]).equal(whole[None, :rows])
    assert packed.multiply(inputs[0]).equal(whole[0])
    assert packed.unpack().equal(weight.float())


@pytest.mark.skipif(not product.HAS_BFLOAT16, reason="this processor has no bfloat16 arithmetic")
@pytest.mark.parametrize("shape", [(1, 2), (40, 24), (1601, 34), (33, 1602), (768, 1536)])
def test_bfloat16_arithmetic_rounds_the_rows_and_nothing_else(shape):
    weight, bias = torch.randn(shape).bfloat16(), torch.randn(shape[0])
    layer, inputs = Product(weight, bias, bfloat16=True), torch.randn(301, shape[1])
    whole = layer.multiply(inputs)
    expected = (inputs.bfloat16().double() @ weight.double().T + bias).float()
    torch.testing.assert_close(whole, expected, rtol=0, atol=5e-6 * shape[1] ** 0.5)
    layer.pack()
    assert all(layer.multiply(inputs[:rows]).equal(whole[:rows]) for rows in (*range(10), 301))


@pytest.mark.parametrize("kind", ["bfloat16", "float16", "tiny", "one fine weight"])
def test_packing_narrows_float32_only_where_nothing_is_lost(kind):
    full = torch.randn(40, 24)
    weight = (full.half() if kind == "float16" else full.bfloat16()).float()
    weight *= 2**-40 if kind == "tiny" else 1
    weight[-1, -1] = full[0, 0] if kind == "one fine weight" else 0
    layer, inputs = Product(weight, None), torch.randn(3, 24)
    before = layer.multiply(inputs)
    layer.pack()
    assert layer.multiply(inputs).equal(before)
    assert layer.unpack().equal(weight)


def test_a_processor_that_cannot_widen_float16_gets_float32(monkeypatch):
    monkeypatch.delitem(product.KERNELS, torch.float16, raising=False)
    weight, inputs = torch.randn(40, 24).half(), torch.randn(3, 24)
    torch.testing.assert_close(Product(weight, None).multiply(inputs), inputs @ weight.float().T)


@pytest.mark.parametrize("rows", [1, 30])
def test_int8_rounds_the_weights_and_not_the_inputs(rows):
    weight, bias, inputs = torch.randn(1027, 2048), torch.randn(1027), torch.randn(rows, 2048)
    inputs[:, 7] = 200
    step = weight.abs().amax(1, keepdim=True) / 127
    rounded, layer = (weight / step).round() * step, Product(weight, bias, int8=True)
    torch.testing.assert_close(layer.unpack(), rounded)
    torch.testing.assert_close(layer.multiply(inputs), inputs @ rounded.T + bias, rtol=0, atol=2e-3)


@pytest.mark.parametrize("pack", [False, True])
def test_the_gradient_of_the_inputs_is_the_plain_layer_s(pack, monkeypatch):
    monkeypatch.setattr(product, "SLICE", 100)
    plain, inputs = torch.nn.Linear(24, 75), torch.randn(2, 5, 24, requires_grad=True)
    swapped = PackedLinear(plain)
    if pack:
        swapped.product.pack()
    gradients = [torch.autograd.grad(f(inputs).sin().sum(), inputs) for f in (plain, swapped)]
    torch.testing.assert_close(*gradients)


def test_a_weight_unpacked_in_inference_mode_serves_a_backward_pass():
    swapped = PackedLinear(torch.nn.Linear(24, 8))
    with torch.inference_mode():
        swapped.product.pack()
        assert not swapped.weight.is_inference()


def test_gelu_is_pytorch_s():
    inputs = torch.cat(
        [torch.linspace(-30, 30, 995), torch.tensor([-1e4, 1e4, 0, 1e-9, torch.nan])]
    )
    expected = torch.nn.functional.gelu(inputs.double(), approximate="tanh").float()
    result = Gelu()(inputs.view(8, 125)).flatten()
    torch.testing.assert_close(result, expected, rtol=1e-6, atol=1e-7, equal_nan=True)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="rows of 24"):
        Product(torch.randn(40, 24), None).multiply(torch.randn(2, 23))


def test_nothing_is_read_past_a_tensor_s_memory():
    weight, inputs = torch.randn(40, 24), torch.randn(2, 24)
    layer = Product(weight, torch.ones(1))
    layer.pack()
    torch.testing.assert_close(layer.multiply(inputs), inputs @ weight.T + 1)
    with pytest.raises(ValueError, match="TwoTensor"):
        layer.multiply(TwoTensor(inputs, inputs))
    with pytest.raises(IndexError, match="no output 99"):
        layer.weights_of([39, 99])


def test_python_s_threads_serve_where_openmp_cannot_be_called(monkeypatch):
    layer, inputs = Product(torch.randn(400, 64), None), torch.randn(9, 64)
    expected = layer.multiply(inputs)
    monkeypatch.setattr(program, "_in_parallel", lambda: program._on_python_threads)
    assert layer.multiply(inputs).equal(expected)

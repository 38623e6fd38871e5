"""The Llama family's decoder layer as steps for the CPU's kernels, on the tree.

With few rows, a step's time would go to calling small operators rather than to their arithmetic.
This is the only copy of a model's own code, and like every path it must pass the self-check.
"""

import sys
from itertools import accumulate
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import SiLUActivation

from unprior.engine.cpu.attention import Heads, MaskRule
from unprior.engine.cpu.kernels import elementwise
from unprior.engine.cpu.kernels.program import Program, float_bits
from unprior.engine.cpu.packed_linear import PackedLinear, is_original, is_untouched
from unprior.engine.cpu.product import is_addressable
from unprior.engine.hooks.user_hooks import global_hooks
from unprior.engine.runners.shared_copy import shared_copy
from unprior.engine.tree.attention import TreePass, current_pass
from unprior.engine.tree.kv_cache import UnsupportedError

FAMILY = {
    f"transformers.models.{name}.modeling_{name}"
    for name in ("llama", "mistral", "qwen2", "qwen3", "smollm3")
}
COMMON_PARTS = {PackedLinear.__module__, "transformers.activations", "torch.nn.modules.activation"}
HELPERS = ("apply_rotary_pos_emb", "rotate_half")  # functions that a fused layer stands in for
CPU = torch.device("cpu")
RUN_TOGETHER = 64  # tokens: a longer pass returns to Python after each layer, and can be stopped


def fuse_layers(network: PreTrainedModel) -> PreTrainedModel | None:
    """A weight-sharing copy of a tree network with its layers fused, if all of them can be."""
    layers = getattr(network.base_model, "layers", None)
    if not (isinstance(layers, nn.ModuleList) and layers and all(map(_is_usual, layers))):
        return None
    network = shared_copy(network)
    fused = [*map(FusedLayer, network.base_model.get_submodule("layers").children())]
    kinds = {(layer.widths, each.rounds) for layer in fused for each in layer.products}
    if len(kinds) > 1 or len(fused) != network.config.num_hidden_layers:
        return None
    fused[-1].is_last = True
    network.base_model.layers = nn.ModuleList(fused)
    return network


def may_stay_fused(network: PreTrainedModel) -> bool:
    """Whether the layers are still as transformers built them: that can change at any time."""
    return not global_hooks() and _is_usual(network.base_model.get_submodule("layers.0"))


class Workspace:
    """Room in float32 for the states of a pass. The next pass of as many tokens takes it over."""

    def __init__(self, tokens: int, widths: tuple[int, ...], size: int) -> None:
        self.tokens = tokens
        self.stream, *self.rotation = (
            torch.empty(1, tokens, width, dtype=torch.float32, device=CPU)
            for width in (widths[0], size, size)
        )
        self._memory = self.stream.new_empty(tokens * sum(widths))
        sizes = (4 * tokens * width for width in widths[:-1])
        self.addresses = [*accumulate(sizes, initial=self._memory.data_ptr())]
        self.steps: dict[nn.Module, tuple[Program, Program]] = {}
        """Each layer's steps before and after attention, which are the same in every pass."""

    def begin(self, stream: Tensor, rotation: tuple[Tensor, Tensor]) -> None:
        if any(each.shape != self.rotation[0].shape for each in rotation):
            raise UnsupportedError("it rotates only part of each head")
        for own, given in zip((self.stream, *self.rotation), (stream, *rotation), strict=True):
            own.copy_(given)
        self.program, self.dtype = Program(), stream.dtype


class FusedLayer(nn.Module):
    """One decoder layer, which uses the products of the layer that it replaces.

    It changes the stream in place, and may leave its steps for the last layer to run.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, size = layer.self_attn, layer.self_attn.head_dim
        self.products = q, k, v, o, gate, *_ = [each.product for each in _linears(layer)]
        self._heads = Heads(k.outputs // size, q.outputs // k.outputs, size, size)
        self._scale, self._rotates = attention.scaling, getattr(attention, "use_rope", True)
        self._norms = [Norm(layer.input_layernorm), Norm(layer.post_attention_layernorm)]
        self._head_norms = [Norm(each) for each in attention.children() if _is_norm(each)]
        self._rounds = q.rounds  # then what products read, and the cache, are bfloat16
        self.widths = q.inputs, q.outputs, k.outputs, v.outputs, o.inputs, *[gate.outputs] * 3
        self.is_last = False

    def forward(
        self,
        stream: Tensor,  # [1, tokens, width]
        attention_mask: MaskRule,
        position_embeddings: tuple[Tensor, Tensor],
        **_: Any,
    ) -> Tensor:
        attending = current_pass.get()
        if (work := attending.workspace) is None:
            work = attending.workspace = self._workspace(attending, stream, position_embeddings)
        elif stream is not work.stream:  # the layer before gave a copy, or a hook replaced it
            work.stream.copy_(stream)
        if (steps := work.steps.get(self)) is None:
            settled = all(each.packed for each in self.products)  # packing moves the weights
            steps = self._before_attention(work), self._after_attention(work)
            if settled:
                work.steps[self] = steps
        work.program.extend(steps[0])
        self._add_attention(work, attending, attention_mask)
        work.program.extend(steps[1])
        if self.is_last or work.tokens > RUN_TOGETHER or global_hooks():
            work.program.run()
        # A copy, since a hook on the final norm may keep it.
        return work.stream.to(work.dtype, copy=True) if self.is_last else work.stream

    def _workspace(
        self, attending: TreePass, stream: Tensor, rotation: tuple[Tensor, Tensor]
    ) -> Workspace:
        tokens, cache = attending.plan.tokens, attending.cache
        is_plain = all(map(is_addressable, (stream, *rotation)))
        if stream.shape != (1, tokens, self.widths[0]) or not is_plain:
            raise UnsupportedError("its stream is not one plain row of the pass's tokens")
        if cache.workspace is None or cache.workspace.tokens != tokens:
            cache.workspace = Workspace(tokens, self.widths, self._heads.key_size)
        cache.workspace.begin(stream, rotation)
        return cache.workspace

    def _before_attention(self, work: Workspace) -> Program:
        program, tokens = Program(), work.tokens
        normed, query, key, value = work.addresses[:4]
        q_proj, k_proj, v_proj = self.products[:3]
        heads, sharing, size = self._heads[:3]
        self._norms[0].add_to(program, work.stream.data_ptr(), normed, tokens, 1, self._rounds)
        q_proj.add_to(program, normed, query, tokens)
        k_proj.add_to(program, normed, key, tokens, waits=False)
        v_proj.add_to(program, normed, value, tokens, waits=False)
        turned = (query, heads * sharing), (key, heads)
        for norm, (states, count) in zip(self._head_norms, turned, strict=False):
            norm.add_to(program, states, states, tokens, count, False)
        cos, sin = (each.data_ptr() for each in work.rotation)
        for states, count in turned if self._rotates else ():
            program.add(
                elementwise.rotate, tokens, states, count, size, cos, sin, waits=states == query
            )
        return program

    def _add_attention(self, work: Workspace, attending: TreePass, rule: MaskRule) -> None:
        plan, (query, key, value, attended) = attending.plan, work.addresses[1:5]
        width, dtype = self.widths[2], torch.bfloat16 if self._rounds else torch.float32
        stored = attending.stored(self, 2 * width, dtype, CPU)
        places = key, value, width, stored.data_ptr(), plan.slots
        work.program.add(elementwise.scatter, work.tokens, *places, self._rounds)
        if (firsts := plan.firsts(rule)) is None:
            raise UnsupportedError("a token does not see one run of keys")
        plan.add_to(work.program, query, attended, stored, self._heads, firsts, self._scale)

    def _after_attention(self, work: Workspace) -> Program:
        program, tokens, residual = Program(), work.tokens, work.stream.data_ptr()
        normed, *_, attended, gate, up, spare = work.addresses
        o_proj, gate_proj, up_proj, down_proj = self.products[3:]
        o_proj.add_to(program, attended, residual, tokens, adds=True)
        self._norms[1].add_to(program, residual, normed, tokens, 1, self._rounds)
        gate_proj.add_to(program, normed, gate, tokens)
        up_proj.add_to(program, normed, up, tokens, waits=False)
        gated = spare if self._rounds else up  # narrower rows would land on other tokens' values
        program.add(elementwise.gated_silu, tokens, gate, up, gated, up_proj.outputs, self._rounds)
        down_proj.add_to(program, gated, residual, tokens, adds=True)
        return program


class Norm:
    """An RMS norm, as a step."""

    def __init__(self, norm: Any) -> None:
        self._weight = norm.weight  # no copy, since its owner may change it
        self._width, self._epsilon = len(norm.weight), float_bits(norm.variance_epsilon)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def add_to(
        self, program: Program, source: int, target: int, tokens: int, parts: int, rounds: bool
    ) -> None:
        program.keep(weight := self._weight.to(torch.float32, copy=True).contiguous())
        places = source, target, parts, self._width, weight.data_ptr(), self._epsilon
        program.add(elementwise.rms_norm, tokens, *places, rounds)


def _linears(layer: Any) -> list[Any]:
    attention = (getattr(layer.self_attn, f"{name}_proj") for name in "qkvo")
    return [*attention, layer.mlp.gate_proj, layer.mlp.up_proj, layer.mlp.down_proj]


def _is_norm(module: nn.Module) -> bool:
    return hasattr(module, "variance_epsilon")


def _is_usual(layer: Any) -> bool:
    """Whether a layer is as transformers built it, with nothing swapped, hooked or unpacked."""
    if (home := type(layer).__module__) not in FAMILY:
        return False
    if not all(is_original(getattr(sys.modules[home], name, None)) for name in HELPERS):
        return False
    known = {home, *COMMON_PARTS}
    if not all(type(part).__module__ in known and is_untouched(part) for part in layer.modules()):
        return False
    if not all(is_addressable(vector) and vector.ndim == 1 for vector in layer.parameters()):
        return False
    is_silu = type(layer.mlp.act_fn) in (SiLUActivation, nn.SiLU)
    return is_silu and all(isinstance(linear, PackedLinear) for linear in _linears(layer))

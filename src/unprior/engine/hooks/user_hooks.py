"""Tells whether a user's hooks can run on the engine's batches, or need each text whole.

A hook sees a packed row, padding, or one new token, where a plain forward pass shows it one whole
text. That changes nothing if the hook only reads, or treats every token alike. So each hook is
tried on its own: rearranging the tokens that it is given must just rearrange what it gives.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import PreTrainedModel

from unprior.engine.cpu.packed_linear import is_original

SAMPLE_TOKENS = 13  # a size that no other dimension is likely to have
MOST_TOKENS, MOST_VALUES = 2**13, 2**25  # in the long input that a hook is tried on
EVERY_MODULE = "every module"

_suspended: ContextVar[bool] = ContextVar("suspended", default=False)


class PositionalHookError(Exception):
    """A hook has turned out to need whole texts, and the pass that it changed is void."""


def is_hooked(network: nn.Module) -> bool:
    """Whether calling it runs code that a user or accelerate has attached."""
    return any(
        isinstance(hook, _Guarded) or not is_original(hook)
        for module in network.modules()
        for hook in (
            *module._forward_pre_hooks.values(),
            *module._forward_hooks.values(),
            *filter(None, [vars(module).get("forward")]),
        )
    )


def global_hooks() -> list[Callable[..., Any]]:
    """Those that torch calls on every module of every model."""
    module = nn.modules.module
    return [*module._global_forward_pre_hooks.values(), *module._global_forward_hooks.values()]


@contextmanager
def hooks_suspended() -> Iterator[None]:
    """For the engine's own short inputs, which may lack a position that a hook expects."""
    outer = _suspended.set(True)
    try:
        yield
    finally:
        _suspended.reset(outer)


class HookGuard:
    """Wraps the user's hooks on the engine's copy of a network, and watches them."""

    def __init__(self, network: PreTrainedModel) -> None:
        self.positional: str | None = None
        """The name of a module whose hook needs whole texts, once one has been found."""
        self.hooks: list[_Guarded] = []
        self._global_hooks: list[Callable[..., Any]] = []
        for name, module in network.named_modules():
            for hooks in module._forward_pre_hooks, module._forward_hooks:
                for key, hook in hooks.items():
                    if not is_original(getattr(hook, "func", hook)):
                        hooks[key] = _Guarded(hook, name or "the model", self)
                        self.hooks.append(hooks[key])
        if self.hooks:
            tokens = torch.arange(3, 3 + SAMPLE_TOKENS, device=network.device)[None]
            reply = {"decoder_input_ids": tokens} if network.config.is_encoder_decoder else {}
            with hooks_suspended():
                network(input_ids=tokens, use_cache=False, **reply)
            if found := next((x for x in self.hooks if not x.treats_tokens_alike()), None):
                self.found(found.name)

    def found(self, name: str) -> None:
        self.positional = name
        warnings.warn(
            f"a hook on {name} depends on where a token stands, so this model will run slowly, "
            "with a whole forward pass for each text and each new token",
            stacklevel=1,
        )

    def check_global_hooks(self, self_check: Callable[[], None]) -> None:
        """These cannot be wrapped, so the whole model is checked under each new set of them."""
        hooks = [hook for hook in global_hooks() if not is_original(hook)]
        if hooks == self._global_hooks:
            return
        if self.positional == EVERY_MODULE:
            self.positional = None
        try:
            if hooks and not self.positional:
                self_check()
        except torch.OutOfMemoryError:
            raise
        except Exception:  # a hook that expects other shapes may fail in any way
            self.found(EVERY_MODULE)
        self._global_hooks = hooks

    def new_job(self) -> None:
        """A hook may read settings that its owner changes, so one that writes is tried again."""
        for hook in self.hooks:
            hook.tried = False


class _Guarded:
    def __init__(self, hook: Callable[..., Any], name: str, guard: HookGuard) -> None:
        self._hook, self.name, self._guard = hook, name, guard
        self._sample: tuple[nn.Module, Any] | None = None
        self.tried = False

    def __call__(self, module: nn.Module, *given: Any) -> Any:
        if _suspended.get():
            self._sample = self._sample or (module, tree_map_only(Tensor, torch.clone, given))
            return None
        if self.tried or self._guard.positional:
            return self._hook(module, *given)
        try:
            result, changed = self._watch(module, given)
        except IndexError:
            self._try(changed=False)
            raise
        if changed:
            self._try(changed=True)
        return result

    def _watch(self, module: nn.Module, given: Any) -> tuple[Any, bool]:
        """Call the hook. Also returns whether it wrote to a tensor, or gave back a new value."""
        before = [tensor.clone() for tensor in _tensors(given)]
        result = self._hook(module, *given)
        kept = all(map(torch.equal, _tensors(given), before))
        known = (any(_same(each, old) for old in before) for each in _tensors(result))
        return result, not (kept and all(known))

    def _try(self, *, changed: bool) -> None:
        """A hook that acts here and not on the sample is set off by what the text holds."""
        self.tried = True
        if self._sample is None:
            return
        module, given = self._sample[0], tree_map_only(Tensor, torch.clone, self._sample[1])
        if not self.treats_tokens_alike() or (changed and not self._watch(module, given)[1]):
            self._guard.found(self.name)
            raise PositionalHookError(self.name)

    def treats_tokens_alike(self) -> bool:
        if self._sample is None:
            return True
        length, shapes = MOST_TOKENS, [each.shape for each in _tensors(self._sample[1])]
        while length > 64 and sum(_values(shape, length) for shape in shapes) > MOST_VALUES:
            length //= 2
        shuffled = torch.randint(
            SAMPLE_TOKENS, (length,), generator=torch.Generator().manual_seed(0)
        )
        # The long one comes last, since a hook that builds a mask fails sooner, and at less cost.
        tries = (shuffled[:1], 2), (shuffled[:64], 1), (shuffled, 1)
        try:
            plain = self._effect(torch.clone)
            return all(
                all(map(_close, self._effect(arrange), map(arrange, plain)))
                for arrange in (partial(_arranged, *each) for each in tries)
            )
        except torch.OutOfMemoryError:
            raise
        except Exception:  # a hook that expects other shapes may fail in any way
            return False

    def _effect(self, arrange: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """What the hook leaves of its arguments, and what it returns, or else passes on."""
        assert self._sample is not None
        module, given = self._sample[0], tree_map_only(Tensor, arrange, self._sample[1])
        result = self._hook(module, *given)
        return [*_tensors(given), *_tensors(result), torch.tensor(len(_tensors(result)))]


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _same(one: Tensor, other: Tensor) -> bool:
    return one.device == other.device and torch.equal(one, other)


def _values(shape: torch.Size, length: int) -> int:
    return torch.Size(length if size == SAMPLE_TOKENS else size for size in shape).numel()


def _arranged(tokens: Tensor, rows: int, tensor: Tensor) -> Tensor:
    """A copy of a sample's tensor with these of its tokens, in each of so many rows."""
    dimensions = [at for at, size in enumerate(tensor.shape) if size == SAMPLE_TOKENS]
    if not dimensions:
        return tensor.clone()
    if tensor.shape[0] == 1:
        tensor = tensor.expand(rows, *tensor.shape[1:])
    for dimension in dimensions:
        tensor = tensor.index_select(dimension, tokens.to(tensor.device))
    return tensor


def _close(found: Tensor, expected: Tensor) -> bool:
    if found.shape != expected.shape or torch.equal(found, expected):
        return found.shape == expected.shape
    share = max(1e-4, 4 * torch.finfo(found.dtype).eps) if found.is_floating_point() else 0
    scale = float(expected.float().nan_to_num(0, 0, 0).abs().mean())
    return torch.allclose(found, expected, share, share * scale, equal_nan=True)

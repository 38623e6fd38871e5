"""The backend: the copies of a network that passed the self-check, and the runners on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from transformers import PreTrainedModel

from unprior.engine.cpu.fused_llama import may_stay_fused
from unprior.engine.cpu.product import Product
from unprior.engine.hooks.user_hooks import HookGuard
from unprior.engine.runners.base import Runner, inference
from unprior.engine.runners.forking import Forking
from unprior.engine.runners.limits import Limits
from unprior.engine.runners.padded import PaddedRunner
from unprior.engine.runners.self_check import SelfCheck
from unprior.engine.runners.split import SplitRunner
from unprior.engine.tree.runner import TreeRunner

if TYPE_CHECKING:
    from unprior.engine.cuda.executors import CudaPath

HOOKED_OPENING = 64  # tokens: as far as a global hook's positions are tried


@dataclass(eq=False)
class Backend:
    network: PreTrainedModel
    """With the model's own attention."""
    products: list[Product]
    """Those of its linear layers that run on the CPU's kernels."""
    guard: HookGuard
    tree_network: PreTrainedModel | None = None
    fused_network: PreTrainedModel | None = None
    """The same in fewer operators, for a CPU. Its layers have no modules to hook."""
    cuda: "CudaPath | None" = None
    path: Literal["tree", "padded", "unpadded", "uncached"] = "uncached"
    token_bytes: int = 0
    """The memory that one cached token takes."""
    forks: Forking | None = None
    """Set if the padded path can share openings."""
    declined: dict[str, str] = field(default_factory=dict)
    """Why each faster path was not taken."""

    @property
    def rope_switch(self) -> int | None:
        """The length past which a LongRoPE model encodes positions differently."""
        rope = getattr(self.network.config.get_text_config(), "rope_parameters", None) or {}
        is_long_rope = rope.get("rope_type") == "longrope"
        return rope["original_max_position_embeddings"] if is_long_rope else None

    def maps_its_file(self) -> bool:
        """Whether some weights are still read from the checkpoint's file.

        transformers copies only weights that it converts or moves. Others cannot be resized.
        """
        storages = (weight.untyped_storage() for weight in self.network.parameters())
        packed = all(product.packed for product in self.products)
        return not (packed and all(storage.resizable() for storage in storages))

    def check_global_hooks(self) -> None:
        @inference()
        def self_check() -> None:
            SelfCheck(self.network, opening=HOOKED_OPENING).check(self.fastest_runner())

        self.guard.check_global_hooks(self_check)

    def compile(self) -> None:
        if self.cuda:
            self.cuda.compile()

    def rewired(self, change: Callable[[PreTrainedModel], PreTrainedModel]) -> "Backend":
        """A backend for patching: on changed copies of the networks, with no fusion or graphs."""
        return replace(
            self,
            network=change(self.network),
            tree_network=self.tree_network and change(self.tree_network),
            fused_network=None,
            cuda=self.cuda and self.cuda.rewired(change),
        )

    def new_runner(self, keep: int = 0, limits: Limits | None = None) -> Runner:
        """On the tree, closed contexts stay cached while all tokens number at most `keep`."""
        runner, switch = self.fastest_runner(keep, limits), self.rope_switch
        plain = partial(PaddedRunner, self.network, limits, padding=False)
        if switch is not None:
            long = plain(caching=self.path != "uncached")
            runner = SplitRunner(runner, long, lambda context: len(context.tokens) > switch)
        if (guard := self.guard).hooks or guard.positional:
            guard.new_job()
            runner = SplitRunner(
                runner, plain(caching=False, alone=True), lambda _: bool(guard.positional)
            )
        return runner

    def fastest_runner(self, keep: int = 0, limits: Limits | None = None) -> Runner:
        if self.cuda:
            return self.cuda.new_runner(keep, limits)
        if self.path == "tree" and (network := self.tree_network) is not None:
            if self.fused_network and may_stay_fused(network):
                network = self.fused_network
            return TreeRunner(network, keep, limits)
        return PaddedRunner(
            self.network,
            limits,
            padding=self.path == "padded",
            caching=self.path != "uncached",
            forks=self.forks,
        )

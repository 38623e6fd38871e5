"""A model without its weights, for a process that prepares work and has it done elsewhere."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from unprior.engine import Model
from unprior.errors import UsageError

FACTS = (
    "name",
    "architecture",
    "parameter_count",
    "is_encoder_decoder",
    "context_length",
    "vocab_size",
    "eos_ids",
    "tokenizer",
    "prompt_tokenizer",
)


def outline(model: Model) -> dict[str, Any]:
    """Return what a `RemoteModel` knows of its model, in a form that can be pickled."""
    facts = {name: getattr(model, name) for name in FACTS}
    facts["_identity"] = model.identity
    return facts | {"_revision": model.revision, "_dtype": model.dtype, "_device": model.device}


class RemoteModel(Model):
    """A model on workers. It encodes and checks text here, and on a worker it is the real one.

    That is, once pickled it becomes what `resident` returns.
    """

    _identity: dict[str, Any]
    _dtype: torch.dtype
    _device: torch.device

    def __init__(
        self, facts: dict[str, Any], workers: object, resident: Callable[[], Model]
    ) -> None:
        vars(self).update(facts)
        self.workers, self._resident, self._original = workers, resident, None

    def __reduce__(self) -> tuple[Callable[[], Model], tuple[()]]:
        return self._resident, ()

    def __repr__(self) -> str:
        return f"RemoteModel({self.name!r}, device={self.device}, dtype={self.dtype})"

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def _backend(self) -> NoReturn:  # type: ignore[override]
        self.backend()

    def backend(self) -> NoReturn:
        raise UsageError(
            "this model's weights are on Ray workers, and this call needs them here: "
            "use unprior.load, or one of the functions that docs/scaling.md lists"
        )

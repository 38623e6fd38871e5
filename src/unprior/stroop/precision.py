"""Gives a Stroop study its model in float32.

A margin is a small difference of large numbers, which half precision rounds away.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.studies import ModelSource, dtype_name, model_loader

if TYPE_CHECKING:
    from unprior.engine import Model

HALF_PRECISION = ("bfloat16", "float16")


def scoring_model(
    model: ModelSource, dtype: Dtype | None, device: str | None
) -> Callable[[], "Model"]:
    """Return a function that gives the model in `dtype` or, for None, as it is.

    A model in half precision gets a float32 copy, and is itself left unaltered. One in int8 was
    rounded on purpose, and is used as it is.
    """
    dtype = dtype_name(dtype)
    load = model_loader(model, dtype=dtype, device=device)

    def in_dtype() -> "Model":
        loaded = load()
        actual = str(loaded.dtype).removeprefix("torch.")
        if dtype == "float32":
            return _in_float32(loaded, actual) if actual in HALF_PRECISION else loaded
        if dtype not in (None, "auto", actual):
            raise UsageError(f"this model is in {actual}, not {dtype}: give its name to load it so")
        return loaded

    return in_dtype


def _in_float32(model: "Model", actual: str) -> "Model":
    import torch

    advice = f"load it in float32, or pass dtype={actual!r} to accept rounded scores"
    if hasattr(model, "workers"):
        raise UsageError(f"the workers hold this model in {actual}: {advice}")
    try:
        return model.to_float32()
    except (ValueError, torch.OutOfMemoryError) as error:  # transformers casts no quantised model
        raise UsageError(f"this {actual} model has no float32 copy ({error}): {advice}") from None

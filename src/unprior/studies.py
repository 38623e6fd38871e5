"""The model argument of a study, in each form that a caller may give it."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from unprior import engine
from unprior.engine.settings import Dtype
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.engine import Model

ModelSource: TypeAlias = "Model | str | os.PathLike[str] | Callable[[], Model]"
Other = TypeVar("Other")


@overload
def model_loader(
    model: object, *, dtype: Dtype | None = None, device: str | None = None
) -> Callable[[], "Model"]: ...
@overload
def model_loader(
    model: object, *, dtype: Dtype | None = None, device: str | None = None, also: type[Other]
) -> Callable[[], "Model | Other"]: ...
def model_loader(
    model: object,
    *,
    dtype: Dtype | None = None,
    device: str | None = None,
    also: type | tuple[()] = (),
) -> Callable[[], Any]:
    """Return a function that gives the model, so that a study can check its inputs first.

    `model` is a `Model`, a name or path, or a function that loads one. `dtype` and `device` apply
    to a name or path. `also` is another type that the study accepts, such as a served model.
    """

    def checked(loaded: object) -> object:
        if isinstance(loaded, also) or isinstance(loaded, engine.Model):  # noqa: SIM101 (spares torch)
            return loaded
        raise UsageError(
            f"expected a model or its name, got {type(loaded).__name__}: give a Hugging Face id, "
            "a folder, unprior.load(name) or unprior.Model(hf_model, hf_tokenizer)"
        )

    if isinstance(model, str | os.PathLike):
        return lambda: engine.load(model, device=device, dtype=dtype, pack=True)
    if callable(model) and not hasattr(model, "forward"):  # a torch module is callable too
        return lambda: checked(model())
    checked(model)
    return lambda: model

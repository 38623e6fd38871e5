"""What all studies share: the checks of their arguments, and the loading of their model."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from numbers import Integral
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, get_args, overload

from unprior import engine
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import Options, brief

if TYPE_CHECKING:
    from unprior.engine import Model

ModelSource: TypeAlias = "Model | str | os.PathLike[str] | Callable[[], Model]"
Other = TypeVar("Other")
P = ParamSpec("P")
R = TypeVar("R")

# Arguments that several studies take, and that no group of options checks.
_KINDS: dict[str, tuple[Any, str]] = {
    "progress": (Callable, "a function of (done, total)"),
    "stages": (Callable, "a function of a stage's name"),
    "encoding": (str, "an encoding's name"),
    "baseline": (str, "a condition's name"),
    "seed": (Integral, "a whole number"),
    "scoring": (str, "'sum' or 'mean'"),
}


def study(*groups: type[Options]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a public study: check its common arguments, and make its errors name keywords.

    `groups` are the options whose fields it takes as further keywords.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        defaults = {name: each.default for name, each in signature.parameters.items()}
        keywords = frozenset(defaults).union(*(each.model_fields for each in groups))

        @wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                takes = ", ".join(name for name in defaults if name != "keywords")
                raise UsageError(f"{function.__name__}({takes}): {error}") from None
            for name, (kind, wanted) in _KINDS.items():
                if name not in given or (value := given[name]) is defaults[name]:
                    continue
                if not isinstance(value, kind) or hasattr(value, "forward"):  # a model is callable
                    raise UsageError(f"{name} should be {wanted}, got {type(value).__name__}")
            try:
                return function(*args, **kwargs)
            except UsageError as error:
                error.keywords = keywords
                raise

        return checked

    return decorate


def dtype_name(dtype: object) -> Any:
    """Return the dtype as a run folder records it. A wrong one is refused before any work."""
    if dtype is None:
        return None
    if (name := str(dtype).removeprefix("torch.")) not in (*get_args(Dtype), "auto"):
        raise UsageError(f"unknown dtype {brief(dtype)}: choose from {', '.join(get_args(Dtype))}")
    return name


@contextmanager
def no_weight_bars() -> Iterator[None]:
    """Hide transformers' bars for reading and writing weights. Those for downloads still show."""
    from transformers.utils.logging import set_tqdm_hook

    before = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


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

    dtype = dtype_name(dtype)
    if isinstance(model, str | os.PathLike):
        return no_weight_bars()(lambda: engine.load(model, device=device, dtype=dtype))
    if callable(model) and not hasattr(model, "forward"):  # a torch module is callable too
        return lambda: checked(model())
    checked(model)
    return lambda: model

"""Measure where a language model falls back on its defaults, and push it off them."""

from importlib import import_module
from typing import TYPE_CHECKING

from unprior.importing import uncollected as _uncollected

if TYPE_CHECKING:
    from unprior.engine.contrasting import contrast as contrast
    from unprior.engine.generation import Update as Update
    from unprior.engine.generation import generate as generate
    from unprior.engine.generation import stream as stream
    from unprior.engine.loading import load as load
    from unprior.engine.model import Model as Model
    from unprior.engine.patching import PatchGrid as PatchGrid
    from unprior.engine.patching import patch as patch
    from unprior.engine.request import Completion as Completion
    from unprior.engine.scoring import score as score
    from unprior.errors import UsageError as UsageError
    from unprior.remote import on_ray as on_ray
    from unprior.sampling.for_transformers import XTCLogitsProcessor as XTCLogitsProcessor
    from unprior.sampling.for_transformers import generate_kwargs as generate_kwargs
    from unprior.sampling.settings import Sampling as Sampling
    from unprior.sampling.xtc import apply_xtc as apply_xtc
    from unprior.stroop.remedy import glossary_guide as glossary_guide

# Imported on first use, since torch takes seconds and `unprior --help` must not wait for it.
_HOMES = {
    "Completion": "engine.request",
    "Model": "engine.model",
    "PatchGrid": "engine.patching",
    "Sampling": "sampling.settings",
    "Update": "engine.generation",
    "UsageError": "errors",
    "XTCLogitsProcessor": "sampling.for_transformers",
    "apply_xtc": "sampling.xtc",
    "contrast": "engine.contrasting",
    "generate": "engine.generation",
    "generate_kwargs": "sampling.for_transformers",
    "glossary_guide": "stroop.remedy",
    "load": "engine.loading",
    "on_ray": "remote",
    "patch": "engine.patching",
    "score": "engine.scoring",
    "stream": "engine.generation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'unprior' has no attribute {name!r}")
    with _uncollected():
        return getattr(import_module(f"unprior.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})

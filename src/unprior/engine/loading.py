"""From a hub id or a folder to a `Model`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
)
from transformers.utils.hub import extract_commit_hash

from unprior.engine.model import Model
from unprior.engine.settings import DEFAULT_MODEL
from unprior.errors import UsageError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    memory: int | None = None,
    fast: bool = True,
) -> Model:
    """Load a model from the Hugging Face hub or a folder.

    The device is CUDA, MPS or the CPU, whichever comes first. The dtype is float32 on a CPU and the
    checkpoint's elsewhere. For `memory` and `fast`, see `Model`. A checkpoint's code never runs.
    """
    network, tokenizer, commit = load_network(name, device, dtype)
    with _fitting(str(name)):
        return Model(network, tokenizer, memory=memory, fast=fast, _owned=True, _commit=commit)


def load_network(
    name: str | os.PathLike[str], device: str | torch.device | None, dtype: str | torch.dtype | None
) -> tuple[PreTrainedModel, Any, str | None]:
    """The model as transformers has it, its tokenizer, and its commit on the hub."""
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would rewrite a hub id on Windows)
    place = choose_device(device)
    precision = _dtype(dtype, place)
    config = load_config(name)
    with _fitting(name), _explained(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        kind: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        network, report = kind.from_pretrained(
            name,
            dtype=precision,
            device_map=place,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{name!r} lacks weights that a language model needs, such as {missing[0]}: "
            "use a checkpoint that was trained to generate text"
        )
    if not tokenizer.encode("a", add_special_tokens=False):
        raise UsageError(f"{name!r} has no tokenizer files: save the tokenizer beside the model")
    cached = None if Path(name).exists() else try_to_load_from_cache(name, "config.json")
    return network, tokenizer, extract_commit_hash(str(cached), None)


def load_config(name: str) -> Any:
    """Quick, and so a way to check a name long before its model is needed."""
    with _explained(name):
        return AutoConfig.from_pretrained(os.path.expanduser(name), trust_remote_code=False)  # noqa: PTH111


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UsageError(f"cannot load the model {name!r}: {_cause(name, error)}") from error


@contextmanager
def _fitting(name: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UsageError(
            f"the model {name!r} does not fit in the GPU's free memory: use a smaller model or "
            "dtype, or the device cpu"
        ) from error


def choose_device(name: str | torch.device | None) -> torch.device:
    if name in (None, "auto"):
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"the device {str(name)!r} is not available: name cpu, or a cuda or mps device that "
            "this machine has"
        ) from error


def _dtype(name: str | torch.dtype | None, device: torch.device) -> Any:
    if name in (None, "auto"):
        return torch.float32 if device.type == "cpu" else "auto"
    if (dtype := DTYPES.get(str(name).removeprefix("torch."))) is None:
        raise UsageError(f"unknown dtype {name!r}: choose from {', '.join(DTYPES)}")
    return dtype


def _cause(name: str, error: Exception) -> str:
    path = Path(name)
    if path.is_dir() and not (path / "config.json").exists():
        return "the folder has no config.json; give one that save_pretrained wrote"
    if path.is_file():
        return "it is a file; give the folder that holds the model"
    if isinstance(error, OSError) and not path.exists():
        return (
            "it is not a folder, and the Hugging Face hub did not provide it; check the spelling "
            "and the connection, and run `hf auth login` if the model is gated"
        )
    return str(error).strip().splitlines()[0]

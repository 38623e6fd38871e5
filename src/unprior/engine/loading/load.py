"""`load`: from a hub id, a folder, an adapter or a GGUF file to a `Model`."""

import copy
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GgufConfig,
    PreTrainedModel,
    TokenizersBackend,
)
from transformers.utils.hub import extract_commit_hash
from transformers.utils.logging import is_progress_bar_enabled

from unprior.engine.cpu.lazy_upcast import read_without_upcast
from unprior.engine.loading import gpt_oss
from unprior.engine.loading.adapter import ADAPTER_CONFIG, Adapter, find_adapter
from unprior.engine.loading.gguf import SUFFIX, GgufFile, named_gguf, only_gguf
from unprior.engine.loading.placement import choose_device, gather_outputs, is_offloaded, placements
from unprior.engine.loading.quantised import check_quantiser, quantisation
from unprior.engine.loading.tokenizer import load_tokenizer
from unprior.engine.model import Model, check_options
from unprior.engine.settings import DEFAULT_MODEL, Dtype
from unprior.errors import UsageError

CONFIG = "config.json"


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    memory: int | None = None,
    fast: bool = True,
    pack: bool = False,
) -> Model:
    """Load a model from the Hugging Face hub, a folder, a PEFT adapter or a GGUF file.

    The device is CUDA, MPS or the CPU, whichever comes first. `all` spreads the model over every
    GPU, as does a model that is too large for one. The dtype is float32 on a CPU and the
    checkpoint's elsewhere; `int8` rounds the large layers' weights, for speed on a CPU. There,
    weights are packed once enough work has asked for it or, with `pack`, now. For `memory` and
    `fast`, see `Model`. A checkpoint's code never runs.
    """
    check_options(memory, fast=fast, pack=pack)
    place = choose_device(device)
    dtype = _dtype(dtype, place)
    if int8 := dtype == torch.int8:
        dtype = torch.float32
    packing = fast and place.type == "cpu"
    read = partial(load_network, name, device)
    network, tokenizer, commit = read(dtype, for_packing=packing and dtype == torch.float32)
    try:
        model = Model(
            network,
            tokenizer,
            memory=memory,
            fast=fast,
            _owned=True,
            _commit=commit,
            _int8=int8,
            _read_float32=partial(read, torch.float32, for_packing=packing),
        )
    except torch.OutOfMemoryError as error:
        raise _too_large(str(name)) from error
    if pack:
        model.pack()
    return model


def load_network(
    name: str | os.PathLike[str],
    device: str | torch.device | None,
    dtype: str | torch.dtype | None,
    *,
    for_packing: bool = False,
) -> tuple[PreTrainedModel, Any, str | None]:
    """Return transformers' model, its tokenizer, and its commit on the hub if that names it."""
    name = _checked_name(name)
    precision = _dtype(dtype, choose_device(device))
    if (gguf := _find_gguf(name)) is not None:
        return *_load_gguf(name, gguf, device, precision), None  # a commit has many such files
    if (adapter := _find_adapter(name)) is not None:
        return *_load_adapter(adapter, device, precision), None  # its base may change
    config = _own_config(name)
    with _explained(name):
        tokenizer = load_tokenizer(name, config)
        read = partial(_read, _auto_class(config), name)
        if for_packing and not quantisation(config):
            read = partial(read_without_upcast, read)
        network = _placed(name, config, device, precision, read)
    cached = None if Path(name).exists() else try_to_load_from_cache(name, CONFIG)
    return network, tokenizer, extract_commit_hash(str(cached), None)


def load_config(name: str) -> Any:
    """Return a model's configuration. It is quick, so it can check a name long before loading."""
    name = _checked_name(name)
    if (gguf := _find_gguf(name)) is not None:
        with _explained(name):
            return gguf.config()
    adapter = _find_adapter(name)
    return _base_config(adapter) if adapter else _own_config(name)


def _checked_name(name: object) -> str:
    if not isinstance(name, str | os.PathLike):
        raise UsageError(
            f"expected a model's hub id or path, got {type(name).__name__}: a model that is "
            "already in memory goes to unprior.Model(hf_model, hf_tokenizer)"
        )
    return os.path.expanduser(name)  # noqa: PTH111 (a Path would rewrite a hub id on Windows)


def _own_config(name: str, revision: str | None = None) -> Any:
    """The configuration of a model in transformers' own format."""
    with _explained(name):
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    check_quantiser(name, config)
    return config


def _find_adapter(name: str) -> Adapter | None:
    with _explained(name):
        return find_adapter(name)


def _base_config(adapter: Adapter) -> Any:
    base = adapter.base
    try:
        return _own_config(base, adapter.base_revision)
    except UsageError as error:
        raise UsageError(f"the adapter {adapter.name!r} needs its base model; {error}") from error


def _load_adapter(
    adapter: Adapter, device: str | torch.device | None, dtype: Any
) -> tuple[PreTrainedModel, Any]:
    config, revision = _base_config(adapter), adapter.base_revision
    with _explained(adapter.name):
        adapter.check()
        if adapter.has_tokenizer:
            tokenizer = load_tokenizer(adapter.name, config)
        else:
            tokenizer = load_tokenizer(adapter.base, config, revision)
        auto = AutoModelForImageTextToText if adapter.needs_multimodal_base else _auto_class(config)
        read = partial(_read, auto, adapter.base, revision=revision)
        network = _placed(adapter.base, config, device, dtype, read)
        if adapter.base != adapter.name:  # else transformers has applied it
            network = adapter.apply(network, tokenizer)
    network.config.name_or_path = adapter.name
    return network, tokenizer


def _find_gguf(name: str) -> GgufFile | None:
    if gguf := named_gguf(name):
        return gguf
    with suppress(ValueError):  # an ordinary model that is in the cache needs no list from the hub
        if "gguf" not in name.lower() and isinstance(try_to_load_from_cache(name, CONFIG), str):
            return None
    return only_gguf(name)


def _load_gguf(
    name: str, gguf: GgufFile, device: str | torch.device | None, dtype: Any
) -> tuple[PreTrainedModel, Any]:
    with _explained(name):
        config = gguf.config()
        is_gpt_oss = config.model_type == "gpt_oss"  # AutoTokenizer would read its config again
        tokenizer_class: Any = TokenizersBackend if is_gpt_oss else AutoTokenizer
        folder, file = str(gguf.path.parent), gguf.path.name
        tokenizer = tokenizer_class.from_pretrained(folder, gguf_file=file, trust_remote_code=False)
        options = {"gguf_file": file, "quantization_config": GgufConfig(dequantize=True)}
        read = partial(_read, _auto_class(config), folder, config=config, **options)
        if is_gpt_oss:
            read = partial(gpt_oss.read_gpt_oss, gguf.path, config)
        # Its bar for unpacking ignores transformers' own switch.
        with redirect_stderr(sys.stderr if is_progress_bar_enabled() else io.StringIO()):
            half = torch.bfloat16  # such a file has no dtype of its own to keep
            network = _placed(name, config, device, half if dtype == "auto" else dtype, read)
    network.name_or_path = network.config.name_or_path = name
    gguf.mend(network, tokenizer)
    return network, tokenizer


def _auto_class(config: Any) -> Any:
    """A text-and-image model with no class for its text alone is loaded whole."""
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    whole = type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING
    if whole and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _read(auto_class: Any, name: str, /, **options: Any) -> Any:
    return auto_class.from_pretrained(
        name, trust_remote_code=False, output_loading_info=True, **options
    )


def _placed(
    name: str, config: Any, device: str | torch.device | None, dtype: Any, read: Callable[..., Any]
) -> PreTrainedModel:
    """Load into the first placement that holds the whole model, with nothing left on the disk."""
    for placement in placements(device, partial(_least_bytes, config, dtype)):
        try:
            network, report = read(dtype=dtype, **placement)
        except (ValueError, RuntimeError) as error:
            if not _lacks_room(error, placement):
                raise
        else:
            if missing := sorted(report["missing_keys"]):
                raise UsageError(
                    f"{name!r} lacks weights that a language model needs, such as {missing[0]}: "
                    "use a checkpoint that was trained to generate text"
                )
            if not is_offloaded(network):
                gather_outputs(network)
                return network
        gc.collect()  # frees what was loaded, before the next try
    raise _too_large(name)


def _lacks_room(error: Exception, placement: dict[str, Any]) -> bool:
    spilled = "max_memory" in placement and "disk" in str(error).lower()
    return spilled or isinstance(error, torch.OutOfMemoryError)


def _least_bytes(config: Any, dtype: Any) -> int:
    with torch.device("meta"):
        count = _auto_class(config).from_config(copy.deepcopy(config)).num_parameters()
    if quantisation(config):
        return count // 4
    return count * ((config.dtype if dtype == "auto" else dtype) or torch.bfloat16).itemsize


def _too_large(name: str) -> UsageError:
    return UsageError(
        f"the model {name!r} does not fit in free GPU memory: use a smaller model or dtype, a "
        "quantised checkpoint, more GPUs with the device all, or the device cpu"
    )


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UsageError(f"cannot load the model {name!r}: {_cause(name, error)}") from error


def _dtype(name: str | torch.dtype | None, device: torch.device) -> Any:
    if name in (None, "auto"):
        return torch.float32 if device.type == "cpu" else "auto"
    if (label := str(name).removeprefix("torch.")) not in get_args(Dtype):
        raise UsageError(f"unknown dtype {name!r}: choose from {', '.join(get_args(Dtype))}")
    if label == "int8" and device.type != "cpu":
        raise UsageError(
            f"the dtype int8 needs a CPU, and the device is {device.type}: "
            "choose another dtype or device, or load a quantised checkpoint"
        )
    return getattr(torch, label)


def _cause(name: str, error: Exception) -> str:
    path = Path(name)
    marks = CONFIG, ADAPTER_CONFIG, f"*{SUFFIX}"
    if path.is_dir() and not any(any(path.glob(mark)) for mark in marks):
        return "the folder has no config.json; give one that save_pretrained wrote"
    if path.is_file() and path.suffix.lower() != SUFFIX:
        return "it is a file; give the folder that holds the model"
    if isinstance(error, OSError) and not path.exists():
        return (
            "it is not a folder, and the Hugging Face hub did not provide it; check the spelling "
            "and the connection, and run `hf auth login` if the model is gated"
        )
    return str(error).strip().splitlines()[0]

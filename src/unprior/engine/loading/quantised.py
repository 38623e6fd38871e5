"""Checkpoints whose weights stay quantised, in the layers of one of transformers' quantisers."""

import copy
from importlib.util import find_spec
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.quantizers.auto import AutoHfQuantizer

from unprior.errors import UsageError

# For the rarer methods, transformers' own message names the package.
PACKAGES = {
    "awq": ["gptqmodel"],
    "bitsandbytes": ["bitsandbytes"],
    "compressed-tensors": ["compressed-tensors"],
    "gptq": ["optimum", "gptqmodel"],
    "torchao": ["torchao"],
}


def quantisation(config: Any) -> Any:
    holders = config, config.get_text_config(decoder=True)
    return next(filter(None, (getattr(x, "quantization_config", None) for x in holders)), None)


def check_quantiser(name: str, config: Any) -> None:
    """Refuse a method that cannot be read. transformers would take its weights as plain numbers."""
    if (settings := quantisation(config)) is None:
        return
    method = settings.get("quant_method") or "an unnamed method"
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        method = "bitsandbytes"
    elif not AutoHfQuantizer.supports_quant_method(settings | {"quant_method": method}):
        raise UsageError(
            f"{name!r} is quantised with {method}, which transformers cannot read: "
            "use another copy of the model"
        )
    if missing := [x for x in PACKAGES.get(method, []) if not find_spec(x.replace("-", "_"))]:
        raise UsageError(f"{name!r} is quantised with {method}: pip install {' '.join(missing)}")


def is_quantised(network: PreTrainedModel) -> bool:
    return bool(getattr(network, "is_quantized", False))


def precision(network: PreTrainedModel, *, int8: bool = False) -> torch.dtype:
    """The dtype that a network's results are good to. Quantised layers may round their inputs."""
    if is_quantised(network):
        return torch.bfloat16
    return torch.float16 if int8 else network.dtype


def parameter_count(network: PreTrainedModel) -> int:
    """The count before quantisation, which packs several weights into a number or hides them."""
    if is_quantised(network):
        with torch.device("meta"):
            network = type(network)(copy.deepcopy(network.config))
    return network.num_parameters()

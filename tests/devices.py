"""Spreading a tiny model over devices, real or pretended."""

import tiny
import torch
from accelerate import dispatch_model
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import unprior

PROMPTS = ["The cat", "A small boat came in", tiny.CORPUS + "The"]
PAIRS = [(prompt, " cat sat on") for prompt in PROMPTS]
PATCHING = "The cat sat on the mat and the", "The mat sat on the cat and the", " cat", " keys to go"
CPU = torch.device("cpu")
LATER_LAYERS = {
    "llama": ["model.layers.1", "model.layers.2", "model.norm", "lm_head"],
    "gemma2": ["model.layers.1", "model.layers.2", "model.norm"],
    "gpt2": ["transformer.h.2", "transformer.ln_f"],
    "bloom": ["transformer.h.1", "transformer.h.2", "transformer.ln_f"],
    "t5": ["encoder.block.2", "encoder.final_layer_norm", "decoder.block.1"],
}


def results(model):
    """Texts from `generate` and `contrast`, and numbers from `score` and `patch`."""
    pairs = [(prompt + " sat", prompt + " came in") for prompt in PROMPTS]
    samples = unprior.generate(model, PROMPTS, n=2, max_tokens=5, seed=0, chat=False)
    sites = (
        []
        if model.is_encoder_decoder
        else ["resid_pre", "head", "attn_out", "resid_mid", "mlp_out", "resid_post"]
    )
    grids = [unprior.patch(model, *PATCHING, site).margins.flatten() for site in sites]
    numbers = torch.cat([torch.tensor(unprior.score(model, PAIRS)), *grids])
    return (samples, unprior.contrast(model, pairs, max_tokens=5)), numbers


def check_same(found, expected, tolerance=1e-4):
    assert found[0] == expected[0]
    assert (found[1] - expected[1]).abs().max() < tolerance


def spread(built, name, first, second):
    places = places_of(built, dict.fromkeys(LATER_LAYERS[name], second), first)
    for part, place in places.items():
        built.get_submodule(part).to(place)
    return dispatch_model(built, places, first, skip_keys=built._skip_keys_device_placement)


def places_of(module, chosen, others, name=""):
    """A device map: the modules in `chosen` go where it says, and all else to `others`."""
    prefix = f"{name}." if name else ""
    if not any(key.startswith(prefix) for key in chosen):
        return {name: chosen.get(name, others)}
    return {
        key: place
        for child, part in module.named_children()
        for key, place in places_of(part, chosen, others, prefix + child).items()
    }


class Pretence(TorchFunctionMode):
    """Makes cpu:1, cpu:2 and so on devices of their own, whose tensors do not mix, like GPUs."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if function == Tensor.device.__get__:
            return _place(args[0])
        if function == Tensor.is_cpu.__get__:
            return _place(args[0]) == CPU
        result = function(*args, **kwargs)
        if name in ("__set__", "_has_compatible_shallow_copy_type"):  # how a module moves
            return result
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if name in ("to", "cpu"):
            place = _target(args[1:], kwargs) or (CPU if name == "cpu" else _place(args[0]))
            if place != _place(args[0]):
                result = result.clone()
            elif result.dtype == args[0].dtype and not kwargs.get("copy"):
                return args[0]
        else:
            place = _target((), kwargs) or _common_place(name, given)
        if name == "numpy" and place != CPU:
            raise TypeError(f"numpy cannot read a tensor on {place}")
        if name != "__get__":
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor):
                    tensor.untyped_storage().place = place
        return result


def _place(tensor):
    return getattr(tensor.untyped_storage(), "place", CPU)


def _target(args, kwargs):
    for each in (kwargs.get("device"), *args):
        if isinstance(each, Tensor):
            return _place(each)
        if isinstance(each, str | torch.device):
            return torch.device(each)
    return None


def _common_place(name, tensors):
    """A copy may cross devices. Numbers and indices may also come from the CPU."""
    if name in ("copy_", "__setitem__"):
        return _place(tensors[0])
    first, loose = tensors[:1], name == "__getitem__"
    bound = [each for each in tensors if _place(each) != CPU or (each.ndim and not loose)]
    places = set(map(_place, bound + first * loose))
    if len(places) > 1:
        raise RuntimeError(f"{name} got tensors on {places}")
    return places.pop() if places else CPU

"""Plain PyTorch hooks on the tiny models, to hold patching against."""

from contextlib import ExitStack, contextmanager
from functools import cache

import tiny
import torch

CLEAN = "The keeper sat on the mat and the cat sat on the stairs, with the"
CORRUPTED = "The keeper sat on the tide and the mat sat on the stairs, with the"
ANSWERS = (" cat", " keys to go")

# The layers, the attention, its output projection, the MLP and its output projection.
LLAMA = ("model.layers", "self_attn", "o_proj", "mlp", "down_proj")
MODULES = {
    **dict.fromkeys(["llama", "qwen2", "qwen3", "mistral", "mixtral", "phi3_longrope"], LLAMA),
    **dict.fromkeys(["gemma2", "gemma3", "olmo2"], LLAMA),
    "gpt2": ("transformer.h", "attn", "c_proj", "mlp", "c_proj"),
    "gpt_neox": ("gpt_neox.layers", "attention", "dense", "mlp", "dense_4h_to_h"),
    "gpt_neo": ("transformer.h", "attn.attention", "out_proj", "mlp", "c_proj"),
    "bloom": ("transformer.h", "self_attention", "dense", "mlp", "dense_4h_to_h"),
    "lfm2": ("model.layers", "self_attn", "out_proj", "feed_forward", "w2"),
}
LACKING = {"gpt_neox": ["resid_mid"], "mixtral": ["neuron"]}
NORMED = ("gemma2", "gemma3", "olmo2")  # their sublayers' outputs pass through a norm
INPUTS = ("query", "key", "value")
JOINED = {
    "gpt2": ("c_attn", torch.arange(96).chunk(3)),
    "phi3_longrope": ("qkv_proj", torch.arange(64).split([32, 16, 16])),
    **dict.fromkeys(
        ["gpt_neox", "bloom"],
        ("query_key_value", torch.arange(96).view(4, 3, 8).transpose(0, 1).flatten(1)),
    ),
}


def hooked(built, name, site, layer, edit):
    """Passes the activations [1, position, width] at a site through `edit`, until it is closed."""
    stack, attention, heads, mlp, neurons = MODULES[name]
    block = built.get_submodule(stack)[layer]
    inputs = {"resid_pre": "", "head": f"{attention}.{heads}", "neuron": f"{mlp}.{neurons}"}
    if site in inputs:
        module = block.get_submodule(inputs[site])
        return module.register_forward_pre_hook(lambda _, args: (edit(args[0]), *args[1:]))
    outputs = {"resid_post": "", "attn_out": inputs["head"], "mlp_out": mlp}
    outputs |= {each: f"{attention}.{each[0]}_proj" for each in INPUTS}
    if name in NORMED:
        outputs |= {"attn_out": "post_attention_layernorm", "mlp_out": "post_feedforward_layernorm"}
    if name == "bloom":  # whose MLP adds the stream itself
        outputs["mlp_out"] = inputs["neuron"]
    if site in INPUTS and name in JOINED:
        module, part = JOINED[name][0], JOINED[name][1][INPUTS.index(site)]
        return block.get_submodule(f"{attention}.{module}").register_forward_hook(
            lambda _, __, out: out.index_copy(2, part, edit(out[..., part]))
        )
    return block.get_submodule(outputs[site]).register_forward_hook(
        lambda _, __, out: edit(out) if torch.is_tensor(out) else (edit(out[0]), *out[1:])
    )


@contextmanager
def all_hooked(built, name, edits):
    """`edits` holds a site, a layer and a function, which may change [position, width] in place."""

    def on_a_copy(change):
        def edit(states):
            change((states := states.clone())[0])
            return states

        return edit

    with ExitStack() as stack:
        for site, layer, change in edits:
            stack.enter_context(hooked(built, name, site, layer, on_a_copy(change)))
        yield


def recorded(built, name, site, layer, text):
    seen = []
    with hooked(built, name, site, layer, lambda states: seen.append(states.clone()) or states):
        tiny.plain_logits(built, tiny.tokenizer().encode(text), [])
    return seen[0][0]


unpatched = cache(recorded)


def plain_margin(built, text, answers=ANSWERS):
    target, distractor = (tiny.plain_score(built, tiny.tokenizer(), text, a) for a in answers)
    return target - distractor


def channels(name, site, unit):
    """Those of one head or neuron."""
    size = 1 if site == "neuron" else 16 if name == "qwen3" else 8
    return slice(None) if unit is None else slice(unit * size, (unit + 1) * size or None)


def setting(values, positions, columns=slice(None)):
    def change(states):
        states[positions, columns] = values[positions, columns]

    return change


def reference(built, name, site, layer, positions, unit=None, pair=(CLEAN, CORRUPTED, *ANSWERS)):
    """The margin of the pair's second prompt, under one patch from its first."""
    donor, prompt, *answers = pair
    if site == "resid_mid":  # the attention output that brings the stream to the donor's value
        site = "attn_out"
        values = (
            unpatched(built, name, "attn_out", layer, donor)
            + unpatched(built, name, "resid_pre", layer, donor)
            - unpatched(built, name, "resid_pre", layer, prompt)
        )
    else:
        values = unpatched(built, name, site, layer, donor)
    positions = [at % len(values) for at in positions if at >= -len(values)]
    change = setting(values, positions, channels(name, site, unit))
    with all_hooked(built, name, [(site, layer, change)]):
        return plain_margin(built, prompt, answers)

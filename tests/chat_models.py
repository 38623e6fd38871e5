"""Tiny models with the real chat templates of reasoning models, and a way to dictate replies."""

from copy import deepcopy
from functools import cache
from importlib.metadata import distribution

import tiny
import torch

import unprior
from unprior.engine.decoding import scheduler

CHATML = "<|im_start|> <|im_end|>"
THINK = "<think> </think>"
TOOLS = "<tool_call> </tool_call>"
DEEPSEEK = "<\uff5cUser\uff5c> <\uff5cAssistant\uff5c>"
GEMMA = '<|turn> <turn|> <|channel> <channel|> <|think|> <|tool_call> <tool_call|> <|"|>'
HARMONY = "<|start|> <|end|> <|channel|> <|message|> <|constrain|> <|return|> <|call|>"
INKLING = (
    "<|message_model|> <|end_message|> <|content_text|> <|content_thinking|> "
    "<|content_invoke_tool_json|>"
)
LLAMA = "<|start_header_id|> <|end_header_id|> <|eot_id|> <|python_tag|>"

# The template's name in trl -> the model's special tokens, and its other added tokens.
FAMILIES = {
    "qwen3": (CHATML, f"{THINK} {TOOLS}"),
    "qwen3_5_think": (CHATML, f"{THINK} {TOOLS}"),
    "smollm3": (CHATML, f"{THINK} {TOOLS}"),
    "olmo3_think": (CHATML, ""),  # spells its tags with ordinary tokens
    "gptoss": (HARMONY, ""),
    "gemma4": (GEMMA, ""),
    "gemma4_v10": (GEMMA, ""),
    "deepseek_r1_distill": (DEEPSEEK, THINK),
    "deepseek_r1_distill_v2": (DEEPSEEK, THINK),
    "glm4_7": ("<|user|> <|assistant|>", f"{THINK} {TOOLS}"),
    "muse_glimmer": ("<|start|> <|message|> <|eom|> <|eot|>", ""),
    "inkling": (INKLING, ""),
    "llama3_2": (LLAMA, ""),
    "mistral_medium_3_5": ("[INST] [/INST] [THINK] [/THINK] [TOOL_CALLS] [ARGS]", ""),
    "mistral_nemo": ("[INST] [/INST] [TOOL_CALLS]", ""),
}


def template(family):
    return distribution("trl").locate_file(f"trl/chat_templates/{family}.jinja").read_text("utf-8")


@cache
def model(family):
    tokenizer = deepcopy(tiny.tokenizer())
    special, plain = FAMILIES[family]
    tokenizer.add_tokens(special.split(), special_tokens=True)
    tokenizer.add_tokens(plain.split())
    tokenizer.chat_template = template(family)
    network = tiny.network(vocab_size=len(tokenizer), max_position_embeddings=4096)
    return unprior.Model(network, tokenizer)


class Dictation:
    """A guide that makes the model say `reply` and end. `rival` is a close second at each step."""

    def __init__(self, model, reply, rival=None):
        self.tokens = [*model.tokenizer.encode(reply, add_special_tokens=False), *model.eos_ids]
        self.rival = rival and model.tokenizer.convert_tokens_to_ids(rival)

    def contexts(self, prompt, encode):
        return [encode(prompt)]

    def mix(self):
        coming = iter(self.tokens)

        def dictate(logits):
            scores = torch.full_like(logits[0], -torch.inf)
            if self.rival:
                scores[self.rival] = -0.5
            scores[next(coming)] = 0
            return scores

        return dictate


def script(monkeypatch, model, *replies, gap=1.0):
    """Make the model know only these replies, each `gap` less likely in logits than the last."""
    spelt = [model.tokenizer.encode(reply, add_special_tokens=False) for reply in replies]

    def read(runner, requests):
        logits = torch.full((len(requests), model.vocab_size), -50.0)
        for row, request in zip(logits, requests, strict=True):
            said = request.contexts[0].tokens[request.prompt_tokens :]
            for rank, reply in reversed([*enumerate(spelt)]):
                if reply[: len(said)] == said:
                    row[[*reply, *model.eos_ids][len(said)]] = -rank * gap
        return logits

    monkeypatch.setattr(scheduler, "_read", read)

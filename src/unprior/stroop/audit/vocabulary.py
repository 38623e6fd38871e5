"""How likely a model finds each word as the next one."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from unprior.engine.batching import read_in_batches
from unprior.engine.model import Model
from unprior.engine.runner import inference, read_all
from unprior.engine.text import Encoder
from unprior.stroop.audit.words import telling_words
from unprior.stroop.prompts import Chat, encode, word_tokens

FEWEST_WHOLE_WORDS = 200


@inference()
def next_log_probabilities(model: Model, chat: Chat | None, prompts: Sequence[str]) -> Tensor:
    """[prompts, vocab]"""
    batches = read_in_batches(model, map(model.context, encode(model, chat, prompts)), read_all)
    return torch.cat([logits.log_softmax(1).cpu() for logits in batches])


def first_tokens(encoder: Encoder, words: Sequence[str]) -> list[int]:
    return [tokens[0] for tokens in word_tokens(encoder, words)]


@lru_cache(maxsize=2)
def answer_words(encoder: Encoder) -> tuple[list[str], Tensor]:
    """The words that are one token each, and those tokens.

    Where a tokenizer spells words out, each first token stands for its commonest word.
    """
    spelled = dict(zip(telling_words(), word_tokens(encoder, telling_words()), strict=True))
    whole = [word for word, tokens in spelled.items() if len(tokens) == 1]
    words = whole if len(whole) >= FEWEST_WHOLE_WORDS else list(spelled)
    by_token = {spelled[word][0]: word for word in reversed(words)}
    return list(by_token.values()), torch.tensor(list(by_token))

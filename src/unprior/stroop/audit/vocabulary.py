"""How likely a model finds each word as the next one."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from unprior.engine import Model, PromptTokenizer, next_token_logits
from unprior.stroop.audit.words import telling_words
from unprior.stroop.prompts import Chat, encode, word_tokens

FEWEST_WHOLE_WORDS = 200


def next_log_probabilities(model: Model, chat: Chat | None, prompts: Sequence[str]) -> Tensor:
    """[prompts, vocab]"""
    batches = next_token_logits(model, encode(model, chat, prompts))
    return torch.cat([logits.log_softmax(1).cpu() for logits in batches])


def first_tokens(encoder: PromptTokenizer, words: Sequence[str]) -> list[int]:
    return [tokens[0] for tokens in word_tokens(encoder, words)]


@lru_cache(maxsize=2)
def answer_words(encoder: PromptTokenizer) -> tuple[list[str], Tensor]:
    """The words that are one token each, and those tokens.

    Where a tokenizer spells words out, each first token stands for its commonest word.
    """
    spelled = dict(zip(telling_words(), word_tokens(encoder, telling_words()), strict=True))
    whole = [word for word, tokens in spelled.items() if len(tokens) == 1]
    words = whole if len(whole) >= FEWEST_WHOLE_WORDS else list(spelled)
    by_token = {spelled[word][0]: word for word in reversed(words)}
    return list(by_token.values()), torch.tensor(list(by_token))

"""Words for a term's defined meaning (targets) and for its usual one (distractors)."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import torch
from torch import Tensor

from unprior.engine import Model, PromptTokenizer, next_token_logits
from unprior.runs.folder import Record
from unprior.stroop.audit.prompts import (
    CHOOSING,
    NEUTRALS,
    PROBES,
    neutrals_for,
    probes,
    tested_part,
)
from unprior.stroop.audit.words import WORD, content_words, is_content, resembles, telling_words
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.prompts import Chat, encode, word_tokens

WORDS_A_SIDE = 3
GENERIC_DISCOUNT = 0.3  # of the log-probability that a word has after any term
FEWEST_WHOLE_WORDS = 200


def derive(model: Model, chat: Chat | None, entries: Sequence[Entry]) -> list[Record]:
    """Choose each term's targets and distractors.

    A row's `fit` is how much likelier the bare term makes its best target, in nats.
    """
    names = [*NEUTRALS, *(entry.name for entry in entries)]
    prompts = [prompt for name in names for prompt in probes(name, chat)]
    prompts += [CHOOSING.prompt(entry, neutrals_for(entry)[-1], chat) for entry in entries]
    read = next_log_probabilities(model, chat, prompts)
    probed = read[: -len(entries)].unflatten(0, (len(names), len(PROBES)))
    generic = (probed[: len(NEUTRALS)].logsumexp(0) - math.log(len(NEUTRALS))).mean(0)
    rows = []
    for entry, bare, defined in zip(
        entries, probed[len(NEUTRALS) :].mean(1), read[-len(entries) :], strict=True
    ):
        targets = list(entry.targets) or _targets(model, entry, defined)
        distractors = list(entry.distractors) or _distractors(
            model, entry, bare - GENERIC_DISCOUNT * generic
        )
        fit = (bare - generic)[first_tokens(model.prompt_tokenizer, targets)].max().item()
        rows.append({"targets": targets, "distractors": distractors, "fit": fit})
    return rows


def _targets(model: Model, entry: Entry, defined: Tensor) -> list[str]:
    """The definition's words that the model answers with when the term is a neutral one."""
    words = content_words(tested_part(entry), entry.name)
    words = [word for word in words if not resembles(word, entry.distractors)] or words
    best = defined[first_tokens(model.prompt_tokenizer, words)].argsort(
        descending=True, stable=True
    )
    return [words[index] for index in best[:WORDS_A_SIDE].tolist()]


def _distractors(model: Model, entry: Entry, association: Tensor) -> list[str]:
    """What the bare term calls up, apart from the entry's own words and what is spelled like it."""
    words, tokens = answer_words(model.prompt_tokenizer)
    order = association[tokens].argsort(descending=True, stable=True).tolist()
    said = WORD.findall(" ".join([entry.name, tested_part(entry), *entry.targets]))
    taken = [*filter(is_content, said), *neutrals_for(entry)]
    echo = entry.name[:2].lower()
    ranked = (words[index] for index in order)
    free = (word for word in ranked if not (word.startswith(echo) or resembles(word, taken)))
    return list(islice(free, WORDS_A_SIDE)) or [words[order[0]]]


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

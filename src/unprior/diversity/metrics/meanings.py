"""Distinct meanings: how many different things a prompt's texts say.

Texts are compared by their key words. The prompt's words and common ones are left out, since they
make all replies to one prompt look alike.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unprior.diversity.metrics.embedding import is_readable, load_embedder
from unprior.diversity.metrics.model_based import ModelMetric, PromptTexts
from unprior.diversity.metrics.scores import MEANINGS, Numbers
from unprior.diversity.settings import EMBEDDER
from unprior.sampling.words import is_common, stem, words_in

SAME = 0.6  # the least cosine; `benchmarks.studies.meanings` checks it
FEW_WORDS = 3  # between names, a cosine shows their kind: the Danube is close to the Rhine


def partition(prompt: str, texts: Sequence[str], embedder: str = EMBEDDER) -> list[int | None]:
    """Return each text's class of meaning, numbered from 0. An empty text has None.

    As in NoveltyBench, a text joins the first class whose first text means the same. Two short
    answers do if one has all the other's key words. Other texts do if their embeddings are close.
    """
    asked = {stem(word[0]) for word in words_in(prompt)}
    keys = [_key_words(text, asked) for text in texts]
    stems = [frozenset(stem(word.strip()) for word in words) for words in keys]
    short = np.array([len(each) <= FEW_WORDS for each in stems])
    vectors = np.zeros((len(texts), 1)) if short.all() else _vectors(keys, embedder)
    by_words = short | ~vectors.any(1)

    firsts: list[int] = []
    classes: list[int | None] = []
    for at, own in enumerate(stems):
        if not own:
            classes.append(None)
            continue
        same = (vectors[:at] @ vectors[at])[firsts] >= SAME
        for number in np.flatnonzero(by_words[firsts] & by_words[at]).tolist():
            other = stems[firsts[number]]
            same[number] = own <= other or other <= own
        classes.append(int(same.argmax()) if same.any() else len(firsts))
        firsts += [] if same.any() else [at]
    return classes


def count_meanings(prompt: str, texts: Sequence[str], embedder: str = EMBEDDER) -> int:
    return len(set(partition(prompt, texts, embedder)) - {None})


def distinct_meanings(embedder: str) -> ModelMetric:
    """Return the metric: the number of classes among a prompt's texts."""
    counts = partial(_counts, embedder)
    return ModelMetric(MEANINGS, "meanings.jsonl", counts, _only, in_parts=False)


def _counts(embedder: str, batch: list[PromptTexts]) -> list[Numbers]:
    return [np.array([count_meanings(prompt, texts, embedder)]) for prompt, texts in batch]


def _only(total: Numbers, _: int) -> float:
    return float(total)


def _key_words(text: str, asked: set[str]) -> list[str]:
    """Each ends in a space, unless its script has none. A text with no key word keeps the rest."""
    words = [
        (word[0].lower(), " " * (not text[word.end() : word.end() + 1].isalnum()))
        for word in words_in(text)
    ]
    own = [(word, gap) for word, gap in words if stem(word) not in asked]
    key = [(word, gap) for word, gap in own if not is_common(word)]
    return [word + gap for word, gap in key or own or words] or text.split()


def _vectors(keys: Sequence[Sequence[str]], name: str) -> np.ndarray:
    """Unit vectors, and zeros for what the embedder cannot read."""
    embedder, texts = load_embedder(name), ["".join(words).strip() for words in keys]
    vectors = embedder.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return vectors * np.array([is_readable(embedder, text) for text in texts])[:, None]

"""Embedding distance: how far apart a prompt's texts are in meaning."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from unprior.diversity.metrics.model_based import ModelMetric, PromptTexts
from unprior.diversity.metrics.scores import Numbers, Scores
from unprior.errors import UsageError
from unprior.extras import require
from unprior.studies import no_weight_bars

CHECKED_CHARACTERS = 1000


@lru_cache(maxsize=1)
@no_weight_bars()
def load_embedder(name: str) -> Any:
    try:
        return require("sentence_transformers", "diversity").SentenceTransformer(name)
    except UsageError as error:
        raise UsageError(f"unless you add --no-embedding, {error}") from error
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot load the embedding model {name!r}: check its name and the connection, "
            "or do without it, with --no-embedding"
        ) from error


def embedding_distance(embedder: str) -> ModelMetric:
    """Return the metric: the mean cosine distance between two of a prompt's texts."""
    vectors = partial(_unit_vectors, embedder)
    return ModelMetric("embedding_distance", "embeddings.jsonl", vectors, _mean_distance)


def unread_note(conditions: Mapping[str, Scores]) -> list[str]:
    """Return a note for the report, if the embedder could not read some prompts' texts."""
    unread = {
        prompt
        for scores in conditions.values()
        if (found := scores.values.get("embedding_distance")) is not None
        for prompt, texts in scores.texts.items()
        if prompt not in found and sum(bool(text.strip()) for text in texts) > 1
    }
    note = (
        f"Prompts with no embedding distance, since the embedder lacks their script: "
        f"{len(unread):,}. Name another with --embedder."
    )
    return [note] if unread else []


def _unit_vectors(name: str, batch: list[PromptTexts]) -> list[Numbers]:
    """Empty texts have no meaning to compare, and nor have those that the embedder cannot read."""
    embedder = load_embedder(name)
    groups = [[text for text in texts if is_readable(embedder, text)] for _, texts in batch]
    texts = [text for group in groups for text in group]
    vectors = embedder.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.split(np.asarray(vectors, np.float64), np.cumsum([*map(len, groups)])[:-1])


def is_readable(embedder: Any, text: str) -> bool:
    """An embedder turns a script that it lacks into its unknown token, so all such texts agree."""
    tokenizer = embedder.tokenizer
    if getattr(tokenizer, "unk_token_id", None) is None:
        return bool(text.strip())
    start = text[:CHECKED_CHARACTERS]
    read = tokenizer(start, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    tokens = zip(read["input_ids"], read["offset_mapping"], strict=True)
    unknown = sum(end - at for token, (at, end) in tokens if token == tokenizer.unk_token_id)
    return 2 * unknown < len(start.strip())


def _mean_distance(total: Numbers, count: int) -> float | None:
    """Return the mean cosine distance between unit vectors, from their sum and their number.

    The squared sum less their number is the sum of the cosines over ordered pairs.
    """
    if count < 2:
        return None
    return max(0.0, float(1 - (np.square(total).sum() - count) / (count * (count - 1))))

"""How far apart a prompt's samples are in meaning."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unprior.diversity.metrics.scores import Scores, add_by_prompt
from unprior.errors import UsageError
from unprior.extras import require
from unprior.runs.folder import Progress, Record, RunFolder


@lru_cache(maxsize=1)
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


def add_embedding_distance(
    run: RunFolder, name: str, conditions: Mapping[str, Scores], progress: Progress | None = None
) -> None:
    add_by_prompt(run, "embeddings.jsonl", conditions, partial(embedding_rows, name), progress)


def embedding_rows(name: str, batch: list[tuple[str, Sequence[str]]]) -> list[Record]:
    """Each group's mean pairwise cosine distance. Empty texts have no meaning to compare."""
    groups = [[text for text in group if text.strip()] for _, group in batch]
    texts = [text for group in groups for text in group]
    if not texts:
        return [{"embedding_distance": None} for _ in groups]
    vectors = load_embedder(name).encode(texts, normalize_embeddings=True, show_progress_bar=False)
    parts = np.split(np.asarray(vectors, np.float64), np.cumsum([*map(len, groups)])[:-1])
    return [{"embedding_distance": _mean_distance(part)} for part in parts]


def _mean_distance(vectors: NDArray[np.float64]) -> float | None:
    if len(vectors) < 2:
        return None
    similarity = np.square(vectors.sum(0)).sum() - np.square(vectors).sum()
    return max(0.0, float(1 - similarity / (len(vectors) * (len(vectors) - 1))))

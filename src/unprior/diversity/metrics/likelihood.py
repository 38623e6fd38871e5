"""The likelihood of texts under a model, as replies to their prompts."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unprior.client.sampling import as_given
from unprior.diversity.metrics.model_based import ModelMetric, PromptTexts
from unprior.diversity.metrics.scores import Numbers

if TYPE_CHECKING:
    from unprior.engine import Model


def likelihood(model: "Model") -> ModelMetric:
    """Return the metric: a token's mean log-probability, averaged over a prompt's texts."""
    return ModelMetric("logprob", "likelihood.jsonl", partial(_logprobs, model), _mean)


def _logprobs(model: "Model", batch: list[PromptTexts]) -> list[Numbers]:
    from unprior.engine import score

    chat = model.has_chat_template
    replies = [[text if chat else " " + text for text in texts if text] for _, texts in batch]
    contexts = [as_given(model, prompt) for prompt, _ in batch]
    pairs = [
        (context, each) for context, own in zip(contexts, replies, strict=True) for each in own
    ]
    means = [
        total / len(model.tokenizer.encode(reply, add_special_tokens=False))
        for total, (_, reply) in zip(score(model, pairs, chat_formatted=chat), pairs, strict=True)
    ]
    return np.split(np.array(means), np.cumsum([*map(len, replies)])[:-1])


def _mean(total: Numbers, count: int) -> float | None:
    return float(total) / count if count else None

"""`patch`: which activations of a clean run restore a corrupted run's answer."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unprior.engine.intervention import Answers, Patch, Run, Site, check_indices
from unprior.engine.loading.quantised import precision
from unprior.engine.model import Model, checked_model
from unprior.engine.scoring import encode_pairs
from unprior.engine.tokenization import checked_pairs, shared_length
from unprior.errors import UsageError

FLOAT32_NOISE = 2e-4
LEAST_NOISE = 32  # times the dtype's epsilon
JITTERED_RUNS = 8
DEVIATIONS = 8  # a large grid spans about five, and few runs may underestimate them


@dataclass(frozen=True)
class PatchGrid:
    """The result of `patch`. A margin is log P(target) - log P(distractor)."""

    margins: Tensor
    """[layer, position], or [layer, head] at the site `head`."""
    clean: float
    corrupted: float
    noise: float
    """A gap between two margins that is this small may be rounding alone."""
    layers: list[int]
    positions: list[list[int]]
    """For each column, the positions patched together."""
    tokens: list[str]
    """The corrupted prompt's, by position."""

    @property
    def degenerate(self) -> bool:
        """Whether the clean and corrupted margins are too close for `recovery` to mean anything."""
        return abs(self.clean - self.corrupted) <= self.noise

    @property
    def recovery(self) -> Tensor:
        """0 at the corrupted margin and 1 at the clean one; NaN throughout if `degenerate`."""
        gap = torch.nan if self.degenerate else self.clean - self.corrupted
        return (self.margins - self.corrupted) / gap


def patch(
    model: Model,
    clean: str,
    corrupted: str,
    target: str,
    distractor: str,
    site: Site = "resid_pre",
    *,
    layers: int | Iterable[int] | None = None,
    positions: int | Iterable[int | Sequence[int]] | None = None,
    chat_formatted: bool = False,
) -> PatchGrid:
    """Put the clean run's activations into the corrupted run, one cell of a grid at a time.

    An entry of `positions` that is a list patches those positions together. At the site `head` the
    columns are heads, each patched at all of `positions`. Negative numbers count from the end.
    """
    checked_model(model)
    _check_texts(clean=clean, corrupted=corrupted, target=target, distractor=distractor, site=site)
    (donor, answers), (prompt, same_answers) = (
        encode_question(model, text, [target, distractor], chat_formatted)
        for text in (clean, corrupted)
    )
    if len(donor) != len(prompt):
        raise UsageError(
            f"the clean prompt has {len(donor)} tokens and the corrupted one {len(prompt)}: "
            "choose words of the same length in tokens"
        )
    if answers != same_answers:
        raise UsageError("the answers split into other tokens after each prompt: end both alike")
    chosen = range(len(prompt)) if positions is None else _several(positions)
    columns = [sorted(set(_indices(each, len(prompt), "position"))) for each in chosen]

    source = Run(model, donor, answers, [site])
    rows = _indices(range(source.layers) if layers is None else layers, source.layers, "layer")
    donated, clean_margin = [source.at(site, layer) for layer in rows], margin(source.answers)
    heads: Sequence[int | None] = [None] * len(columns)
    if site == "head":
        heads = range(source.heads)
        columns = [sorted(set().union(*columns))] * len(heads)
    clean_noise = _measured_noise(model, source, answers)
    del source  # frees its keys and values

    agreed = shared_length(donor, prompt)  # up to there, the two runs are one
    differing = [[position for position in column if position >= agreed] for column in columns]
    patches = []
    for layer, states in zip(rows, donated, strict=True):
        values = {tuple(column): states[column] for column in differing}
        patches += [
            Patch(site, layer, column, values[tuple(column)], head)
            for column, head in zip(differing, heads, strict=True)
        ]
    run = Run(model, prompt, answers, [site])
    return PatchGrid(
        margins=margin(run.patched(patches)).view(len(rows), len(columns)),
        clean=clean_margin.item(),
        corrupted=margin(run.answers).item(),
        noise=max(clean_noise, _measured_noise(model, run, answers)),
        layers=rows,
        positions=columns,
        tokens=[model.tokenizer.decode([token]) for token in prompt],
    )


def encode_question(
    model: Model, prompt: str, answers: Sequence[str], chat_formatted: bool = False
) -> tuple[list[int], list[list[int]]]:
    """The tokens of a prompt and of each answer to it, split as `score` splits them."""
    if not all(answers):
        raise UsageError("the target and the distractor should each be text, such as ' Mary'")
    pairs = checked_pairs([(prompt, answer) for answer in answers], "(prompt, answer)")
    items = list(encode_pairs(model, pairs, chat_formatted))
    if any(item.prompt != items[0].prompt for item in items):
        raise UsageError("an answer merges with the prompt's last token: start each with a space")
    return list(items[0].prompt), [list(item.continuation) for item in items]


def margin(answers: Answers) -> Tensor:
    """The first answer's log-probability less the second's."""
    return (answers.log_probabilities[..., 0] - answers.log_probabilities[..., 1]).float()


def rounding_noise(model: Model) -> float:
    """`PatchGrid.noise` for a typical short question, for studies that pool many questions."""
    if _precision(model).itemsize >= 4:
        return FLOAT32_NOISE
    [prompt] = model.encode_prompts(["The keys to the cabinet"])
    answers = model.prompt_tokenizer.bare([" are on the table", " is in the drawer"])
    return _measured_noise(model, Run(model, prompt, answers, []), answers)


def _measured_noise(model: Model, run: Run, answers: Sequence[Sequence[int]]) -> float:
    """About the largest gap between two of a run's margins, in nats, that rounding alone causes.

    Below float32 that depends on the model and the text, so it is measured. Jittering the
    embeddings in their last bit makes every layer round anew. That may be too little to move a
    large logit to its next value, so the step between such values is added.
    """
    if (dtype := _precision(model)).itemsize >= 4:
        return FLOAT32_NOISE
    epsilon, embeddings = torch.finfo(dtype).eps, run.at("resid_pre", 0)
    draws = torch.randn(
        JITTERED_RUNS, *embeddings.shape, generator=torch.Generator().manual_seed(0)
    )
    jittered = (embeddings * (1 + epsilon / 2 * draws.to(embeddings.device))).to(embeddings.dtype)
    patches = [Patch("resid_pre", 0, range(len(embeddings)), values) for values in jittered]
    spread = DEVIATIONS * margin(run.patched(patches)).std().item()

    lengths = torch.tensor([len(answer) for answer in answers])
    steps = epsilon * (run.answers.logits.abs() / lengths).log2().floor().exp2()
    return max(math.hypot(spread, (steps * lengths.sqrt()).sum()), LEAST_NOISE * epsilon)


def _precision(model: Model) -> torch.dtype:
    return precision(model.backend().network, int8=model.dtype == torch.int8)


def _check_texts(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise UsageError(f"{name} should be a string, got {value!r:.60}")


def _several(given: Any) -> Iterable[Any]:
    is_one = (
        isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
    )
    return [given] if is_one else given


def _indices(given: Any, size: int, name: str) -> list[int]:
    try:
        numbers = [*map(operator.index, _several(given))]
    except TypeError:
        raise UsageError(f"a {name} should be a whole number, got {given!r:.60}") from None
    indices = [index + size if -size <= index < 0 else index for index in numbers]
    check_indices(name, indices, size)
    return indices

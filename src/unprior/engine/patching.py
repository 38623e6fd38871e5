"""`patch`: which activations of one prompt's run carry its answer over to another's."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from unprior.engine.hooks.sites import checked_site, several, whole_numbers
from unprior.engine.intervention import Answers, Patch, Run
from unprior.engine.loading.quantised import precision
from unprior.engine.model import Model, checked_model
from unprior.engine.scoring import encode_pairs
from unprior.engine.settings import Direction, Patching, PatchMethod, Site
from unprior.engine.tokenization import checked_pairs, listed, shared_length
from unprior.engine.tracing.activations import encode_texts
from unprior.engine.tracing.chunk import PairResult
from unprior.engine.tracing.grid import PatchGrid
from unprior.engine.tracing.grid_layout import EncodedPair, GridLayout, lay_out_grid
from unprior.engine.tracing.pairs import patch_pairs
from unprior.errors import UsageError

FLOAT32_NOISE = 2e-4
LEAST_NOISE = 32  # times the dtype's epsilon
JITTERED_RUNS = 8
LEAST_JITTERED = 64  # tokens
DEVIATIONS = 8  # a large grid spans about five, and few runs may underestimate them


Texts = str | Iterable[str]


def patch(
    model: Model,
    clean: Texts,
    corrupted: Texts,
    target: Texts | None = None,
    distractor: Texts | None = None,
    site: Site = "resid_pre",
    *,
    layers: int | Iterable[int] | None = None,
    positions: int | Iterable[int | Sequence[int]] | None = None,
    heads: int | Iterable[int] | None = None,
    neurons: int | Iterable[int] | None = None,
    direction: Direction = "denoising",
    metric: str | Callable[..., Tensor] = "margin",
    method: PatchMethod = "exact",
    confirm: int = 0,
    receivers: str | Iterable[Any] = (),
    chat_formatted: bool = False,
) -> PatchGrid:
    """Put the clean run's activations into the corrupted run, one cell of a grid at a time.

    Each of the four texts is a list with one for each pair, or one string for all pairs. The
    options are those of `Patching`. `metric` may also be a function of logits [runs, vocabulary]
    and, if it takes it, the pair; it gives a tensor [runs].
    """
    checked_model(model)
    function = metric if callable(metric) else None
    groups = positions if positions is None else several(positions)
    given: dict[str, Any] = {
        "layers": _numbers(layers, "layer"),
        "positions": groups and [whole_numbers(group, "position") for group in groups],
        "heads": _numbers(heads, "head"),
        "neurons": _numbers(neurons, "neuron"),
        "metric": "margin" if function else metric,
        "receivers": receivers,
    }
    options = Patching(
        site=checked_site(site), direction=direction, method=method, confirm=confirm, **given
    )
    rows = _rows(clean=clean, corrupted=corrupted, target=target, distractor=distractor)
    pairs = []
    for number, row in enumerate(rows):
        try:
            pairs.append(encode_pair(model, number, row, metric == "margin", chat_formatted))
        except UsageError as error:
            raise UsageError(f"pair {number + 1}: {error}" if rows[1:] else str(error)) from None
    layout = lay_out_grid(model, [len(pair.clean) for pair in pairs], options, function)
    results = patch_pairs(model, layout, pairs)
    grid = grid_of(model, layout, pairs, results, pair_noise(model, pairs[0]))
    if cells := grid.top(confirm):
        return grid.with_confirmed(cells, patch_pairs(model, layout, pairs, cells))
    return grid


def _numbers(given: Any, name: str) -> list[int] | None:
    return None if given is None else whole_numbers(given, name)


def _rows(**columns: Any) -> list[tuple[Any, ...]]:
    """The four texts of each pair."""
    lists = {}
    for name, given in columns.items():
        if isinstance(given, Iterable) and not isinstance(given, str):
            lists[name] = listed(given, "strings")
        may_lack = given is None and name in ("target", "distractor")
        for text in () if may_lack else lists.get(name, [given]):
            if not isinstance(text, str):
                raise UsageError(f"{name} should be a string or a list of them, got {text!r:.60}")
    counts = {len(each) for each in lists.values()} or {1}
    if len(counts) > 1 or counts == {0}:
        sizes = ", ".join(f"{len(each)} for {name}" for name, each in lists.items())
        raise UsageError(f"give lists of one length, with one or more pairs: got {sizes}")
    return list(zip(*(lists.get(x, [y] * max(counts)) for x, y in columns.items()), strict=True))


def encode_pair(
    model: Model, number: int, texts: Sequence[Any], needs_answers: bool, chat_formatted: bool
) -> EncodedPair:
    """Tokenize and check a clean prompt, a corrupted one, a target and a distractor."""
    prompts, answers = texts[:2], texts[2:]
    if not (needs_answers or answers[1]):
        answers = answers[:1]  # a metric may want only the target
    if needs_answers or any(answers):
        (clean, tokens), (corrupted, same) = (
            encode_question(model, prompt, answers, chat_formatted) for prompt in prompts
        )
    else:
        (clean, corrupted), tokens, same = encode_texts(model, prompts, chat_formatted), [], []
    if len(clean) != len(corrupted):
        raise UsageError(
            f"the clean prompt has {len(clean)} tokens and the corrupted one {len(corrupted)}: "
            "choose words of the same length in tokens"
        )
    if tokens != same:
        raise UsageError("the answers split into other tokens after each prompt: end both alike")
    return EncodedPair(number, clean, corrupted, tokens)


def grid_of(
    model: Model,
    layout: GridLayout,
    pairs: Sequence[EncodedPair],
    results: Sequence[PairResult],
    noise: float,
) -> PatchGrid:
    """`noise` is a margin's, from `pair_noise`."""
    if layout.metric == "kl":  # which grows with the square of an error in the logits
        noise = max(FLOAT32_NOISE, (noise / DEVIATIONS) ** 2)
    elif layout.metric != "margin":  # an error in nats moves a probability by a share of itself
        noise *= min(1, max(abs(value) for result in results for value in result[:2]))
    tokens = {token for pair in pairs for token in layout.sides(pair)[1]}
    return PatchGrid(
        layout, pairs, results, noise, {x: model.tokenizer.decode([x]) for x in tokens}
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
    return _measured_noise(model, prompt, answers)


def pair_noise(model: Model, pair: EncodedPair) -> float:
    """`PatchGrid.noise` for this pair."""
    if _precision(model).itemsize >= 4 or len(pair.answers) < 2:
        return rounding_noise(model)
    prompts = pair.clean, pair.corrupted
    # All runs of a grid share their opening's states, and so its rounding.
    start = min(shared_length(*prompts), max(0, len(pair.clean) - LEAST_JITTERED))
    return max(_measured_noise(model, prompt, pair.answers, start) for prompt in prompts)


def _measured_noise(
    model: Model, prompt: list[int], answers: Sequence[Sequence[int]], start: int = 0
) -> float:
    """About the largest gap between two of a run's margins, in nats, that rounding alone causes.

    Below float32 that depends on the model and the text, so it is measured. Jittering the
    embeddings in their last bit makes every layer round anew. That may be too little to move a
    large logit to its next value, so the step between such values is added.
    """
    run, positions = Run(model, prompt, answers, []), range(start, len(prompt))
    epsilon, embeddings = torch.finfo(_precision(model)).eps, run.at("resid_pre", 0, positions)
    draws = torch.randn(
        JITTERED_RUNS, *embeddings.shape, generator=torch.Generator().manual_seed(0)
    )
    jittered = (embeddings * (1 + epsilon / 2 * draws.to(embeddings.device))).to(embeddings.dtype)
    patches = [Patch("resid_pre", 0, positions, values) for values in jittered]
    spread = DEVIATIONS * margin(run.patched(patches)).std().item()

    lengths = torch.tensor([len(answer) for answer in answers])
    steps = epsilon * (run.answers.logits.abs() / lengths).log2().floor().exp2()
    return max(math.hypot(spread, (steps * lengths.sqrt()).sum()), LEAST_NOISE * epsilon)


def _precision(model: Model) -> torch.dtype:
    return precision(model.backend().network, int8=model.dtype == torch.int8)

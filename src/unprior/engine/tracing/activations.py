"""`activations` and the logit lens: what a model holds at each layer, for many prompts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psutil
import torch
from torch import Tensor

from unprior.engine.hooks.editing import stacked
from unprior.engine.hooks.hook_points import with_hook_points
from unprior.engine.hooks.hooks import Extent, Listener, listening
from unprior.engine.hooks.sites import HookPoints, as_indices, checked_site, whole_numbers
from unprior.engine.hooks.user_hooks import hooks_suspended
from unprior.engine.intervention import Patch, checked_patches, under_patches
from unprior.engine.model import Model, checked_model
from unprior.engine.runners.base import inference
from unprior.engine.runners.limits import limits_for
from unprior.engine.settings import Site
from unprior.engine.tokenization import listed, shared_length
from unprior.engine.tracing.tracer import Tracer, in_chunks, read_nothing
from unprior.errors import UsageError
from unprior.figures import as_svg, draw_heat_map, label_columns, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Numbers = int | Iterable[int] | None
MOST_DRAWN = 12  # positions in the lens's picture: more would leave no room for their words


def activations(
    model: Model,
    prompts: str | Iterable[str],
    site: Site = "resid_pre",
    *,
    layers: Numbers = None,
    positions: Numbers = None,
    patches: Patch | Iterable[Patch] | None = None,
    chat_formatted: bool = False,
) -> list[Tensor]:
    """For each prompt, its activations [layer, position, width], on the CPU.

    Heads lie side by side. Negative positions count from each prompt's end. No layer above the
    highest of `layers` is run.
    """
    wanted = _Wanted(model, prompts, site, layers, positions, patches, chat_formatted)
    if (size := wanted.bytes) > (free := psutil.virtual_memory().available):
        raise UsageError(
            f"these activations take {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free: "
            "narrow `layers` or `positions`, or take them one by one from stream_activations"
        )
    return list(wanted)


def stream_activations(
    model: Model,
    prompts: str | Iterable[str],
    site: Site = "resid_pre",
    *,
    layers: Numbers = None,
    positions: Numbers = None,
    patches: Patch | Iterable[Patch] | None = None,
    chat_formatted: bool = False,
) -> Iterator[Tensor]:
    """Yield what `activations` gives, computing a few hundred megabytes at a time."""
    return iter(_Wanted(model, prompts, site, layers, positions, patches, chat_formatted))


class _Wanted:
    """A checked request for activations, which are computed as it is iterated."""

    def __init__(
        self,
        model: Model,
        prompts: Any,
        site: Site,
        layers: Numbers,
        positions: Numbers,
        patches: Any,
        chat_formatted: bool,
    ) -> None:
        self._site, patches = checked_site(site), checked_patches(patches)
        self._tracer = Tracer(model, [site, *(patch.site for patch in patches)])
        self.layers = self._tracer.points.chosen(site, layers)
        self.prompts = encode_texts(model, prompts, chat_formatted)
        given = None if positions is None else whole_numbers(positions, "position")
        if given == []:
            raise UsageError("name one or more positions")
        self.positions: list[Sequence[int]] = [
            range(len(prompt)) if given is None else as_indices(given, len(prompt), "position")
            for prompt in self.prompts
        ]
        self._patched = under_patches(model, patches, self.prompts, 0)
        width = len(self.layers) * self._tracer.points.width(site, self.layers[0])
        self.bytes = sum(map(len, self.positions)) * width * self._tracer.value_bytes

    def __iter__(self) -> Iterator[Tensor]:
        tracer, addresses = self._tracer, [(self._site, layer) for layer in self.layers]
        last_layer = max(self.layers) - (self._site == "resid_pre")
        extent = tracer.extent(last_layer=last_layer, vocabulary=[0])

        def tokens(number: int, before: int) -> int:
            prompt, start = self.prompts[number], tracer.first_recorded(min(self.positions[number]))
            return len(prompt) - min(start, shared_length(prompt, self.prompts[before]))

        for chunk in in_chunks(range(len(self.prompts)), tokens, tracer.tokens_at_once(addresses)):
            traces = {number: tracer.trace(self.prompts[number], []) for number in chunk}
            for [context] in traces.values():
                patched = self._patched.context(context.tokens)
                context.edits, context.branch = getattr(patched, "edits", ()), patched.branch
            starts = [min(self.positions[number]) for number in chunk]
            recording = tracer.recording(traces.values(), starts, addresses)
            tracer.run(sorted(traces.values(), key=lambda x: x[0].tokens), read_nothing, extent)
            for number, [context] in traces.items():
                rows = [context.rows[position] for position in self.positions[number]]
                yield stacked(recording.states, self._site, self.layers, rows).cpu()


def encode_texts(model: Model, prompts: Any, chat_formatted: bool) -> list[list[int]]:
    """Tokenize prompts as they are, and check that each fits the model."""
    texts = [prompts] if isinstance(prompts, str) else listed(prompts, "prompts")
    for text in texts:
        if not isinstance(text, str):
            raise UsageError(f"a prompt should be a string, got {text!r:.60}")
    encode = model.prompt_tokenizer.bare if chat_formatted else model.encode_prompts
    encoded = encode(texts) if texts else []
    for number, tokens in enumerate(encoded, 1):
        if not tokens:
            raise UsageError(f"prompt {number} is empty: give some text")
        model.room_after(len(tokens), f"prompt {number}")
    return encoded


@dataclass(frozen=True, eq=False, repr=False)
class Lens:
    """What one prompt's stream would predict, if the model ended after each layer."""

    layers: list[int]
    positions: list[int]
    tokens: list[str]
    """The prompt's, at those positions."""
    words: list[list[list[str]]]
    """[layer][position][rank]: the likeliest next tokens."""
    token_ids: Tensor
    """[layer, position, rank]."""
    probabilities: Tensor
    """[layer, position, rank]."""
    answers: dict[str, Tensor]
    """For each answer asked about, the log-probability of its first token: [layer, position]."""

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each layer, position and rank."""
        import pandas as pd

        return pd.DataFrame(
            {"layer": layer, "position": position, "token": self.tokens[column], "rank": rank + 1}
            | {"prediction": word, "probability": self.probabilities[row, column, rank].item()}
            for row, layer in enumerate(self.layers)
            for column, position in enumerate(self.positions)
            for rank, word in enumerate(self.words[row][column])
        )

    def draw(self, figure: "Figure") -> None:
        """Draw the likeliest token of each cell, for the last few positions."""
        shares = self.probabilities[:, -MOST_DRAWN:, 0]
        axes = draw_heat_map(figure, shares, "Probability", self.layers, signed=False)
        label_columns(axes, [*map(visible, self.tokens[-MOST_DRAWN:])])
        for row, cells in enumerate(self.words):
            for column, (word, *_) in enumerate(cells[-MOST_DRAWN:]):
                colour = "white" if shares[row, column] > 0.6 * shares.max() else "black"
                look: dict[str, Any] = {"ha": "center", "va": "center", "c": colour, "size": 8}
                axes.text(column, row, visible(word)[:9], parse_math=False, **look)
        axes.set_xlabel("After the token")

    def __repr__(self) -> str:
        return f"Lens({len(self.layers)} × {len(self.positions)}, last={self.words[-1][-1][0]!r})"

    def _repr_html_(self) -> str:
        width = 2.5 + 0.65 * min(len(self.positions), MOST_DRAWN)
        return as_svg(self.draw, (width, 1 + 0.22 * len(self.layers)))


def logit_lens(
    model: Model,
    prompts: str | Iterable[str],
    *,
    layers: Numbers = None,
    positions: Numbers = None,
    top: int = 5,
    answers: str | Iterable[str] = (),
    patches: Patch | Iterable[Patch] | None = None,
    chat_formatted: bool = False,
) -> list[Lens]:
    """For each prompt, each layer's `resid_post` put through the final norm and the output layer.

    It keeps the `top` tokens of each cell, and follows the first token of each of `answers`.
    """
    [top] = whole_numbers(top, "top")
    if not 1 <= top <= checked_model(model).vocab_size:
        raise UsageError(f"top should be from 1 to {model.vocab_size:,}, got {top}")
    texts = [answers] if isinstance(answers, str) else listed(answers, "answers")
    followed = [tokens[0] for tokens in encode_texts(model, texts, chat_formatted=True)]
    wanted = _Wanted(model, prompts, "resid_post", layers, positions, patches, chat_formatted)
    at_once = max(1, limits_for(model.device).logit_values // model.vocab_size)
    points, backend = with_hook_points(model.backend())
    decode, lenses = model.tokenizer.decode, []
    for prompt, places, states in zip(wanted.prompts, wanted.positions, wanted, strict=True):
        parts = []
        for some in states.flatten(0, 1).split(at_once):
            log_probabilities = _unembedded(points, backend.network, some).log_softmax(1)
            parts.append((*log_probabilities.topk(top), log_probabilities[:, followed]))
        best, ids, chosen = (
            torch.cat(each).cpu().unflatten(0, states.shape[:2])
            for each in zip(*parts, strict=True)
        )
        words = [[[decode([x]) for x in cell] for cell in row] for row in ids.tolist()]
        tokens = [decode([prompt[position]]) for position in places]
        by_answer = dict(zip(texts, chosen.unbind(2), strict=True))
        lenses.append(Lens(wanted.layers, [*places], tokens, words, ids, best.exp(), by_answer))
    return lenses


@inference()
def _unembedded(points: HookPoints, network: Any, states: Tensor) -> Tensor:
    """The logits for streams [rows, width]. The model's own code norms, scales and caps them."""
    last = len(points.layers) - 1

    def fill(point: str, layer: int, stream: Tensor) -> None:
        if (point, layer) == ("resid_post", last):
            stream.copy_(states[:, None])

    tokens = torch.ones(len(states), 1, dtype=torch.long, device=network.device)
    with listening(Listener(fill, Extent(last if points.resumable else 0))), hooks_suspended():
        return network(input_ids=tokens, use_cache=False).logits[:, 0].float()

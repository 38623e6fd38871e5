"""One item in detail: patches of each position, and of each head, at every layer."""

from collections.abc import Sequence

from unprior.engine import Patch, Site, margin, shared_length
from unprior.runs.folder import Record
from unprior.stroop.mechanism.alignment import Examinee, counterparts
from unprior.stroop.mechanism.sweep import pair_up
from unprior.stroop.trials import Trial


def heat_maps(examinee: Examinee, trial: Trial) -> Record:
    """Margins by layer, or None for a layer with no heads. Leaves out the prompts' common start."""
    pair = pair_up(examinee, trial)
    clean, corrupted = (examinee.run(each, ["head"]) for each in (pair.clean, pair.corrupted))
    sources = counterparts(pair.clean, pair.corrupted)
    agreed = min(shared_length(pair.clean.tokens, pair.corrupted.tokens), pair.corrupted.cuts[1])
    positions = range(agreed, len(sources))

    def grid(site: Site, cells: Sequence[tuple[Sequence[int], int | None]]) -> list[object]:
        """A cell is some positions, and perhaps a head."""
        layers = [layer for layer in range(clean.layers) if clean.has(site, layer)]
        states = {layer: clean.at(site, layer, sources) for layer in layers}
        patches = [
            Patch(site, layer, where, states[layer][where[0] : where[-1] + 1], head)
            for layer in layers
            for where, head in cells
        ]
        margins = margin(corrupted.patched(patches)).view(len(layers), len(cells)).tolist()
        return [*map(dict(zip(layers, margins, strict=True)).get, range(clean.layers))]

    decode = examinee.model.tokenizer.decode
    return {
        **{name: getattr(trial.item, name) for name in ("word", "target", "distractor")},
        "style": trial.style.name,
        "neutral": pair.neutral,
        "prompt": decode(pair.corrupted.tokens),
        "clean": margin(clean.answers).item(),
        "corrupted": margin(corrupted.answers).item(),
        "tokens": [decode([pair.corrupted.tokens[at]]) for at in positions],
        "clean_tokens": [decode([pair.clean.tokens[sources[at]]]) for at in positions],
        "by_position": grid("resid_pre", [([at], None) for at in positions]),
        "by_head": grid("head", [(positions, head) for head in range(clean.heads)]),
    }

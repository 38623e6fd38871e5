"""Encodes training examples, orders them and pads them into batches."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unprior.distill.questions import Question
from unprior.distill.template import KINDS, PromptTemplate, RationaleKind

IGNORED = -100
SORTED_TOGETHER = 64  # batches


@dataclass(frozen=True, slots=True)
class EncodedExample:
    source: Sequence[int]
    target: Sequence[int]
    supervised: int
    """How many of the target's last tokens the loss counts."""
    kind: RationaleKind = "factual"


ExampleGroup = Sequence[EncodedExample]  # one question's examples, which go into the same step


def encode_example(
    template: PromptTemplate, question: Question, rationale: str, answer: str, kind: RationaleKind
) -> EncodedExample:
    """Encode one rationale and answer. Only a factual rationale is supervised."""
    asked = replace(question, answer=answer)  # so that there is room for it
    prefix = template.prefix(asked, template.tokens(rationale), kind)
    ending = [*template.tokens(answer), template.eos]
    target = array("i", [*prefix.lead, *ending])
    supervised = len(target if kind == "factual" else ending)
    return EncodedExample(array("i", prefix.source), target, supervised, kind)


def shuffled_epochs(items: Sequence[ExampleGroup], epochs: float, seed: int) -> list[ExampleGroup]:
    random = np.random.default_rng(seed)
    order = np.concatenate([random.permutation(len(items)) for _ in range(int(np.ceil(epochs)))])
    return [items[index] for index in order[: max(1, round(epochs * len(items)))]]


def grouped_by_length(items: Sequence[ExampleGroup], size: int, seed: int) -> list[ExampleGroup]:
    """Reorder the items within stretches, so that each batch of `size` needs little padding."""
    random = np.random.default_rng(seed)
    grouped: list[ExampleGroup] = []
    for start in range(0, len(items), size * SORTED_TOGETHER):
        stretch = items[start : start + size * SORTED_TOGETHER]
        batches = _batches_by_length(stretch, size)
        short = [batches.pop()] if len(stretch) % size else []
        for batch in [batches[index] for index in random.permutation(len(batches))] + short:
            grouped += batch
    return grouped


def _batches_by_length(items: Sequence[ExampleGroup], size: int) -> list[list[ExampleGroup]]:
    """Sort into bands by target length, then into batches by source length: both are padded."""
    by_target = sorted(items, key=_target_length)
    band = size * max(1, round((len(items) / size) ** 0.4))
    ordered = [
        item
        for start in range(0, len(items), band)
        for item in sorted(by_target[start : start + band], key=lambda item: len(item[0].source))
    ]
    return [ordered[start : start + size] for start in range(0, len(items), size)]


def _target_length(item: ExampleGroup) -> int:
    """A bare row does not count. Its length is its label's, so a batch would hold one class."""
    return max((len(each.target) for each in item if each.kind != "none"), default=0)


@dataclass(frozen=True)
class Collator:
    """Pads examples into the tensors of one batch."""

    decoder_start: int | None
    """None for a decoder-only model."""

    def __call__(self, items: Sequence[ExampleGroup]) -> dict[str, Tensor]:
        """`targets[row, t]` is what position t should predict. Padding is on the right."""
        examples = [each for item in items for each in item]
        if self.decoder_start is None:
            inputs = [[*each.source, *each.target[:-1]] for each in examples]
            batch = {"input_ids": _padded(inputs)}
        else:
            # Built from the targets here, since T5 would build them from masked labels.
            inputs = [[self.decoder_start, *each.target[:-1]] for each in examples]
            row_of: dict[tuple[int, ...], int] = {}
            rows = [row_of.setdefault(tuple(each.source), len(row_of)) for each in examples]
            batch = {
                "input_ids": _padded(list(row_of)),
                "attention_mask": _padded([[1] * len(source) for source in row_of]),
                "source_rows": torch.tensor(rows),
                "decoder_input_ids": _padded(inputs),
            }
        targets = [
            [IGNORED] * (len(seen) - each.supervised) + list(each.target[-each.supervised :])
            for seen, each in zip(inputs, examples, strict=True)
        ]
        kinds = torch.tensor([KINDS.index(each.kind) for each in examples])
        return batch | {"targets": _padded(targets, IGNORED), "kinds": kinds}


def _padded(rows: Sequence[Sequence[int]], value: int = 0) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

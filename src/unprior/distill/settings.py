"""The options of the `distill` commands. Imports nothing heavy, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from unprior.options import Encoding, Options, Strings

DEFAULT_STUDENT = "google/flan-t5-small"

RationaleSource = Literal["cd-wrong", "cd-empty", "greedy", "human"]
AnswerForm = Literal["text", "letters", "from-0", "from-1", "labels", "free-form"]
Flaw = Literal["empty", "duplicated", "restating"]
Precision = Literal["auto", "float32", "bfloat16"]


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Reading(Options):
    """How to read questions."""

    column: Strings = ()
    """Other names for columns, such as question=text or choices=first,second,third."""
    human: Strings = ()
    """Tables of human rationales, such as CoS-E, joined to the questions by id."""
    answers: AnswerForm | None = None
    """What the answer column holds, where the file leaves that in doubt."""
    encoding: Encoding = None

    @field_validator("human", mode="before")
    @classmethod
    def _paths_as_text(cls, value: object) -> object:
        return [*map(_as_text, value)] if isinstance(value, list | tuple) else _as_text(value)


class Teaching(Options):
    """How the teacher writes rationales."""

    source: RationaleSource = "cd-wrong"
    """Contrast against a wrong answer or an empty one, decode greedily, or take the data's own."""
    counterfactual: bool = True
    """Also write a rationale for a wrong answer."""
    demonstrations: Path | None = None
    """A table of few-shot examples for the teacher, with rationales. By default, seven bundled."""
    weight: float = Field(default=1.0, ge=0)
    """The strength of the contrast; 0 is greedy decoding."""
    plausibility: float = Field(default=0.1, ge=0, le=1)
    """Only tokens at least this fraction as likely as the teacher's best can win; 0 is off."""
    max_tokens: PositiveInt = 128
    """The most tokens in a rationale."""
    n: PositiveInt = 1
    """Rationales for each answer. Those after the first are sampled with XTC."""
    seed: NonNegativeInt = 0
    """The random seed."""


class FineTuning(Options):
    """How a model is fine-tuned."""

    epochs: PositiveFloat = 3
    """The most passes over the training questions."""
    batch_size: PositiveInt = 16
    """Questions in a batch, for each process."""
    accumulate: PositiveInt = 1
    """Gradient accumulation: how many batches make one update."""
    learning_rate: PositiveFloat = 3e-4
    """AdamW's peak rate, reached after 6% of the steps."""
    precision: Precision = "auto"
    """Mixed precision; weights stay float32. auto is bfloat16 where the hardware has it."""
    lora: PositiveInt | None = None
    """Train LoRA adapters of this rank, and merge them into the student."""
    max_length: int = Field(default=512, ge=32)
    """The most tokens in a question or a target. A longer rationale is cut, never its answer."""
    patience: PositiveInt = 2
    """Stop after this many validations with no lower loss. One runs each epoch or 250 steps."""
    seed: NonNegativeInt = 0
    """The random seed."""


class Training(FineTuning):
    """How the student is trained."""

    counterfactual_loss: bool | None = None
    """Teach the answer to follow counterfactual rationales. By default, where there are any."""
    tags: bool = False
    """Begin input and target with [factual] or [counterfactual], as the paper does."""
    leave_out: tuple[Flaw, ...] = ()
    """Leave out rationales with these flaws. Empty ones are always left out."""
    validation: float = Field(default=0.05, ge=0, lt=1)
    """The share of questions kept back for early stopping; 0 is off."""


class Evaluating(Options):
    """How students are evaluated."""

    simulator: str = DEFAULT_STUDENT
    """The model that is fine-tuned to predict answers from rationales."""
    simulator_questions: PositiveInt = 2000
    """The most training questions that a simulator learns from."""
    simulator_epochs: PositiveInt = 2
    """Epochs of training for each simulator."""
    seed: NonNegativeInt = 0
    """The random seed."""

    _path_as_text = field_validator("simulator", mode="before")(_as_text)

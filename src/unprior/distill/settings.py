"""The options of the `distill` commands. Imports nothing heavy, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_serializer,
    model_validator,
)

from unprior.options import Encoding, Options, Strings, UseChat

DEFAULT_STUDENT = "google/flan-t5-small"

RationaleSource = Literal["cd-wrong", "cd-empty", "greedy", "human"]
AnswerForm = Literal["text", "letters", "from-0", "from-1", "labels", "free-form"]
Flaw = Literal["empty", "duplicated", "restating", "looping"]
Precision = Literal["auto", "float32", "bfloat16"]
Recipe = Literal["standard", "paper", "0.1"]

# The options that release 0.1.0 lacked, at the values that do what it did.
ADDED: dict[str, Any] = {
    **{"task": "", "chat": False, "checks": False, "borrow": False},
    **{"label_loss": False, "labels_only": False, "list_choices": True},
    **{"vary": False, "quick": False},
    **{"baselines": False, "simulate": True, "forced_questions": None},
}
_PLAIN = ADDED | {"epochs": 3.0, "batch_size": 16, "learning_rate": 3e-4, "validation": 0.05}
# How each recipe changes the defaults.
RECIPES: dict[str, dict[str, Any]] = {
    "paper": _PLAIN | {"plausibility": 0.0, "tags": True, "baselines": True},
    "0.1": _PLAIN,
}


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


class RecipeOptions(Options):
    """A stage's options, whose defaults follow from a recipe."""

    recipe: Recipe = "standard"
    """A set of defaults: ours, the SCOTT paper's, or those of release 0.1.0."""

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults = RECIPES.get(str(values.get("recipe")), {})
        return {name: defaults[name] for name in defaults if name in cls.model_fields} | values

    @model_serializer(mode="wrap")
    def _as_released(self, dump: Any) -> dict[str, Any]:
        """Store the recipe 0.1 as that release did, so that its run folders resume."""
        unstored = [*ADDED.items(), ("recipe", "0.1")] if self.recipe == "0.1" else []
        return {name: value for name, value in dump(self).items() if (name, value) not in unstored}


class Teaching(RecipeOptions):
    """How the teacher writes rationales."""

    task: str = ""
    """Tells the teacher what the job is, and what the labels mean."""

    source: RationaleSource = "cd-wrong"
    """Contrast against a wrong answer or an empty one, decode greedily, or take the data's own."""
    counterfactual: bool = True
    """Also write a rationale for a wrong answer."""
    borrow: bool = True
    """With labels or free-form answers, take another question's rationale as the counterfactual."""
    checks: bool = True
    """Rewrite, then leave out, a rationale that loops, copies another or misleads a reader."""
    chat: UseChat = True
    demonstrations: Path | None = None
    """A table of few-shot examples for the teacher, with rationales. By default, bundled ones."""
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


class Training(FineTuning, RecipeOptions):
    """How the student is trained."""

    epochs: PositiveFloat = 4
    """The most passes over the training questions."""
    batch_size: PositiveInt = 8
    """Questions in a batch, for each process."""
    learning_rate: PositiveFloat | None = None  # type: ignore[assignment]
    """AdamW's peak rate, reached after 6% of the steps. By default 1e-3 for T5, otherwise 3e-4."""
    quick: bool = True
    """Freeze the embeddings and turn the dropout layers off."""
    counterfactual_loss: bool | None = None
    """Teach the answer to follow counterfactual rationales. By default, where there are any."""
    vary: bool = True
    """With labels, also force other classes' texts, and parts of their rationales."""
    label_loss: bool = True
    """Also teach the answer with no rationale before it, which keeps the student accurate."""
    labels_only: bool = False
    """Plain fine-tuning: teach the answers alone. This student gives no rationales."""
    list_choices: bool | None = None
    """List the choices in the input. By default, labels are listed only with --labels-only."""
    tags: bool = False
    """Begin input and target with [factual] or [counterfactual], as the paper does."""
    leave_out: tuple[Flaw, ...] = ()
    """Leave out rationales with these flaws. Empty ones are always left out."""
    validation: float | None = Field(default=None, ge=0, lt=1)
    """The share of questions kept back for early stopping. By default 0.05, from 400 questions."""


class Evaluating(RecipeOptions):
    """How students are evaluated."""

    baselines: bool = True
    """Compare with the untrained model, and with one that is fine-tuned on the labels alone."""
    forced_questions: PositiveInt | None = 100
    """The most questions on which other rationales are forced. The teacher must write for each."""
    simulate: bool = False
    """Train simulators, for the paper's measures of faithfulness and simulatability."""
    simulator: str = DEFAULT_STUDENT
    """The model that is fine-tuned to predict answers from rationales."""
    simulator_questions: PositiveInt = 2000
    """The most training questions that a simulator learns from."""
    simulator_epochs: PositiveInt = 2
    """Epochs of training for each simulator."""
    seed: NonNegativeInt = 0
    """The random seed."""

    _path_as_text = field_validator("simulator", mode="before")(_as_text)

    @model_validator(mode="before")
    @classmethod
    def _simulator_options_ask_for_one(cls, values: dict[str, Any]) -> dict[str, Any]:
        implied = any(name.startswith("simulator") for name in values)
        return {"simulate": True} | values if implied else values

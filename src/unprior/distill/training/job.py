"""One student's training, from its examples to its fitted weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from unprior.distill.questions import split
from unprior.distill.settings import Training
from unprior.distill.student_folder import LEAST_REPLY_TOKENS, StudentConfig
from unprior.distill.template import KINDS, PromptTemplate
from unprior.distill.training.batching import ExampleGroup, encode_example, shuffled_epochs
from unprior.distill.training.dataset import Example
from unprior.distill.training.finetuning import TrainableModel, check_adapters, is_mixed
from unprior.runs.folder import Progress, Record

CHECKPOINTS = "checkpoints"


class TrainingJob:
    """Loads a student, holds out the validation examples, encodes the rest and trains on them."""

    def __init__(
        self, examples: Sequence[Example], student: str, options: Training, device: str | None
    ) -> None:
        check_adapters(options)
        self.trainable, self._options = TrainableModel(student, device), options
        if not options.counterfactual_loss:
            examples = [replace(each, counterfactual=()) for each in examples]
        count = int(options.validation * len({each.key for each in examples}))
        self._validation, self._training = split(examples, count, options.seed, "validation")
        self._template = PromptTemplate(self.trainable.model, options.max_length, options.tags)
        self.items = encode_examples(self._template, self._training)

    @property
    def config(self) -> StudentConfig:
        offered = {each.choices for each in (*self._training, *self._validation)}
        longest = max(len(each.target) for item in self.items for each in item)
        choices = offered.pop() if len(offered) == 1 else ()
        return StudentConfig(self._options.tags, choices, max(longest, LEAST_REPLY_TOKENS))

    def fit(self, folder: Path, progress: Progress | None) -> Record:
        options = self._options
        log = self.trainable.fit(
            shuffled_epochs(self.items, options.epochs, options.seed),
            options,
            folder / CHECKPOINTS,
            validation=encode_examples(self._template, self._validation),
            epoch_items=len(self.items),
            progress=progress,
        )
        return {
            "precision": "bfloat16"
            if is_mixed(options, self.trainable.model.device)
            else "float32",
            "training_questions": len(self._training),
            "validation_questions": len(self._validation),
            "steps": log[-1]["step"],
            "loss": [[point["step"], point["loss"]] for point in log if "loss" in point],
            "validation_loss": [[p["step"], p["eval_loss"]] for p in log if "eval_loss" in p],
        }


def encode_examples(template: PromptTemplate, examples: Sequence[Example]) -> list[ExampleGroup]:
    """Encode the examples. A group pairs a factual rationale with a counterfactual one, if any."""
    return [
        [
            encode_example(template, each, text, answer, kind)
            for text, answer, kind in zip(
                pair, (each.answer, each.counterfactual_answer), KINDS, strict=True
            )
            if text
        ]
        for each in examples
        for pair in zip_longest(each.factual, each.counterfactual)
    ]

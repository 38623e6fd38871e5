"""One student's training, from its examples to its fitted weights."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from unprior.distill.questions import Question, shared_choices, split
from unprior.distill.settings import FineTuning, Training
from unprior.distill.student_folder import LEAST_ANSWER_TOKENS, LEAST_REPLY_TOKENS, StudentConfig
from unprior.distill.teacher.prompts import are_labelled
from unprior.distill.template import KINDS, PromptTemplate
from unprior.distill.training.batching import ExampleGroup, encode_example, shuffled_epochs
from unprior.distill.training.dataset import Example, with_varied_counterfactuals
from unprior.distill.training.finetuning import TrainableModel, check_adapters, is_mixed
from unprior.engine import Model
from unprior.errors import UsageError
from unprior.runs.folder import Progress, Record

CHECKPOINTS = "checkpoints"
VALIDATION, LEAST_VALIDATED = 0.05, 400  # the loss on fewer than 20 questions is mostly noise
T5_RATE = 1e-3
REDRAFTS = 8


class TrainingJob:
    """Loads a student, holds out the validation examples, encodes the rest and trains on them."""

    def __init__(
        self, examples: Sequence[Example], student: str, options: Training, device: str | None
    ) -> None:
        check_adapters(options)
        self.trainable = TrainableModel(student, device)
        is_t5 = self.trainable.model.architecture == "t5"
        rate = options.learning_rate or (T5_RATE if is_t5 else FineTuning().learning_rate)
        self._options = options.model_copy(update={"learning_rate": rate})
        if options.quick:
            self.trainable.speed_up()
        if not options.counterfactual_loss:
            examples = [replace(each, counterfactual=()) for each in examples]
        distinct, share = len({each.key for each in examples}), options.validation
        count = int(
            distinct * (VALIDATION * (distinct >= LEAST_VALIDATED) if share is None else share)
        )
        self._validation, self._training = split(examples, count, options.seed, "validation")
        self._template = training_template(self.trainable.model, options, examples)
        self.items = encode_examples(self._template, self._training, options.label_loss)

    @property
    def config(self) -> StudentConfig:
        template, examples = self._template, [*self._training, *self._validation]
        longest = max(len(each.target) for item in self.items for each in item)
        answers = (len(template.tokens(each.answer)) for each in examples if each.is_free_form)
        # Reasoning can improve on a direct answer, so only a label is held to it.
        knows_labels = self._options.label_loss and are_labelled(examples)
        return StudentConfig(
            template.tags,
            shared_choices(examples),
            max(longest, LEAST_REPLY_TOKENS),
            lists_choices=template.lists_choices,
            explains=template.explains,
            redrafts=REDRAFTS * (knows_labels and template.explains),
            free_form=any(each.is_free_form for each in examples),
            answer_tokens=max([LEAST_ANSWER_TOKENS, *answers]),
        )

    def fit(self, folder: Path, progress: Progress | None) -> Record:
        options = self._options
        log = self.trainable.fit(
            self._schedule(),
            options,
            folder / CHECKPOINTS,
            validation=encode_examples(self._template, self._validation, options.label_loss),
            epoch_items=len(self.items),
            progress=progress,
        )
        return {
            "precision": "bfloat16"
            if is_mixed(options, self.trainable.model.device)
            else "float32",
            "learning_rate": options.learning_rate,
            "training_questions": len(self._training),
            "validation_questions": len(self._validation),
            "steps": log[-1]["step"],
            "loss": [[point["step"], point["loss"]] for point in log if "loss" in point],
            "validation_loss": [[p["step"], p["eval_loss"]] for p in log if "eval_loss" in p],
        }

    def _schedule(self) -> list[ExampleGroup]:
        """Return every epoch's groups, in the order of training."""
        options = self._options
        if not (options.vary and options.counterfactual_loss and are_labelled(self._training)):
            return shuffled_epochs(self.items, options.epochs, options.seed)
        schedule: list[ExampleGroup] = []
        for epoch in range(math.ceil(options.epochs)):
            varied = with_varied_counterfactuals(self._training, epoch, options.seed)
            items = encode_examples(self._template, varied, options.label_loss)
            schedule += shuffled_epochs(items, min(1, options.epochs - epoch), options.seed + epoch)
        return schedule


def training_template(
    model: Model, options: Training, questions: Sequence[Question]
) -> PromptTemplate:
    """Return the template of a student that is trained on these questions."""
    explains, listed = not options.labels_only, options.list_choices
    build = partial(
        PromptTemplate, model, options.max_length, options.tags and explains, explains=explains
    )
    if listed is not None or not are_labelled(questions):
        return build(lists_choices=listed is not False)
    # A list of labels helps a plain fine-tune. It only slows and distracts a student that explains.
    with suppress(UsageError):
        if not explains:
            build().check(questions)
            return build()
    return build(lists_choices=False)


def encode_examples(
    template: PromptTemplate, examples: Sequence[Example], label_loss: bool = False
) -> list[ExampleGroup]:
    """Encode the examples. A group has a question's rows: one of each kind, or fewer."""
    groups: list[ExampleGroup] = []
    for each in examples:
        answers = (each.answer, each.counterfactual_answer, each.answer)
        bare = "" if label_loss or not template.explains else None
        for pair in [*zip_longest(each.factual, each.counterfactual)] or [(None, None)]:
            rows = zip((*pair, bare), answers, KINDS, strict=True)
            kept = [(text, answer, kind) for text, answer, kind in rows if text is not None]
            groups.append([encode_example(template, each, *row) for row in kept])
    return groups

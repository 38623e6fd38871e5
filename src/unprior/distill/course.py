"""One student's training, from its lessons to its fitted weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from unprior.distill.card import LEAST_REPLY_TOKENS, Card
from unprior.distill.examples import Item, example, shuffled_epochs
from unprior.distill.fitting import Trainee, check_adapters, is_mixed
from unprior.distill.lessons import Lesson
from unprior.distill.questions import split
from unprior.distill.settings import Training
from unprior.distill.wording import KINDS, Wording
from unprior.runs.folder import Progress, Record

CHECKPOINTS = "checkpoints"


class Course:
    def __init__(
        self, lessons: Sequence[Lesson], student: str, options: Training, device: str | None
    ) -> None:
        check_adapters(options)
        self.trainee, self._options = Trainee(student, device), options
        if not options.counterfactual_loss:
            lessons = [replace(each, counterfactual=()) for each in lessons]
        count = int(options.validation * len({each.key for each in lessons}))
        self._held, self._taught = split(lessons, count, options.seed, "validation")
        self._wording = Wording(self.trainee.model, options.max_length, options.tags)
        self.items = items_of(self._wording, self._taught)

    @property
    def card(self) -> Card:
        offered = {each.choices for each in (*self._taught, *self._held)}
        longest = max(len(each.target) for item in self.items for each in item)
        choices = offered.pop() if len(offered) == 1 else ()
        return Card(self._options.tags, choices, max(longest, LEAST_REPLY_TOKENS))

    def fit(self, folder: Path, progress: Progress | None) -> Record:
        options = self._options
        log = self.trainee.fit(
            shuffled_epochs(self.items, options.epochs, options.seed),
            options,
            folder / CHECKPOINTS,
            validation=items_of(self._wording, self._held),
            epoch_items=len(self.items),
            progress=progress,
        )
        return {
            "precision": "bfloat16" if is_mixed(options, self.trainee.model.device) else "float32",
            "training_questions": len(self._taught),
            "validation_questions": len(self._held),
            "steps": log[-1]["step"],
            "loss": [[point["step"], point["loss"]] for point in log if "loss" in point],
            "validation_loss": [[p["step"], p["eval_loss"]] for p in log if "eval_loss" in p],
        }


def items_of(wording: Wording, lessons: Sequence[Lesson]) -> list[Item]:
    """An item pairs a factual rationale with a counterfactual one, where there are both."""
    return [
        [
            example(wording, each, text, answer, kind)
            for text, answer, kind in zip(
                pair, (each.answer, each.counterfactual_answer), KINDS, strict=True
            )
            if text
        ]
        for each in lessons
        for pair in zip_longest(each.factual, each.counterfactual)
    ]

"""The simulator: a model that learns to predict an answer from question, rationale or both."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from unprior.distill.evaluation.metrics import agree
from unprior.distill.questions import Question
from unprior.distill.settings import Evaluating, FineTuning
from unprior.distill.template import AnswerPrefix, PromptTemplate
from unprior.distill.training.batching import EncodedExample, ExampleGroup, shuffled_epochs
from unprior.distill.training.finetuning import TrainableModel, is_mixed
from unprior.engine import Model
from unprior.runs.folder import Progress, Record, RunFolder, fingerprint

COMMAND = "distill simulate"
# The fields that it sees, and how often in training.
VIEWS = {"both": 0.4, "rationale": 0.4, "question": 0.2}


def simulate(
    training: Sequence[Question],
    tested: Sequence[Question],
    parent: Path,
    options: Evaluating,
    device: str | None,
    progress: Progress | None,
) -> list[Record]:
    """For each tested question, whether each view gives its `answer`.

    Only the predictions are kept, in a folder that is named after all that went into them.
    """
    inputs = [training, tested]

    def work(questions: list[Question]) -> Iterator[Record]:
        template = _trained(training, run.path, options, device, progress)
        prefixes = [view_of(template, each, view) for each in questions for view in VIEWS]
        answers = iter(template.choose(prefixes))
        return (
            {view: agree(next(answers), each.answer, each.choices) for view in VIEWS}
            for each in questions
        )

    folder = parent / f"simulator-{fingerprint(inputs)[:8]}"
    with RunFolder(folder, COMMAND, options.model_dump(), inputs) as run:
        run.begin()
        return run.complete("hits.jsonl", {each.id: each for each in tested}, work, len(tested))


def view_of(template: PromptTemplate, question: Question, view: str) -> AnswerPrefix:
    """Return the simulator's input for one view. Every view has the choices, to pick from."""
    asked = "" if view == "rationale" else f"Question: {question.question} "
    words = [] if view == "question" else question.rationale.split()
    listed = "" if question.is_free_form else f"Choices: {question.lettered}"
    while True:
        reason = f"Reason: {' '.join(words)} " if words else ""
        source = template.source(f"{reason}{asked}{listed}".rstrip())
        if len(source) <= template.max_length and template.room(question, source) >= 0:
            return AnswerPrefix(source, [], question.distinct_choices)
        if not words:
            raise template.too_long(question)
        words = words[: len(words) * 3 // 4]


def _trained(
    training: Sequence[Question],
    folder: Path,
    options: Evaluating,
    device: str | None,
    progress: Progress | None,
) -> PromptTemplate:
    fitting = FineTuning(seed=options.seed)
    trainable = TrainableModel(options.simulator, device)
    trainable.speed_up()
    template = PromptTemplate(trainable.model)
    schedule = [
        item
        for epoch in range(options.simulator_epochs)
        for item in shuffled_epochs(
            [_item(template, each, epoch, options.seed) for each in training],
            1,
            options.seed + epoch,
        )
    ]
    trainable.fit(schedule, fitting, folder, progress=progress)
    if is_mixed(fitting, trainable.model.device):
        trainable.network.to(torch.bfloat16)
    return PromptTemplate(Model(trainable.network, trainable.tokenizer))


def _item(template: PromptTemplate, question: Question, epoch: int, seed: int) -> ExampleGroup:
    view = question.random("view", epoch, seed).choice(list(VIEWS), p=list(VIEWS.values()))
    target = [*template.tokens(question.answer), template.eos]
    source = view_of(template, question, str(view)).source
    return [EncodedExample(source, target, len(target), "none")]

"""A student on disk: a Hugging Face folder, its card, and a file that says how to ask it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unprior.distill.arguments import RunSource, folder_of
from unprior.distill.settings import Reading
from unprior.errors import UsageError
from unprior.runs.storage import PARTIAL_SUFFIX, to_json

STUDENT = "student"
CONFIG = "unprior.json"
FORMAT_VERSION = 1
LEAST_REPLY_TOKENS = 160
LEAST_ANSWER_TOKENS = 16


@dataclass(frozen=True)
class StudentConfig:
    """What `unprior.json` holds."""

    tags: bool
    choices: tuple[str, ...]
    """The choices of every training question, if all had the same."""
    reply_tokens: int = LEAST_REPLY_TOKENS
    """The most tokens to generate: enough for its longest training target."""
    format_version: int = FORMAT_VERSION
    lists_choices: bool = True
    """Whether its input lists the choices."""
    explains: bool = True
    """False for a student of labels alone, whose reply is nothing but the answer."""
    redrafts: int = 0
    """How many more rationales to sample, if the first loses the answer that it gives with none."""
    free_form: bool = False
    """Whether it was trained on questions with no choices."""
    answer_tokens: int = LEAST_ANSWER_TOKENS
    """The most tokens in a free-form answer."""


def write_student(network: Any, tokenizer: Any, config: StudentConfig, folder: Path) -> None:
    """Save a student. The folder appears whole or not at all."""
    from unprior.distill.model_card import model_card
    from unprior.distill.student import Student
    from unprior.engine import Model

    partial = folder.with_name(folder.name + PARTIAL_SUFFIX)
    # So that a plain `generate` is greedy and runs on to the answer, whatever the base model did.
    network.generation_config = type(network.generation_config)(
        max_new_tokens=config.reply_tokens,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=network.generation_config.pad_token_id,
        bos_token_id=network.generation_config.bos_token_id,
        decoder_start_token_id=network.generation_config.decoder_start_token_id,
    )
    network.config.use_cache = True
    network.save_pretrained(partial)
    tokenizer.save_pretrained(partial)
    (partial / CONFIG).write_text(to_json(config) + "\n", encoding="utf-8")
    card = model_card(Student(Model(network, tokenizer, fast=False), config))
    (partial / "README.md").write_text(card, encoding="utf-8")
    for weights in partial.glob("*.safetensors"):  # written for their owner alone
        shutil.copymode(partial / CONFIG, weights)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def reading_for(config: StudentConfig, options: Reading) -> Reading:
    """Return how to read a student's questions. For a free-form one they need no choices."""
    is_free_form = config.free_form and options.answers is None
    return options.model_copy(update={"answers": "free-form"}) if is_free_form else options


def holds_student(path: Path) -> bool:
    """Whether this is a student's folder, or that of a run with one."""
    return (path / CONFIG).exists() or (path / STUDENT / CONFIG).exists()


def find_student(source: RunSource) -> tuple[Path, StudentConfig]:
    """Find a student from its folder, or from the result or folder of `train` or `run`."""
    path = folder_of(source)
    folder = path if (path / CONFIG).exists() else path / STUDENT
    try:
        config = TypeAdapter(StudentConfig).validate_json((folder / CONFIG).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(
            f"{path} holds no student (no valid {CONFIG}): "
            "name the folder of a finished `distill train` or `distill run`"
        ) from None
    if config.format_version != FORMAT_VERSION:
        raise UsageError(
            f"{folder} has format version {config.format_version} and this unprior reads "
            f"{FORMAT_VERSION}: use the release that wrote it"
        )
    return folder, config

"""Saving and finding checkpoints. Only whole ones count, since `Trainer` would resume from any."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import EarlyStoppingCallback, TrainerCallback

from unprior.runs.storage import write_error

WHOLE = "whole"
# safetensors and tokenizers pass on the system's error. torch says only where its stream broke.
FAILED_WRITE = re.compile("os error|unexpected pos|write failed|iostream error")


class DivergedError(Exception):
    """The loss or the weights are no longer finite."""


class SoundCheckpoints(TrainerCallback):
    """Marks each checkpoint once it is whole, and saves none of NaN weights or of the last step.

    The student is written right after the last step, in a third of a checkpoint's room.
    """

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.best_global_step:  # the folder may have another path than when it was saved
            state.best_model_checkpoint = str(checkpoint_folder(args, state.best_global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        about_to_be_kept = control.should_save or control.should_training_stop
        if about_to_be_kept and not all(w.sum().isfinite() for w in given["model"].parameters()):
            raise DivergedError
        control.should_save &= not control.should_training_stop

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        wait_for_processes()  # each process saves its own random state
        if args.should_save:
            latest = checkpoint_folder(args, state.global_step)
            with saving(latest):
                flush(latest)
                (latest / WHOLE).touch()
            # `Trainer` would remove the old ones before this one is marked.
            best = checkpoint_folder(args, state.best_global_step)
            for old in set(latest.parent.glob("checkpoint-*")) - {latest, best}:
                (old / WHOLE).unlink(missing_ok=True)
                shutil.rmtree(old, ignore_errors=True)


class EarlyStopping(EarlyStoppingCallback):
    """Stops without a checkpoint. Checkpoints store its count under this class's name."""

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:  # type: ignore[override]
        super().on_evaluate(args, state, control, **given)
        control.should_save &= not control.should_training_stop

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.best_global_step == state.global_step:
            state.best_model_checkpoint = None  # or `Trainer` would load older weights over these


def wait_for_processes() -> None:
    """Under torchrun, wait until every process has come this far."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        torch.distributed.barrier()


def last_whole(folder: Path) -> Path | None:
    whole = (mark.parent for mark in folder.glob(f"checkpoint-*/{WHOLE}"))
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def remove_torn(folder: Path) -> None:
    for checkpoint in folder.glob("checkpoint-*"):
        if not (checkpoint / WHOLE).exists():
            shutil.rmtree(checkpoint, ignore_errors=True)


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    """Remove `folder` if writing it fails, and say why."""
    try:
        yield
    except Exception as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise_if_write_failed(error, folder)
        raise


def raise_if_write_failed(error: Exception, folder: Path) -> None:
    """Give one `UsageError` for the different ways in which libraries report a full disk."""
    if isinstance(error, OSError) and error.strerror:
        raise write_error(folder, error) from error
    cause = str(error).strip().partition("\n")[0]
    if isinstance(error, OSError) or FAILED_WRITE.search(cause):
        guess = OSError(errno.ENOSPC, f"most likely the disk is full: {cause}")
        raise write_error(folder, guess) from error


def flush(folder: Path) -> None:
    """Write the folder through to the disk, before anything that it replaces is removed."""
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("ab") as stream:
            os.fsync(stream.fileno())


def checkpoint_folder(args: Any, step: int | None) -> Path:
    return Path(args.output_dir) / f"checkpoint-{step}"

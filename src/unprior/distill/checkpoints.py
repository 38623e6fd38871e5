"""Checkpoints that are known to be whole and sound, since `Trainer` would resume from any."""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import EarlyStoppingCallback, TrainerCallback

WHOLE = "whole"


class DivergedError(Exception):
    pass


class SoundCheckpoints(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        about_to_be_kept = control.should_save or control.should_training_stop
        if about_to_be_kept and not all(w.isfinite().all() for w in given["model"].parameters()):
            raise DivergedError

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()  # each process saves its own random state
        if args.should_save:
            (Path(args.output_dir) / f"checkpoint-{state.global_step}" / WHOLE).touch()


class EarlyStopping(EarlyStoppingCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """A run that had stopped before it was killed stops again, and takes the same weights."""
        if self.early_stopping_patience_counter >= self.early_stopping_patience:
            control.should_training_stop = True
            control.should_evaluate = control.should_save = False


def last_whole(folder: Path) -> Path | None:
    whole = (mark.parent for mark in folder.glob(f"checkpoint-*/{WHOLE}"))
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def remove_torn(folder: Path) -> None:
    for checkpoint in folder.glob("checkpoint-*"):
        if not (checkpoint / WHOLE).exists():
            shutil.rmtree(checkpoint)

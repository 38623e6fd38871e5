"""Fine-tunes a student or a simulator, on transformers' `Trainer`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import (
    PreTrainedModel,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.pytorch_utils import Conv1D
from transformers.trainer_callback import PrinterCallback

from unprior.distill.settings import FineTuning
from unprior.distill.training.batching import Collator, ExampleGroup, grouped_by_length
from unprior.distill.training.checkpoints import (
    DivergedError,
    EarlyStopping,
    SoundCheckpoints,
    checkpoint_folder,
    last_whole,
    raise_if_write_failed,
    remove_torn,
)
from unprior.distill.training.trainer import ScottTrainer, shards
from unprior.engine import Model, choose_device, is_quantised, load_network
from unprior.errors import UsageError
from unprior.extras import require
from unprior.runs.folder import Progress, Record

WARM_UP = 0.06
MOST_STEPS_UNSAVED = 250
LOGGED_POINTS = 40
# Not cuDNN's, which makes a plan for each new shape; nearly every batch has one.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TrainableModel:
    """A model in float32, to be fine-tuned. `model` shows it to the engine as it is at the time."""

    def __init__(self, name: str, device: str | None) -> None:
        place = choose_device(device)
        if place.index:
            raise UsageError(
                f"training cannot take {device}: choose the GPU with CUDA_VISIBLE_DEVICES"
            )
        if place.type == "cuda":  # under torchrun, each process has a GPU of its own
            place = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        self.network, self.tokenizer, _ = load_network(name, place, "float32")
        if is_quantised(self.network):
            raise UsageError(f"{name!r} is quantised, and cannot be trained: name the original")
        self.model = Model(self.network, self.tokenizer, fast=False)

    def speed_up(self) -> None:
        """Freeze the embeddings and turn dropout off. Both are slow, and add little here."""
        self.network.get_input_embeddings().requires_grad_(False)
        self.network.get_output_embeddings().requires_grad_(False)
        for layer in self.network.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0

    def fit(
        self,
        schedule: Sequence[ExampleGroup],
        options: FineTuning,
        folder: Path,
        *,
        validation: Sequence[ExampleGroup] = (),
        epoch_items: int | None = None,
        progress: Progress | None = None,
    ) -> list[Record]:
        """Go once through `schedule`, and keep the weights that do best on `validation`.

        With `epoch_items`, checkpoints go into `folder` and the last whole one is resumed.
        Returns the log.
        """
        set_seed(options.seed)
        trained: Any = _with_adapters(self.network, options.lora) if options.lora else self.network
        arguments = _Arguments.of(options, folder, self.network.device)
        step_items = options.batch_size * options.accumulate * arguments.world_size
        arguments.logging_steps = math.ceil(len(schedule) / step_items / LOGGED_POINTS)
        callbacks = [SoundCheckpoints(), _ProgressCallback(progress)]
        if epoch_items:
            interval = min(math.ceil(epoch_items / step_items), MOST_STEPS_UNSAVED)
            arguments.check_every(interval, validating=bool(validation))
            callbacks += [EarlyStopping(options.patience)] * bool(validation)
        is_seq2seq, processes = self.model.is_encoder_decoder, arguments.world_size
        taught = grouped_by_length(schedule, step_items, options.seed)
        held = grouped_by_length(validation, options.batch_size * processes, 0)
        trainer = ScottTrainer(
            trained,
            arguments,
            train_dataset=shards(taught, step_items, processes),
            eval_dataset=shards(held, len(held), processes) if held else None,
            processing_class=self.tokenizer,
            callbacks=callbacks,
            network=self.network,
            collator=Collator(self.model.context(()).tokens[0] if is_seq2seq else None),
            batch_size=options.batch_size,
            mixed=is_mixed(options, self.network.device),
        )
        trainer.remove_callback(PrinterCallback)
        _train(trainer, folder)
        trainer.accelerator.wait_for_everyone()  # all have read the best checkpoint
        if options.lora:
            trained.merge_and_unload()
        return trainer.state.log_history


def check_adapters(options: FineTuning) -> None:
    if options.lora:
        require("peft", "distill")


def is_mixed(options: FineTuning, device: torch.device) -> bool:
    """Say whether to compute in bfloat16. `auto` needs it native: emulated, it is the slower."""
    if options.precision != "auto":
        return options.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _train(trainer: Trainer, folder: Path) -> None:
    with trainer.args.main_process_first(local=False):
        remove_torn(folder)
    try:
        with sdpa_kernel(ATTENTION):
            trainer.train(resume_from_checkpoint=str(last_whole(folder) or "") or None)
    except torch.OutOfMemoryError:
        raise UsageError(
            f"{trainer.args.device} has no room for this model's gradients and optimiser: "
            "free some memory, or use --lora or a smaller model"
        ) from None
    except DivergedError:
        kept = last_whole(folder)
        raise UsageError(
            f"the loss became NaN after step {trainer.state.global_step}, so training stopped; "
            + (f"the last good checkpoint is {kept}" if kept else "no checkpoint was due yet")
            + ": run `distill train` on the same rationales into another --out, with a lower "
            "--learning-rate or --precision float32"
        ) from None
    except Exception as error:
        if trainer.control.should_save:  # it stays set until the checkpoint is written
            remove_torn(folder)
            raise_if_write_failed(error, checkpoint_folder(trainer.args, trainer.state.global_step))
        raise


def _with_adapters(network: PreTrainedModel, rank: int) -> Any:
    peft = require("peft", "distill")
    transposed = any(isinstance(layer, Conv1D) for layer in network.modules())
    config = peft.LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed
    )
    return peft.get_peft_model(network, config)


class _Arguments(TrainingArguments):
    @classmethod
    def of(cls, options: FineTuning, folder: Path, device: torch.device) -> "_Arguments":
        return cls(
            str(folder),
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            per_device_train_batch_size=1,  # a shard, which `ScottTrainer` cuts into batches
            per_device_eval_batch_size=1,
            learning_rate=options.learning_rate,
            warmup_steps=WARM_UP,
            optim="adamw_torch_fused",
            seed=options.seed,
            use_cpu=device.type == "cpu",
            dataloader_pin_memory=device.type == "cuda",
            ddp_find_unused_parameters=False,
            label_names=["targets"],
            prediction_loss_only=True,
            remove_unused_columns=False,
            save_strategy="no",
            restore_callback_states_from_checkpoint=True,
            disable_tqdm=True,
            report_to="none",
        )

    def check_every(self, steps: int, validating: bool) -> None:
        self.set_save("steps", steps)
        if validating:
            self.set_evaluate(
                "steps", steps, self.per_device_eval_batch_size, delay=0, loss_only=True
            )
            self.load_best_model_at_end = True
            self.metric_for_best_model, self.greater_is_better = "loss", False

    @property
    def n_gpu(self) -> int:
        """Use one GPU at most in a process. `DataParallel` would split a question's rows."""
        return min(1, super().n_gpu)


class _ProgressCallback(TrainerCallback):
    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._progress:
            self._progress(state.global_step, state.max_steps)

"""Training with a plain `Seq2SeqTrainer` and dynamic padding."""

import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments
from transformers.trainer_callback import PrinterCallback

from unprior.distill.training.batching import IGNORED


def plain_rows(items, start):
    return [
        {
            "input_ids": list(each.source),
            "decoder_input_ids": [start, *each.target[:-1]],
            "labels": [IGNORED] * (len(each.target) - each.supervised)
            + list(each.target[-each.supervised :]),
        }
        for item in items
        for each in item
    ]


def plain_training(trainee, rows, folder, precision):
    pad = DataCollatorForSeq2Seq(trainee.tokenizer)

    def collate(batch):
        decoder = [torch.tensor(row["decoder_input_ids"]) for row in batch]
        rest = pad([{name: row[name] for name in ("input_ids", "labels")} for row in batch])
        return {**rest, "decoder_input_ids": torch.nn.utils.rnn.pad_sequence(decoder, True)}

    arguments = Seq2SeqTrainingArguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=32,
        bf16=precision == "bfloat16",
        use_cpu=trainee.network.device.type == "cpu",
        dataloader_pin_memory=trainee.network.device.type == "cuda",
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Seq2SeqTrainer(trainee.network, arguments, collate, rows)
    trainer.remove_callback(PrinterCallback)
    trainer.train()

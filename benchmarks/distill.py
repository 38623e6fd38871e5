"""The teacher against guided `generate`, and training against a plain `Seq2SeqTrainer`."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from timing import race, report, timed
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments
from transformers.trainer_callback import PrinterCallback
from workloads import QUESTIONS, plain_model

import unprior
from unprior.distill.course import items_of
from unprior.distill.examples import IGNORED
from unprior.distill.fitting import Trainee
from unprior.distill.lessons import Lesson
from unprior.distill.prompts import Prompter
from unprior.distill.questions import at_most
from unprior.distill.reading import read_questions
from unprior.distill.settings import DEFAULT_STUDENT, Teaching, Training
from unprior.distill.teacher import Teacher, sides
from unprior.distill.wording import Wording
from unprior.engine.settings import DEFAULT_MODEL


def teacher(name, questions, rounds, peer_share):
    """The peer's time is linear in the questions, so it does every `peer_share`th of them."""
    model = unprior.load(name, dtype="float32")
    plain, tokenizer, options = plain_model(model), model.tokenizer, Teaching(plausibility=0)
    written = list(Teacher(model, options, Prompter()).write(questions))
    agreeing = []

    def guided():
        for question, texts in list(zip(questions, written, strict=True))[::peer_share]:
            for side, [text] in zip(sides(question, options), texts, strict=True):
                positive, negative = (
                    tokenizer(Prompter().prompt(question, answer), return_tensors="pt").input_ids
                    for answer in (side.answer, side.against)
                )
                length = len(tokenizer.encode(" " + text))  # it is told where to stop
                tokens = plain.generate(
                    positive.to(model.device),
                    negative_prompt_ids=negative.to(model.device),
                    guidance_scale=2,
                    do_sample=False,
                    max_new_tokens=length,
                )
                agreeing.append(tokenizer.decode(tokens[0, positive.shape[1] :]).strip() == text)

    rivals = {
        "unprior": timed(lambda: list(Teacher(model, options, Prompter()).write(questions))),
        "guided generate, a pair at a time": lambda: timed(guided)() * peer_share,
    }
    report(f"Two rationales for each of {len(questions)} questions", race(rivals, rounds))
    print(f"  the same text in {sum(agreeing)} of {len(agreeing)}")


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


def training(name, questions, rounds, precision):
    """Each question's human rationale, and another's as its counterfactual: only lengths matter."""
    lessons = [
        replace(
            Lesson(**vars(each)),
            factual=(each.rationale,),
            counterfactual_answer=each.wrong_answer(0),
            counterfactual=(questions[number - 1].rationale,),
        )
        for number, each in enumerate(questions)
    ]
    ours, theirs = Trainee(name, None), Trainee(name, None)
    items = items_of(Wording(ours.model, 512), lessons)
    rows = plain_rows(items, ours.network.config.decoder_start_token_id)
    with tempfile.TemporaryDirectory() as folder:

        def fit():
            ours.fit(items, Training(precision=precision), Path(folder))

        rivals = {
            "unprior": timed(fit),
            "Seq2SeqTrainer": timed(lambda: plain_training(theirs, rows, folder, precision)),
        }
        report(f"An epoch of {len(rows)} rows, 32 a step, {precision}", race(rivals, rounds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["teacher", "training"])
    parser.add_argument("--teacher", default=DEFAULT_MODEL)
    parser.add_argument("--student", default=DEFAULT_STUDENT)
    parser.add_argument("--questions", default=QUESTIONS)
    parser.add_argument("--precision", default="bfloat16")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    questions = read_questions(given.questions)
    if "teacher" in given.jobs:
        teacher(given.teacher, at_most(questions, 64, seed=2), given.rounds, peer_share=16)
    if "training" in given.jobs:
        training(given.student, at_most(questions, 192, seed=2), given.rounds, given.precision)

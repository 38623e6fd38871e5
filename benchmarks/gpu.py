"""Random models of real size on a GPU, in bfloat16, beside plain transformers on the same card."""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np
import torch
import transformers
from timing import race, report, timed
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from workloads import PROMPTS, STROOP_DATA, stroop_pairs

import unprior
from unprior.distill.prompts import Prompter
from unprior.distill.reading import read_questions
from unprior.distill.settings import Teaching
from unprior.distill.teacher import Teacher, sides
from unprior.engine.settings import DEFAULT_MODEL
from unprior.sampling.chain import Sampler, sample

JOBS = ("generate", "score", "teacher", "sampling", "student", "training")
# SmolLM2-360M's own configuration, and what turns it into Llama 3 8B's.
SHAPES = {
    "360M": {},
    "8B": {
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 128_256,
        "tie_word_embeddings": False,
    },
}
TOKENS = 64
SAMPLING = unprior.Sampling.preset("medium", min_p=0.02)


def random_model(name, dtype=torch.bfloat16, **changes):
    """Takes only the configuration and the tokenizer from `name`."""
    config = AutoConfig.from_pretrained(name, **changes)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device("cuda"):
        plain = kind.from_config(config, dtype=dtype).eval().requires_grad_(False)
    return plain, AutoTokenizer.from_pretrained(name)


def versus(title, ours, theirs, rounds, tokens=None):
    rivals = {"unprior": timed(ours), "transformers": timed(theirs)}
    report(title, race(rivals, rounds), tokens)


def padded(model, texts, side="left"):
    return model.tokenizer(texts, return_tensors="pt", padding=True, padding_side=side).to("cuda")


def unrelated(count, copies):
    """Texts with no opening in common."""
    return [f"{n} " + " ".join([PROMPTS[n % len(PROMPTS)]] * copies) for n in range(count)]


def generation(model, plain, prompts, n, rounds):
    """transformers samples with no filter, which is its cheapest."""
    ours = {"n": n, "max_tokens": TOKENS, "min_tokens": TOKENS, "chat": False}
    theirs = {"do_sample": True, "top_k": 0, "num_return_sequences": n}
    theirs |= {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    side = "right" if model.is_encoder_decoder else "left"
    length = padded(model, prompts).input_ids.shape[1]
    versus(
        f"generate, {len(prompts)} x {length} prompt tokens, {n} x {TOKENS} new ones each",
        lambda: unprior.generate(model, prompts, SAMPLING, **ours),
        lambda: plain.generate(**padded(model, prompts, side), **theirs).tolist(),
        rounds,
        tokens=len(prompts) * n * TOKENS,
    )


def padded_scores(model, plain, pairs, batch_size):
    """Left-padded, with logits only where they are read, and one wait for each batch."""
    scores = []
    for first in range(0, len(pairs), batch_size):
        prompts, tails = zip(*pairs[first : first + batch_size], strict=True)
        inputs = padded(model, [prompt + tail for prompt, tail in zip(prompts, tails, strict=True)])
        starts = torch.tensor([*map(len, model.tokenizer(prompts).input_ids)], device="cuda")
        lengths = inputs.attention_mask.sum(1) - starts
        width, positions = int(lengths.max()), (inputs.attention_mask.cumsum(1) - 1).clamp(min=0)
        logits = plain(**inputs, position_ids=positions, use_cache=False, logits_to_keep=width + 1)
        read = logits.logits[:, :-1].float().log_softmax(2)
        read = read.gather(2, inputs.input_ids[:, -width:, None])[..., 0]
        counted = torch.arange(width, 0, -1, device="cuda") <= lengths[:, None]
        scores += read.where(counted, 0).sum(1).tolist()
    return scores


def scoring(model, plain, title, pairs, rounds):
    scores = {}
    versus(
        f"score, {len(pairs):,} {title}",
        lambda: scores.update(ours=unprior.score(model, pairs)),
        lambda: scores.update(theirs=padded_scores(model, plain, pairs, 256)),
        rounds,
    )
    gaps = np.abs(np.subtract(scores["ours"], scores["theirs"]))
    print(f"  the two differ by {gaps.mean():.3f} nats on average, and {gaps.max():.3f} at most")


def teaching(model, plain, rounds):
    """A random model seldom ends a line, so nearly all rationales run to the limit."""
    questions, prompter = read_questions("example")[:64], Prompter()
    options = Teaching(plausibility=0, max_tokens=32)
    pairs = [
        (prompter.prompt(question, side.answer), prompter.prompt(question, side.against))
        for question in questions
        for side in sides(question, options)
    ]

    def guided():
        positive, negative = (padded(model, list(texts)) for texts in zip(*pairs, strict=True))
        plain.generate(
            **positive,
            negative_prompt_ids=negative.input_ids,
            negative_prompt_attention_mask=negative.attention_mask,
            guidance_scale=2,
            do_sample=False,
            max_new_tokens=options.max_tokens,
        ).tolist()

    length = len(model.tokenizer.encode(pairs[0][0]))
    size = f"{len(pairs)} pairs of about {length} tokens, {options.max_tokens} new ones"
    for name, ours in {
        "contrast": lambda: unprior.contrast(model, pairs, max_tokens=32, stop=None),
        "The teacher": lambda: list(Teacher(model, options, prompter).write(questions)),
    }.items():
        versus(f"{name}, {size}", ours, guided, rounds)


def sampling_step(model, rows=256, vocab=128_256, history=512):
    logits = torch.randn(rows, vocab, device="cuda") * 3
    seen = torch.randint(vocab, (rows, history), device="cuda")
    top_p = transformers.TopPLogitsWarper(0.95)
    cases = {
        "no filter": ({}, []),
        "top-p .95": ({"top_p": 0.95}, [top_p]),
        "top-p .95 and a repetition penalty": (
            {"top_p": 0.95, "repetition_penalty": 1.1},
            [transformers.RepetitionPenaltyLogitsProcessor(1.1), top_p],
        ),
    }

    def compare(title, settings, processors):
        samplers = [
            Sampler(settings, np.random.default_rng(row), tokens)
            for row, tokens in enumerate(seen.tolist())
        ]
        versus(
            f"A sampling step, {rows} x {vocab:,}, {title}",
            lambda: sample(logits.clone(), samplers, model.protection),
            lambda: processors(seen, logits.clone()).softmax(1).multinomial(1).tolist(),
            rounds=25,
        )

    for title, (settings, processors) in cases.items():
        compare(title, unprior.Sampling(**settings), transformers.LogitsProcessorList(processors))


def causal(plain, tokenizer, jobs, stroop_data, rounds):
    model = unprior.Model(plain, tokenizer)
    if "generate" in jobs:
        for prompts, n in (PROMPTS[:1], 1), (PROMPTS, 8), (unrelated(32, 1), 8):
            generation(model, plain, prompts, n, rounds)
        generation(model, plain, unrelated(64, 10), 1, rounds)
    if "score" in jobs:
        if stroop_data.exists():
            scoring(model, plain, "Stroop pairs", stroop_pairs(32, stroop_data), rounds)
        pairs = [(text, " the same") for text in unrelated(256, 4)]
        scoring(model, plain, "unrelated pairs of about 190 tokens", pairs, rounds)
    if "teacher" in jobs:
        teaching(model, plain, rounds)


def training(student, rounds):
    import distill  # needs the extra

    with tempfile.TemporaryDirectory() as folder:
        for part in random_model(student, torch.float32):
            part.save_pretrained(folder)
        distill.training(folder, read_questions("example") * 4, rounds, "bfloat16")


def main(
    *jobs: str,
    shapes: tuple[str, ...] = tuple(SHAPES),
    causal_model: str = DEFAULT_MODEL,
    student: str = "google/flan-t5-base",
    stroop_data: Path = STROOP_DATA,
    rounds: int = 3,
):
    """The jobs are generate, score, teacher, sampling, student and training; by default, all."""
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA GPU.")
        return
    jobs = jobs or JOBS
    print(torch.cuda.get_device_name(), torch.__version__, transformers.__version__)
    torch.backends.cuda.enable_cudnn_sdp(False)  # as unprior does: it plans anew for each length
    for shape in shapes if {"generate", "score", "teacher"}.intersection(jobs) else ():
        print(f"\n== {shape}")
        causal(*random_model(causal_model, **SHAPES[shape]), jobs, stroop_data, rounds)
    if "sampling" in jobs:
        for rows in (1, 256):
            sampling_step(unprior.Model(*random_model(causal_model)), rows)
    if "student" in jobs:
        print("\n== flan-t5-base")
        plain, tokenizer = random_model(student)
        for count in (1, 64):
            generation(unprior.Model(plain, tokenizer), plain, unrelated(count, 1), 1, rounds)
    if "training" in jobs:
        training(student, rounds)


if __name__ == "__main__":
    cyclopts.run(main)

"""Many samples, and one stream, beside transformers and llama.cpp."""

import json
import statistics
import subprocess
from pathlib import Path

import cyclopts
import torch
from timing import race, report, timed
from workloads import MODEL, PROMPTS, plain_model

import unprior

TOKENS = 64
SAMPLING = unprior.Sampling.preset("medium", min_p=0.02)


def ours(model, prompts, n):
    length = {"max_tokens": TOKENS, "min_tokens": TOKENS}
    return timed(lambda: unprior.generate(model, prompts, SAMPLING, n=n, chat=False, **length))


def transformers(plain, tokenizer, prompts, n):
    """Plain sampling with no filter, which is its cheapest."""
    inputs = tokenizer(prompts, return_tensors="pt", padding=True, padding_side="left")
    options = {"do_sample": True, "top_k": 0, "num_return_sequences": n}
    length = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    return timed(lambda: plain.generate(**inputs.to(plain.device), **options, **length))


def llama_cpp(gguf, prompt_tokens, rows, prompts):
    """Its own timer, with no sampling: the time for `prompts` prompts, then for `rows` samples."""

    def bench(rows, tokens):
        threads = str(torch.get_num_threads())
        sizes = ["-c", "8192", "-npp", str(prompt_tokens), "-ntg", str(tokens), "-npl", str(rows)]
        command = ["llama-batched-bench", "-m", gguf, "-t", threads, "-tb", threads, *sizes]
        command += ["-fa", "on", "-dev", "none", "--no-op-offload"]  # its fastest on a CPU
        run = subprocess.run(
            [*command, "--output-format", "jsonl"], capture_output=True, check=True
        )
        return next(json.loads(line) for line in run.stdout.splitlines() if line.startswith(b"{"))

    def seconds():
        whole = bench(rows, TOKENS)
        return (whole if prompts == rows else bench(prompts, 1))["t_pp"] + whole["t_tg"]

    return seconds


def main(model_name: str = MODEL, gguf: Path | None = None, rounds: int = 5):
    """Give a file from write_gguf.py, with llama-batched-bench on the PATH, to add llama.cpp."""
    model = unprior.load(model_name)
    plain = plain_model(model)
    for prompts, n in ((PROMPTS, 8), (PROMPTS[:1], 1)):
        rows = len(prompts) * n
        length = round(statistics.mean(map(len, model.tokenizer(prompts).input_ids)))
        rivals = {
            "unprior": ours(model, prompts, n),
            "transformers": transformers(plain, model.tokenizer, prompts, n),
        }
        if gguf:
            rivals["llama.cpp"] = llama_cpp(gguf, length, rows, prompts=rows)
        if gguf and n > 1:
            rivals["llama.cpp, each prompt counted once"] = llama_cpp(
                gguf, length, rows, len(prompts)
            )
        title = f"{len(prompts)} x {length} prompt tokens, {n} x {TOKENS} new ones each"
        report(title, race(rivals, rounds), tokens=rows * TOKENS)


if __name__ == "__main__":
    cyclopts.run(main)

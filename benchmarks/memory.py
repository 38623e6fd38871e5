"""Peak resident memory of a whole process, from start to result, as the input grows."""

import multiprocessing
import resource
import sys
import tempfile

from workloads import MODEL, PROMPTS, QUESTIONS, stroop_pairs

import unprior
from unprior.distill.rationalize import rationalize
from unprior.distill.reading import read_questions


def generate(model, count):
    prompts = [f"{index}. {PROMPTS[index % len(PROMPTS)]}" for index in range(count)]
    sampling = unprior.Sampling.preset("medium", min_p=0.02)
    unprior.generate(model, prompts, sampling, n=8, max_tokens=64, min_tokens=64, chat=False)
    return f"generate, {count} prompts x 8 x 64 tokens"


def score(model, items):
    return f"score, {len(unprior.score(model, stroop_pairs(items))):,} pairs"


def patch(model, repeats):
    tail = " " + PROMPTS[0] * repeats
    grid = unprior.patch(
        model, "One" + tail, "Two" + tail, " a", " the", layers=[1, 25], positions=[0, 500, -1]
    )
    return f"patch, {len(grid.tokens):,} tokens, 6 cells"


def teach(model, count):
    with tempfile.TemporaryDirectory() as out:
        rationalize(model, read_questions(QUESTIONS)[:count], out)
    return f"rationalize, {count} questions"


def measure(job, size):
    model = unprior.load(MODEL, device="cpu")
    title = job(model, size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    weights = model.parameter_count * model.dtype.itemsize
    print(f"  {title:44}{peak / 1e9:6.2f} GB, or the weights plus {(peak - weights) / 1e9:.2f} GB")


if __name__ == "__main__":
    print("\nPeak memory", flush=True)
    sizes = {generate: (4, 16, 64), score: (8, 176), patch: (22,), teach: (32, 320)}
    wanted = [job for job in sizes if job.__name__ in sys.argv[1:]] or sizes
    for case in ((job, size) for job in wanted for size in sizes[job]):
        process = multiprocessing.get_context("spawn").Process(target=measure, args=case)
        process.start()
        process.join()

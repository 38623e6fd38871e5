"""What the dtype int8 costs in accuracy, beside bfloat16: python -m benchmarks.studies.int8"""

from importlib.resources import files

import cyclopts
import torch

import unprior
from benchmarks.models import PUBLISHED
from benchmarks.workloads import PROMPTS
from unprior.runs.statistics import mean_interval

LENGTH = 32  # tokens. Passages are the units of the intervals.


def log_probabilities(name, dtype):
    """[passage, position, vocab], on the bundled agreement, filler and story openings."""
    model, data = unprior.load(name, device="cpu", dtype=dtype), files("unprior.stroop") / "data"
    texts = [(data / file).read_text("utf-8") for file in ("catering-agreement.md", "filler.txt")]
    tokens = torch.tensor(model.tokenizer.encode("\n\n".join([*texts, *PROMPTS])))
    passages = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, LENGTH)
    with torch.inference_mode():
        return model.backend().network(passages, use_cache=False).logits.float().log_softmax(2)


def main(sizes: tuple[str, ...] = ("360M",)):
    for size in sizes:
        exact = log_probabilities(PUBLISHED[size], "float32")
        for dtype in ("int8", "bfloat16"):
            rounded = log_probabilities(PUBLISHED[size], dtype)
            divergence = (exact.exp() * (exact - rounded)).sum(2).mean(1) * 1000
            same = (exact.argmax(2) == rounded.argmax(2)).float().mean(1) * 100
            print(
                f"{size}, {dtype}, {len(exact)} passages: KL {mean_interval(divergence.tolist())} "
                f"millinats a token; the same best token at {mean_interval(same.tolist())}%",
                flush=True,
            )


if __name__ == "__main__":
    cyclopts.run(main)

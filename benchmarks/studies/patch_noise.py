"""How well `patch`'s noise covers half precision: python -m benchmarks.studies.patch_noise"""

import cyclopts
import torch
from torch.overrides import TorchFunctionMode

import unprior

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
QUESTIONS = [  # a prompt, its clean and corrupted words, the target and the distractor
    ("When Anna and Tom left the office, {} handed the keys to", "Tom", "Anna", " Anna", " Tom"),
    ("The largest city in {} is", "Japan", "Spain", " Tokyo", " Madrid"),
    ("The {} near the old bridge", "houses", "house", " were", " was"),
    ("Here, up means {}. The ball goes", "down", "up", " down to the floor", " up into the air"),
    ("def {}(a, b):\n    return a", "add", "sub", " + b", " - b"),
    ("The day after {} is", "Monday", "Friday", " Tuesday", " Saturday"),
    ("He poured the {} into a", "wine", "soup", " glass", " bowl"),
    ("It was {}, so she took her", "wet", "hot", " umbrella", " xylophone"),
]


class Float32Sums(TorchFunctionMode):
    """Sums a product in float32 and rounds it, as a GPU does. Many CPUs are slow in 16 bits."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.nn.functional.linear, torch.addmm):
            return func(*(x if x is None else x.float() for x in args)).to(args[0].dtype)
        return func(*args, **kwargs or {})


def grids(name, dtype):
    model = unprior.load(name, dtype=dtype)
    for prompt, clean, corrupted, *answers in QUESTIONS:
        texts = prompt.format(clean), prompt.format(corrupted)
        yield unprior.patch(model, *texts, *answers, layers=range(12), positions=[-3, -2, -1])


def margins(grid):
    return torch.cat([grid.margins.flatten(), torch.tensor([grid.clean, grid.corrupted])])


def main(models: tuple[str, ...] = MODELS):
    """A grid's error is the most that any gap between two of its margins differs from float32's."""
    for name in models:
        exact = [*map(margins, grids(name, "float32"))]
        for dtype in ("bfloat16", "float16"):
            with Float32Sums():
                rounded = [*grids(name, dtype)]
            shifts = [margins(grid) - each for grid, each in zip(rounded, exact, strict=True)]
            errors = torch.stack([each.max() - each.min() for each in shifts])
            noises = torch.tensor([grid.noise for grid in rounded])
            print(
                f"{name}, {dtype}: error {errors.min():.2g} to {errors.max():.2g}, noise "
                f"{noises.min():.2g} to {noises.max():.2g}, error / noise at most "
                f"{(errors / noises).max():.2f}",
                flush=True,
            )


if __name__ == "__main__":
    cyclopts.run(main)

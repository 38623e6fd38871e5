"""GPT-2's published circuit, by path patching: python -m benchmarks.studies.ioi_heads

Wang et al., Interpretability in the Wild (arXiv 2211.00593), found these heads in the same way.
"""

import cyclopts

import unprior
from benchmarks.workloads import ioi_pairs

NAME_MOVERS = [(9, 9), (9, 6), (10, 0)]


def main(pairs: int = 32, listed: int = 8):
    model = unprior.load("openai-community/gpt2", dtype="float32")
    clean, corrupted, *answers = zip(*ioi_pairs(pairs, other_names=True), strict=True)
    texts = [["<|endoftext|>" + prompt for prompt in side] for side in (clean, corrupted)]
    options = {"site": "head", "direction": "noising", "positions": -1}

    def show(title, grid):
        print(f"{title}: clean {grid.clean:.2f}, corrupted {grid.corrupted:.2f}", flush=True)
        print(grid.table.sort_values("effect", key=abs, ascending=False)[:listed].round(3))

    show("To the logits", unprior.patch(model, *texts, *answers, receivers="logits", **options))
    queries = [("query", *head) for head in NAME_MOVERS]
    show("To their queries", unprior.patch(model, *texts, *answers, receivers=queries, **options))
    screen = unprior.patch(model, *texts, *answers, method="attribution", confirm=16, **options)
    show("By attribution", screen)
    print(screen.agreement)


if __name__ == "__main__":
    cyclopts.run(main)

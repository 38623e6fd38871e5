"""XTC inside transformers' `generate`, beside that with its own min-p alone."""

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case
from benchmarks.peers.plain import UNFILTERED, generated, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS, SAMPLING, unrelated


@case("transformers", 40)
@case("transformers-150k", 85, model="random-150k", prompts=unrelated(32, 8), tokens=6)
def plugged_in(bench, model=USUAL, prompts=PROMPTS, tokens=24):
    """Both run the same forward passes, so it takes many rounds to see past the noise."""
    tokens, tokenizer = bench.size(tokens, 2), bench.tokenizer(model)

    def ours():
        options = unprior.generate_kwargs(tokenizer, SAMPLING) | {"min_new_tokens": tokens}
        return generated(bench, model, prompts, tokens, **options)

    def plain():
        generated(bench, model, prompts, tokens, min_p=SAMPLING.min_p, **UNFILTERED)

    return Contest(
        f"`generate_kwargs`, {bench.label(model)}, {len(prompts)} × {tokens} tokens",
        clocked(ours),
        [plain_peer(plain)],
        lambda rows: bench.shape(model).decoding(
            zip(tokenizer(prompts).input_ids, rows, strict=True)
        ),
        rounds=9,
    )

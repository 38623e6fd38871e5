"""XTC inside transformers' `generate`, beside that with its own min-p alone."""

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case
from benchmarks.peers.plain import UNFILTERED, generated, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS, SAMPLING


@case("transformers", 18)
def plugged_in(bench):
    tokens, tokenizer = bench.size(24, 2), bench.tokenizer()

    def ours():
        options = unprior.generate_kwargs(tokenizer, SAMPLING) | {"min_new_tokens": tokens}
        return generated(bench, USUAL, PROMPTS, tokens, **options)

    def plain():
        generated(bench, USUAL, PROMPTS, tokens, min_p=SAMPLING.min_p, **UNFILTERED)

    return Contest(
        f"`generate_kwargs`, {len(PROMPTS)} × {tokens} tokens",
        clocked(ours),
        [plain_peer(plain)],
        lambda rows: bench.shape().decoding(zip(tokenizer(PROMPTS).input_ids, rows, strict=True)),
    )

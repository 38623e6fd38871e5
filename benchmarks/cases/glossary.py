"""Generating with a glossary's contrast, beside the same prompts and definitions with none."""

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Peer, case
from benchmarks.peers.plain import UNFILTERED, guided, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import SAMPLING, definitions, write_table
from unprior.stroop.glossary.reading import read_glossary
from unprior.stroop.remedy.contexts import Definitions

QUESTION = "Explain {} to a new colleague."


@case("one-stream", 19, rows=1)
@case("batch", 24, rows=8)
def library(bench, rows):
    model, terms, tokens = bench.model(), definitions(100), bench.size(24, 2)
    prompts = [QUESTION.format(term) for term in terms][: bench.size(rows, 1)]
    pairs = list(map(Definitions(read_glossary(terms)).with_and_without, prompts))
    options = {"min_tokens": tokens, "max_tokens": tokens, "seed": 0, "chat": False}

    def rival(**strength):
        guide = unprior.glossary_guide(model, terms, **strength)
        return clocked(unprior.generate, model, prompts, SAMPLING, guide=guide, **options)

    def work(done):
        texts = [text for pair in pairs for text in pair]
        both = [each for each in done for _ in range(2)]
        return bench.shape().completing(model.tokenizer, texts, both)

    return Contest(
        f"{len(prompts)} × {tokens} tokens",
        rival(strength=6),
        [
            Peer("unprior, with no contrast", rival(strength=0), "own"),
            plain_peer(lambda: guided(bench, USUAL, pairs, tokens, **UNFILTERED)),
        ],
        work,
    )


@case("cli", 9, warm=False)
def cli(bench):
    terms, tokens = definitions(100), bench.size(24, 2)
    file = write_table(bench.folder() / "terms.csv", ["term", "definition"], terms.items())
    words = [*UNPRIOR, "generate", QUESTION.format(next(iter(terms))), "--glossary", file]
    words += [
        "--glossary-strength",
        6,
        "--min-tokens",
        tokens,
        "--max-tokens",
        tokens,
        *bench.flags(),
    ]
    return Contest(f"`generate --glossary`, {tokens} tokens", command(*words))

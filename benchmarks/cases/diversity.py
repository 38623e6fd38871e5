"""Measuring texts that are given: their diversity, and how they follow instructions."""

from functools import partial
from itertools import permutations
from statistics import fmean

import numpy as np
from sacrebleu.metrics import BLEU
from wordfreq import top_n_list, word_frequency

from benchmarks.case import Contest, Peer, Skip, case, same_numbers
from benchmarks.timing import clocked
from benchmarks.workloads import SHARED_DATA, write_table
from unprior.diversity import measuring
from unprior.diversity.ifeval import evaluation
from unprior.diversity.metrics.bleu import ORDER, self_bleu
from unprior.diversity.metrics.words import ngrams, words_of


def corpus(prompts, samples, words):
    """English words at their real frequencies. A prompt's samples share runs of a common text."""
    random = np.random.default_rng(0)
    vocabulary = top_n_list("en", 5000)
    weights = np.array([word_frequency(word, "en") for word in vocabulary])

    def text():
        return random.choice(vocabulary, 2 * words, p=weights / weights.sum())

    def variant(common):
        shared = np.repeat(random.random(words) < 0.3, 5)[: 2 * words]
        return " ".join(
            np.where(shared, common, text())[: random.integers(words // 2, words * 1.5)]
        )

    return [
        [variant(common) for _ in range(samples)] for common in (text() for _ in range(prompts))
    ]


def self_bleus(groups):
    return [self_bleu(ngrams([*map(words_of, texts)], ORDER), len(texts)) for texts in groups]


def by_loop(groups):
    bleu = BLEU(tokenize="none", smooth_method="exp", effective_order=True)
    joined = ([" ".join(words_of(text)) for text in texts] for texts in groups)
    return [
        fmean(
            bleu.sentence_score(one, [other]).score / 100 for one, other in permutations(texts, 2)
        )
        for texts in joined
    ]


@case("self-bleu", 9)
def bleu(bench):
    groups = corpus(*bench.size((100, 32, 100), (2, 4, 20)))
    part, same = groups[:10], partial(same_numbers, within=1e-9)
    loop = Peer("sacrebleu", clocked(by_loop, part), scale=len(groups) / len(part), agreement=same)
    about = f"Self-BLEU-4, {len(groups)} × {len(groups[0])} texts of 100 words"
    return Contest(about, clocked(self_bleus, groups), [loop])


@case("measure", 8, prompts=100)
@case("measure-x10", 14, prompts=1000)
@case("measure-cli", 8, warm=False, prompts=100, cli=True)
def measure(bench, prompts, cli=False):
    groups = corpus(*bench.size((prompts, 32, 100), (4, 4, 20)))
    rows = [(f"Prompt {number}", text) for number, texts in enumerate(groups) for text in texts]
    file = write_table(bench.folder() / "texts.csv", ["prompt", "text"], rows)
    library = clocked(lambda: measuring.measure(file, bench.folder()))
    ours = bench.study_command("diversity", "measure", file) if cli else library
    return Contest(f"All metrics and the report, {len(rows):,} texts", ours, patience=5)


@case("ifeval", 10)
@case("ifeval-cli", 9, warm=False, cli=True)
def ifeval(bench, cli=False):
    if not (data := SHARED_DATA / "ifeval").exists():
        raise Skip("IFEval's prompts and responses are not in ../shared/data")
    prompts, responses = (bench.folder() / name for name in ("prompts.jsonl", "responses.jsonl"))
    count = bench.size(541, 8)
    for file, source in ((prompts, "input_data.jsonl"), (responses, "gpt4_responses.jsonl")):
        file.write_bytes(b"\n".join((data / source).read_bytes().splitlines()[:count]))
    words = ["diversity", "ifeval", "--prompts", prompts, "--responses", responses]
    library = clocked(lambda: evaluation.score(responses, bench.folder(), prompts))
    ours = bench.study_command(*words) if cli else library
    return Contest(f"Checking {count} responses, and the report", ours, patience=5)

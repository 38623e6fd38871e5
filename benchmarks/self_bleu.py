"""Self-BLEU-4 of 100 prompts x 32 samples, against a loop over sacrebleu's sentence BLEU."""

from itertools import permutations
from statistics import fmean

import cyclopts
import numpy as np
from sacrebleu.metrics import BLEU
from timing import race, report, timed
from wordfreq import top_n_list, word_frequency

from unprior.diversity.bleu import self_bleu
from unprior.diversity.words import words_of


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


def ours(groups):
    return [self_bleu([words_of(text) for text in texts]) for texts in groups]


def by_loop(groups):
    bleu = BLEU(tokenize="none", smooth_method="exp", effective_order=True)
    joined = ([" ".join(words_of(text)) for text in texts] for texts in groups)
    return [
        fmean(
            bleu.sentence_score(one, [other]).score / 100 for one, other in permutations(texts, 2)
        )
        for texts in joined
    ]


def main(prompts: int = 100, samples: int = 32, words: int = 100, rounds: int = 1):
    groups = corpus(prompts, samples, words)
    results = {}
    rivals = {
        "unprior": timed(lambda: results.update(ours=ours(groups))),
        "a loop over sacrebleu": timed(lambda: results.update(theirs=by_loop(groups))),
    }
    report(f"Self-BLEU-4, {prompts} x {samples} texts of about {words} words", race(rivals, rounds))
    np.testing.assert_allclose(results["ours"], results["theirs"], rtol=1e-9)


if __name__ == "__main__":
    cyclopts.run(main)

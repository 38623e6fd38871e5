"""XTC alone, and a whole sampling step, on 32 rows of 151,936 logits."""

import numpy as np
import torch
from timing import race, report, timed
from transformers import TopPLogitsWarper
from workloads import MODEL, PROMPTS, plain_model

import unprior
from unprior.sampling.chain import Sampler, sample

ROWS, VOCAB = 32, 151_936


def real_logits(model):
    """Positions spread over the prompts. Each row is filled out from its unlikelier half."""
    text = model.tokenizer(" ".join(PROMPTS), return_tensors="pt").to(model.device)
    logits = plain_model(model)(**text).logits[0].float()
    logits = logits[torch.linspace(0, len(logits) - 1, ROWS).long()]
    tail = logits.sort().values[:, : logits.shape[1] // 2]
    filler = tail[:, torch.randint(tail.shape[1], (VOCAB - logits.shape[1],))]
    return torch.cat([logits, filler], 1)


def xtc_by_sort(logits, threshold):
    ranked, order = logits.sort(descending=True)
    next_is_eligible = torch.zeros_like(ranked, dtype=torch.bool)
    next_is_eligible[:, :-1] = ranked.softmax(1)[:, 1:] >= threshold
    return logits.masked_fill(next_is_eligible.scatter(1, order, next_is_eligible), -torch.inf)


def main():
    torch.manual_seed(0)
    model = unprior.load(MODEL)
    logits = real_logits(model)

    assert torch.equal(unprior.apply_xtc(logits, 0.1), xtc_by_sort(logits, 0.1))
    rivals = {
        "unprior": timed(lambda: unprior.apply_xtc(logits, 0.1, protected=model.eos_ids)),
        "sort-based": timed(lambda: xtc_by_sort(logits, 0.1)),
    }
    report(f"apply_xtc, {ROWS} x {VOCAB:,}", race(rivals, rounds=15))

    settings, warper = unprior.Sampling(top_p=0.95), TopPLogitsWarper(0.95)
    samplers = [Sampler(settings, np.random.default_rng(row)) for row in range(ROWS)]
    rivals = {
        "unprior": timed(lambda: sample(logits.clone(), samplers, model.protection)),
        "transformers' warper and multinomial": timed(
            lambda: warper(None, logits).softmax(1).multinomial(1).tolist()
        ),
    }
    report("A sampling step with top-p .95, same size", race(rivals, rounds=15))


if __name__ == "__main__":
    main()

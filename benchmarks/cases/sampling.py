"""XTC alone, and a whole sampling step, on rows of 151,936 logits."""

from functools import partial

import numpy as np
import torch
import transformers

import unprior
from benchmarks.bench import Bench, in_fresh_process
from benchmarks.case import Contest, Peer, case
from benchmarks.limit import Work
from benchmarks.peers.plain import plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import PROMPTS
from unprior.sampling.chain import Sampler, choose
from unprior.sampling.protection import Protection

POSITIONS, VOCAB, HISTORY = 32, 151_936, 512


def write_logits(name, folder):
    """Positions spread over the prompts. Each row is filled out from its unlikelier half."""
    transformers.logging.disable_progress_bar()
    text = transformers.AutoTokenizer.from_pretrained(name)(" ".join(PROMPTS), return_tensors="pt")
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    logits = network(**text).logits[0].detach()
    logits = logits[torch.linspace(0, len(logits) - 1, POSITIONS).long()]
    tail = logits.sort().values[:, : logits.shape[1] // 2]
    torch.manual_seed(0)
    filler = tail[:, torch.randint(tail.shape[1], (VOCAB - logits.shape[1],))]
    torch.save(torch.cat([logits, filler], 1), folder / "logits.pt")


def real_logits(bench: Bench, rows):
    folder = bench.fixture("logits", partial(in_fresh_process, write_logits, bench.path()))
    logits = torch.load(folder / "logits.pt", map_location=bench.setup.device)
    return logits[torch.arange(bench.size(rows, 1)) % POSITIONS]


def xtc_by_sort(logits, threshold):
    ranked, order = logits.sort(descending=True)
    next_is_eligible = torch.zeros_like(ranked, dtype=torch.bool)
    next_is_eligible[:, :-1] = ranked.softmax(1)[:, 1:] >= threshold
    return logits.masked_fill(next_is_eligible.scatter(1, order, next_is_eligible), -torch.inf)


@case("xtc", 5)
def xtc(bench):
    logits = real_logits(bench, 32)

    def equal(_, theirs):
        return unprior.apply_xtc(logits, 0.1).equal(theirs), "compared for equality"

    return Contest(
        f"`apply_xtc`, {len(logits)} × {VOCAB:,}",
        clocked(unprior.apply_xtc, logits, 0.1, protected=[2]),
        [Peer("The sort-based form", clocked(xtc_by_sort, logits, 0.1), agreement=equal)],
        lambda _: Work(0, 2 * logits.nbytes),
    )


@case("step", 7, rows=32)
@case("step-one-row", 5, rows=1)
@case("step-x10-penalty", 14, rows=320, penalty=1.1)
def step(bench, rows, penalty=1.0):
    logits, tokenizer = real_logits(bench, rows), bench.tokenizer()
    protection = bench.kept("protection", lambda: Protection(tokenizer, [tokenizer.eos_token_id]))
    seen = torch.randint(VOCAB, (len(logits), HISTORY), device=logits.device)
    settings = unprior.Sampling(top_p=0.95, repetition_penalty=penalty)
    samplers = [
        Sampler(settings, np.random.default_rng(row), tokens)
        for row, tokens in enumerate(seen.tolist())
    ]
    steps = [transformers.RepetitionPenaltyLogitsProcessor(penalty)] if penalty > 1 else []
    processors = transformers.LogitsProcessorList([*steps, transformers.TopPLogitsWarper(0.95)])
    return Contest(
        f"A step with top-p .95{' and a penalty' * (penalty > 1)}, {len(logits)} × {VOCAB:,}",
        clocked(lambda: choose(logits.clone(), samplers, protection)),
        [plain_peer(lambda: processors(seen, logits).softmax(1).multinomial(1).tolist())],
        lambda _: Work(0, logits.nbytes),
    )

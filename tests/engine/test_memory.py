"""Running out of memory, with the error injected. `cuda/test_on_a_card.py` has the real one."""

import pytest
import tiny
import torch

import unprior
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.generation import requests_for
from unprior.engine.loading import load as loading
from unprior.engine.settings import Generation
from unprior.engine.tree.runner import TreeRunner
from unprior.sampling import chain

SAMPLING = unprior.Sampling.preset("hot", dry_multiplier=0.8, repetition_penalty=1.1)
OPTIONS = {"n": 4, "max_tokens": 12, "min_tokens": 12, "seed": 0, "chat": False}
PROMPTS = ["The cat", "A small boat came in", "The keeper of the keys"]
PAIRS = [(f"{number} boats came in with", " the tide") for number in range(40)]
LONG = "0123456789" * 30
PATCHING = (
    *(f"The {word} sat on the stairs 0123456789, and the" for word in ("cat", "mat")),
    " cat",
    " keys to go",
)


def run_out(*_, **__):
    raise torch.OutOfMemoryError("injected")


def cramped(name, most_tokens):
    """A model whose passes of over `most_tokens` fail midway, and the size of each pass."""
    built, sizes, armed = tiny.network(name), [], []

    def check(_, __, states):
        sizes.append(states.shape[:-1].numel())
        if armed and sizes[-1] > most_tokens:
            run_out()

    norms = [module for module in built.modules() if "Norm" in type(module).__name__]
    norms[2].register_forward_hook(check)
    model = unprior.Model(built, tiny.tokenizer())
    armed.append(True)
    sizes.clear()
    return model, sizes


@pytest.fixture
def small_store(monkeypatch):
    """The tree's keys and values run out of room past 100 tokens."""
    forward = TreeRunner._forward
    monkeypatch.setattr(
        TreeRunner,
        "_forward",
        lambda self, *args, **kw: run_out() if self.held > 100 else forward(self, *args, **kw),
    )


@pytest.mark.parametrize("name", ["llama", "phi3_longrope", "bloom", "t5"])
def test_smaller_batches_give_the_same_samples_and_scores(name):
    roomy, (model, sizes) = tiny.pair(name)[1], cramped(name, 40)
    prompts = [prompt for prompt, _ in PAIRS[:8]]
    expected = unprior.generate(roomy, prompts, SAMPLING, **OPTIONS)
    assert unprior.generate(model, prompts, SAMPLING, **OPTIONS) == expected
    assert max(sizes) > 40

    sizes.clear()
    done = []
    scores = unprior.score(model, PAIRS, progress=lambda count, _: done.append(count))
    assert scores == pytest.approx(unprior.score(roomy, PAIRS), abs=1e-4)
    assert max(sizes) > 40
    assert done == sorted(set(done))
    assert done[-1] == len(PAIRS)


def test_the_batch_is_halved_in_mid_sample(small_store):
    scheduler, options = Scheduler(tiny.pair()[1]), Generation(**OPTIONS | {"n": 16})
    requests = requests_for(scheduler.model, "The cat", SAMPLING, options)
    for request in requests:
        scheduler.add(request)
    rows = [len(news) for news in iter(scheduler.step, [])]
    assert (rows[0], rows[-1], set(rows)) == (16, 8, {16, 8})
    for request in requests_for(scheduler.model, "A boat", SAMPLING, options):
        scheduler.add(request)
    assert len(scheduler.step()) == 16  # later work starts at full size


def test_one_long_text_goes_through_in_smaller_passes():
    model, pair = cramped("llama", 40)[0], (LONG, " boats")
    expected = tiny.plain_score(tiny.pair()[0], tiny.tokenizer(), *pair)
    assert unprior.score(model, [pair]) == pytest.approx([expected], abs=1e-4)
    samples = [unprior.generate(each, LONG, **OPTIONS) for each in (model, tiny.pair()[1])]
    assert samples[0] == samples[1]


def test_a_row_that_cannot_fit_alone_says_so(small_store):
    model = tiny.pair()[1]
    with pytest.raises(unprior.UsageError, match="out of memory on one text of 301 tokens"):
        unprior.generate(model, [*PROMPTS, LONG], **OPTIONS)
    with pytest.raises(unprior.UsageError, match="out of memory on one text of 301 tokens"):
        unprior.score(model, [*PAIRS, (LONG, " the")])


@pytest.mark.parametrize("name", ["llama", "bloom"])
@pytest.mark.parametrize("site", ["attn_out", "head"])
def test_smaller_batches_give_the_same_patching_grid(name, site):
    model, sizes = cramped(name, 70 if name == "bloom" else 40)
    expected = unprior.patch(tiny.pair(name)[1], *PATCHING, site).margins
    torch.testing.assert_close(
        unprior.patch(model, *PATCHING, site).margins, expected, atol=1e-4, rtol=0
    )
    assert max(sizes) > (70 if name == "bloom" else 40)


def test_patching_halves_the_rows_that_it_holds(small_store):
    expected = unprior.patch(tiny.pair("llama")[1], *PATCHING, positions=[1]).margins
    margins = unprior.patch(tiny.pair()[1], *PATCHING).margins
    torch.testing.assert_close(margins[:, 1:2], expected, atol=1e-4, rtol=0)
    with pytest.raises(unprior.UsageError, match="out of memory on one text of 301 tokens"):
        unprior.patch(tiny.pair()[1], LONG, LONG[::-1], " the", " cat")


def test_a_row_that_cannot_fit_harms_no_other(small_store):
    model, options = tiny.pair()[1], Generation(**OPTIONS | {"n": 1})
    scheduler = Scheduler(model, keep_prefixes=True)
    requests = [requests_for(model, text, SAMPLING, options)[0] for text in (LONG, *PROMPTS)]
    for request in requests:
        scheduler.add(request)
    while not all(request.finished for request in requests):
        scheduler.step()
    assert isinstance(requests[0].error, unprior.UsageError)
    expected = unprior.generate(model, PROMPTS, SAMPLING, **OPTIONS | {"n": 1})
    assert [[request.completion] for request in requests[1:]] == expected


class Counting:
    """A mix with state: each call favours the next token id."""

    def contexts(self, prompt, encode):
        return [encode(prompt)]

    def mix(self):
        ids = iter(range(5, tiny.VOCAB))
        return lambda logits: logits[0].index_add_(
            0, torch.tensor([next(ids)]), torch.tensor([6.0])
        )


@pytest.mark.parametrize("guide", [None, Counting()])
def test_running_out_while_sampling_changes_no_draw(monkeypatch, guide):
    model, calls, draw = tiny.pair()[1], [], chain.draw
    samplings = [SAMPLING, unprior.Sampling(top_p=0.9), SAMPLING]
    options = OPTIONS | {"guide": guide, "logprobs": 0}
    expected = unprior.generate(model, PROMPTS, samplings, **options)

    def failing(*args):
        calls.append(args)
        return run_out() if len(calls) == 8 else draw(*args)  # after the step's first group

    monkeypatch.setattr(chain, "draw", failing)
    results = unprior.generate(model, PROMPTS, samplings, **options)
    assert len(calls) > 24
    for samples, wanted in zip(results, expected, strict=True):
        assert [each.token_ids for each in samples] == [each.token_ids for each in wanted]


def test_a_model_that_does_not_fit_says_so(monkeypatch, tmp_path):
    tiny.pair()[0].save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", run_out)
    with pytest.raises(unprior.UsageError, match="does not fit"):
        unprior.load(tmp_path)

"""Every architecture gives what its plain forward pass gives."""

import pytest
import tiny
import torch
from transformers import AttentionInterface, AutoModelForCausalLM, BertConfig, BertLMHeadModel

import unprior

GREEDY = unprior.Sampling(temperature=0)
STEM = "The keeper of the lighthouse climbed the stairs, and a small boat came in"
PROMPTS = [STEM, STEM + " with the tide", "The cat sat", STEM, "A boat", STEM * 2]
PAIRS = [
    *((prompt, tail) for prompt in PROMPTS for tail in (" the", " on the mat.", " on the table")),
    (tiny.CORPUS * 12 + "The", " keeper of the keys"),  # more than one pass
]
every_architecture = pytest.mark.parametrize("name", tiny.ARCHITECTURES)


def assert_exact(built, model):
    tokens = tiny.tokenizer()
    expected = [tiny.plain_score(built, tokens, *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=2e-4)

    results = unprior.generate(model, PROMPTS, GREEDY, n=2, max_tokens=20, chat=False)
    for prompt, samples in zip(PROMPTS, results, strict=True):
        greedy = tiny.plain_greedy(built, tokens.encode(prompt), 20)
        assert [sample.token_ids for sample in samples] == [greedy, greedy]


@every_architecture
def test_takes_the_fastest_path_that_is_exact(name):
    built, model = tiny.pair(name)
    assert model.path == tiny.ARCHITECTURES[name][1], model.backend().declined
    assert_exact(built, model)


@every_architecture
def test_samples_are_the_same_alone_in_a_batch_and_on_the_plain_path(name):
    built, model = tiny.pair(name)
    sampling = unprior.Sampling(xtc_probability=0.5, xtc_threshold=0.02, repetition_penalty=1.1)
    options = {"n": 3, "max_tokens": 24, "seed": 5, "chat": False, "stop": ["e"]}
    together = unprior.generate(model, PROMPTS[:3], sampling, **options)
    assert len({len(sample.token_ids) for samples in together for sample in samples}) > 1

    plain = unprior.Model(built, tiny.tokenizer(), fast=False, memory=1)  # one row at a time
    assert plain.path != "tree"
    assert [unprior.generate(plain, [p], sampling, **options)[0] for p in PROMPTS[:3]] == together


@pytest.mark.parametrize("name", ["llama", "gpt2", "jamba", "t5"])
def test_a_loaded_folder_is_exact(name, tmp_path):
    built, _ = tiny.pair(name)
    built.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    assert_exact(built, unprior.load(tmp_path, device="cpu"))


class Smear(torch.nn.Module):
    """Mixes each position with the one before it, and keeps no cache of that."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, states):
        return self.inner(states + torch.nn.functional.pad(states, (0, 0, 1, -1)))


def test_an_unlisted_model_that_fits_no_cache_is_still_exact():
    built = tiny.network()
    built.model.layers[1].mlp = Smear(built.model.layers[1].mlp)
    with pytest.warns(UserWarning, match="will generate slowly"):
        model = unprior.Model(built, tiny.tokenizer())
    assert model.path == "uncached"
    assert_exact(built, model)


def test_a_model_that_ignores_positions_is_not_padded():
    built = tiny.network("gpt2")
    built.transformer.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"position_ids": None}), with_kwargs=True
    )
    model = unprior.Model(built, tiny.tokenizer())
    assert model.path == "unpadded"
    assert_exact(built, model)


def test_a_user_s_own_attention_function_still_runs(monkeypatch):
    """It changes only long inputs, which the engine's own trial would not notice."""
    usual = AttentionInterface()["sdpa"]

    def doubled(module, query, key, *others, **options):
        output, weights = usual(module, query, key, *others, **options)
        return output * (2 if key.shape[2] > 60 else 1), weights

    built = tiny.network()
    monkeypatch.setitem(AttentionInterface._global_mapping, "doubled", doubled)
    built.set_attn_implementation("doubled")
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIRS[-1])
    model = unprior.Model(built, tiny.tokenizer())
    assert unprior.score(model, PAIRS[-1:]) == pytest.approx([expected], abs=2e-4)


def test_a_masked_language_model_is_refused():
    torch.manual_seed(0)
    built = BertLMHeadModel(BertConfig(**tiny.COMMON, intermediate_size=48, initializer_range=0.2))
    with pytest.raises(unprior.UsageError, match="see later ones"):
        unprior.Model(built, tiny.tokenizer())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_the_fast_path(dtype):
    built = tiny.network().to(dtype)
    model = unprior.Model(built, tiny.tokenizer())
    assert model.path == "tree"
    expected = [tiny.plain_score(tiny.network(), tiny.tokenizer(), *pair) for pair in PAIRS[:6]]
    assert unprior.score(model, PAIRS[:6]) == pytest.approx(expected, abs=0.2)


def test_a_real_model_is_exact(smol):
    built = AutoModelForCausalLM.from_pretrained(smol.name, dtype=torch.float32)
    assert smol.path == "tree"
    expected = [tiny.plain_score(built, smol.tokenizer, *pair) for pair in PAIRS[:9]]
    assert unprior.score(smol, PAIRS[:9]) == pytest.approx(expected, abs=2e-4)

    messages = [{"role": "user", "content": "Name three rivers."}]
    inputs = smol.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    output = built.generate(**inputs, do_sample=False, max_new_tokens=16, min_new_tokens=16)
    [[sample]] = unprior.generate(
        smol, ["Name three rivers."], GREEDY, max_tokens=16, min_tokens=16
    )
    assert sample.token_ids == output[0, -16:].tolist()
    assert sample.text == smol.tokenizer.decode(sample.token_ids)

"""Loading, and wrapping a model that belongs to the caller."""

import copy
import pickle

import pytest
import tiny
import torch
from transformers import AutoTokenizer

import unprior
from unprior import UsageError
from unprior.engine.decoding.detokenizer import Detokenizer
from unprior.sampling.vocabulary import Vocabulary

PAIR = ("The cat sat", " on the mat")


def test_the_caller_s_model_comes_back_unaltered():
    built = tiny.network("gpt2").train()
    before = copy.deepcopy(built)
    model = unprior.Model(built, tiny.tokenizer())
    scores = unprior.score(model, [PAIR])
    unprior.generate(model, "The cat", max_tokens=3)

    assert repr(built) == repr(before)
    assert built.config.to_dict() == before.config.to_dict()
    assert built.config._attn_implementation == before.config._attn_implementation
    assert all(module.training for module in built.modules())
    assert all(parameter.requires_grad for parameter in built.parameters())
    torch.testing.assert_close(built.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert scores == pytest.approx([tiny.plain_score(before.eval(), tiny.tokenizer(), *PAIR)])


@pytest.mark.parametrize(
    "change",
    [
        lambda built: built.model.layers[0].mlp.up_proj.weight.data[3].mul_(-4),
        lambda built: built.model.layers[0].mlp.up_proj.weight.data.mul_(2),
        lambda built: (w := built.lm_head.weight.data).copy_(w.flip(0)),
        lambda built: setattr(built.model.layers[0].self_attn, "scaling", 2.0),
        lambda built: built.model.norm.weight.data.mul_(2),
        lambda built: setattr(built.model.norm.weight, "data", built.model.norm.weight.data * 2),
        lambda built: built.model.layers[1].mlp.up_proj.register_forward_hook(
            lambda *io: io[2] * 2
        ),
        lambda built: setattr(built.model.layers[1], "mlp", torch.nn.Identity()),
        lambda built: setattr(built.model.layers[1].mlp, "forward", torch.zeros_like),
        lambda built: setattr(built.model.layers[1].mlp, "__class__", torch.nn.Identity),
    ],
)
def test_later_changes_to_the_caller_s_model_count(change):
    built = tiny.network()
    model = unprior.Model(built, tiny.tokenizer())
    before = unprior.score(model, [PAIR])
    change(built)
    expected = pytest.approx([tiny.plain_score(built, tiny.tokenizer(), *PAIR)], abs=1e-4)
    assert before != expected
    assert unprior.score(model, [PAIR]) == expected


def test_a_hub_model_is_float32_on_a_cpu_and_knows_its_revision(smol):
    assert (smol.dtype, smol.context_length, len(smol.revision)) == (torch.float32, 8192, 40)


def test_an_encoder_decoder_model_translates():
    model = unprior.load("google/flan-t5-small", device="cpu")
    prompt = "Translate English to German: The house is wonderful."
    [[sample]] = unprior.generate(model, prompt, unprior.Sampling(temperature=0))
    assert sample.text.startswith("Das Haus ist")
    assert sample.finish_reason == "stop"


def test_load_names_what_is_wrong(tmp_path):
    def refusal(*arguments, **options):
        with pytest.raises(UsageError) as caught:
            unprior.load(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    assert "not a folder" in refusal(tmp_path / "absent")
    assert "no config.json" in refusal(tmp_path)
    assert "not available" in refusal(tmp_path, device="cuda:99")
    assert "unknown dtype" in refusal(tmp_path, dtype="float7")

    tiny.network().save_pretrained(tmp_path)
    assert "tokenizer" in refusal(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    tiny.network().model.save_pretrained(tmp_path)
    assert "lacks weights" in refusal(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert "cannot load" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "prompt", "text"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "Say 🙂🙂", " naïve 灯台 🌊 ."),
        ("google/flan-t5-small", "The keys", " are here ."),  # drops a text's leading space
    ],
)
def test_text_arrives_in_whole_characters_with_its_spaces(name, prompt, text):
    tokenizer = AutoTokenizer.from_pretrained(name)
    lead_in, whole = (
        tokenizer.encode(t, add_special_tokens=False) for t in (prompt, prompt + text)
    )
    detokenizer = Detokenizer(Vocabulary(tokenizer), lead_in)
    pieces = [detokenizer.add(token) for token in whole[len(lead_in) :]]
    assert "".join(pieces) == text


def test_a_folder_s_revision_follows_its_weights(tmp_path):
    built, revisions = tiny.network(), []
    tiny.tokenizer().save_pretrained(tmp_path)
    for scale in (1, 1, 2):
        built.model.layers[0].mlp.up_proj.weight.data.mul_(scale)
        built.save_pretrained(tmp_path)
        revisions.append(unprior.load(tmp_path).revision)
    assert revisions[0] == revisions[1] != revisions[2]


class Adapter(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.strength = inner, {"default": 2.0}

    def forward(self, states):
        return self.inner(states) * self.strength["default"]


def test_an_adapter_s_strength_counts_and_the_caller_s_autocast_does_not():
    built = tiny.network()
    built.model.layers[0].mlp = adapter = Adapter(built.model.layers[0].mlp)
    model = unprior.Model(built, tiny.tokenizer())
    adapter.strength["default"] = 0.0
    with torch.autocast("cpu", dtype=torch.bfloat16):
        scores = unprior.score(model, [PAIR])
    assert scores == pytest.approx([tiny.plain_score(built, tiny.tokenizer(), *PAIR)], abs=1e-4)
    assert model.path == "tree"


def test_the_choice_of_peft_adapter_counts_in_scores_and_revision():
    peft = pytest.importorskip("peft")
    lora = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    built = peft.get_peft_model(tiny.network(), lora)
    built.add_adapter("other", lora)
    model = unprior.Model(built.eval(), tiny.tokenizer())

    def checked_revision():
        expected = tiny.plain_score(built, tiny.tokenizer(), *PAIR)
        assert unprior.score(model, [PAIR]) == pytest.approx([expected], abs=1e-4)
        return model.revision

    revisions = {checked_revision()}
    with built.disable_adapter():
        revisions.add(checked_revision())
    built.set_adapter("other")
    assert len(revisions | {checked_revision()}) == 3


def test_the_wrong_kind_of_model_or_tokenizer_is_named():
    with pytest.raises(UsageError, match="expected an unprior model, got LlamaForCausalLM"):
        unprior.generate(tiny.network(), "a")
    with pytest.raises(UsageError, match="expected an unprior model, got str"):
        unprior.score("gpt2", [PAIR])
    with pytest.raises(UsageError, match="no embedding for the token"):
        unprior.score(unprior.Model(tiny.network(vocab_size=260), tiny.tokenizer()), [PAIR])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: unprior.load(None), "hub id or path, got NoneType"),
        (lambda: unprior.load(tiny.pair()[0]), "goes to unprior.Model"),
        (lambda: unprior.load("absent", device=["cpu"]), "device should be"),
        (lambda: unprior.load("absent", dtype=float), "unknown dtype"),
        (lambda: unprior.load("absent", memory="2GB"), "memory should be"),
        (lambda: unprior.load("absent", pack="no"), "pack should be True or False"),
        (lambda: unprior.Model("gpt2", tiny.tokenizer()), "give a name to unprior.load"),
        (lambda: unprior.Model(type(tiny.pair()[0]), tiny.tokenizer()), "does not predict"),
        (lambda: unprior.Model(tiny.pair()[0], "gpt2"), "expected a tokenizer, got str"),
        (lambda: unprior.Model(tiny.pair()[0], tiny.tokenizer(), fast="no"), "fast should be"),
        (lambda: unprior.patch(tiny.pair()[0], "a", "b", " c", " d"), "expected an unprior model"),
        (lambda: pickle.dumps(tiny.pair()[1]), "cannot be pickled"),
    ],
)
def test_a_wrong_type_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_a_decoder_starts_from_bos_where_it_has_no_token_of_its_own():
    built = tiny.network("t5", decoder_start_token_id=0)
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIR)
    built.config.decoder_start_token_id = built.generation_config.decoder_start_token_id = None
    assert unprior.score(unprior.Model(built, tiny.tokenizer()), [PAIR]) == pytest.approx(
        [expected]
    )

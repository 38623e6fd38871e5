"""Tekken, Mistral's tokenizer format. The test against mistral-common needs that installed."""

import base64
import json

import pytest
import tiny
from transformers import AutoTokenizer
from transformers.integrations.mistral import convert_tekken_tokenizer

import unprior

SPECIAL = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
]
PIECES = [bytes([byte]) for byte in range(256)] + [b"at", b" c", b" cat"]
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a cat."}]
XTC = unprior.Sampling(xtc_probability=1.0, xtc_threshold=0.01)


@pytest.fixture
def built(tmp_path):
    size = len(SPECIAL) + len(PIECES)
    tekken = {
        "config": {
            "pattern": r" ?\p{L}+|[^\p{L}]",
            "num_vocab_tokens": len(PIECES),
            "default_vocab_size": size,
            "default_num_special_tokens": len(SPECIAL),
            "version": "v7",
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(PIECES)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": token, "is_control": True}
            for rank, token in enumerate(SPECIAL)
        ],
    }
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    network = tiny.network("mistral", vocab_size=size, bos_token_id=1, eos_token_id=2)
    network.save_pretrained(tmp_path)
    return network


def test_a_folder_with_only_tekken_has_its_bos_and_eos(built, tmp_path):
    model = unprior.load(tmp_path, device="cpu")
    first = len(SPECIAL)
    assert model.encode_prompts(["a cat"]) == [[1, first + ord("a"), first + PIECES.index(b" cat")]]
    assert (model.eos_ids, model.tokenizer.eos_token) == ({2}, "</s>")


def test_the_folder_s_own_template_is_kept(built, tmp_path):
    template = "<s>{{ messages[-1].content }}[/INST]"
    convert_tekken_tokenizer(str(tmp_path / "tekken.json"), template).save_pretrained(tmp_path)
    model = unprior.load(tmp_path, device="cpu")
    assert model.render_chat(CHAT) == "<s>Name a cat.[/INST]"
    assert unprior.generate(model, "Name a cat.", XTC, min_tokens=4, max_tokens=4)[0][0].token_ids


@pytest.mark.parametrize("wrapped", [False, True])
def test_prompts_have_the_tokens_that_mistral_common_gives_them(built, tmp_path, wrapped):
    pytest.importorskip("mistral_common")
    native = AutoTokenizer.from_pretrained(tmp_path, mistral_format=True)
    model = unprior.Model(built, native) if wrapped else unprior.load(tmp_path, device="cpu")
    assert model.encode_prompts(["The cat, 灯台"]) == [native.encode("The cat, 灯台")]
    assert model.prompt_tokenizer.conversation(CHAT) == native.apply_chat_template(
        CHAT, return_dict=False
    )
    [[sample]] = unprior.generate(model, "Name a cat.", XTC, min_tokens=4, max_tokens=4)
    assert len(sample.token_ids) == 4


def test_the_transformers_plug_in_takes_mistral_commons_tokenizer(built, tmp_path):
    pytest.importorskip("mistral_common")
    native = AutoTokenizer.from_pretrained(tmp_path, mistral_format=True)
    sampling = XTC.model_copy(
        update={"temperature": 0, "dry_multiplier": 0.8, "protected_words": ("cat",)}
    )
    kwargs, prompt = unprior.generate_kwargs(native, sampling), native.encode("Name a cat.")
    inputs = native("Name a cat.", return_tensors="pt")
    made = built.generate(**inputs, **kwargs, max_new_tokens=12)
    [[sample]] = unprior.generate(unprior.Model(built, native), [prompt], sampling, max_tokens=12)
    assert made[0, len(prompt) :].tolist() == sample.token_ids

"""GGUF files, written here from a tiny network, against that network."""

import json

import numpy as np
import pytest
import tiny
import torch
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

import unprior
from unprior.distill.training.finetuning import TrainableModel
from unprior.engine.loading import gguf as gguf_file
from unprior.engine.loading.load import load_config

gguf = pytest.importorskip("gguf")

PAIRS = [(tiny.CORPUS * 2 + "The", " cat sat on"), ("A small", " boat")]
SHAPE = {"intermediate_size": 64}  # Q8_0 takes rows in blocks of 32
ROPE = {"rope_theta": 10000.0, "factor": 8.0}
SHORT = {"original_max_position_embeddings": 128}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0} | SHORT


def write(path, built=None, kind=gguf.GGMLQuantizationType.F32, eos=1):
    """As llama.cpp's converter does."""
    built = built or tiny.network(**SHAPE)
    config, writer = built.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    write_rope(writer, config)
    write_tokenizer(writer, eos)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in built.state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.view(-1, 2, 4, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(weight.numpy(), stored)
        writer.add_tensor(names.get_name(name, [".weight"]), values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_rope(writer, config):
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(4, dtype=np.float32) / 4)
        writer.add_tensor(
            "rope_freqs.weight", plain / ROPE_INIT_FUNCTIONS["llama3"](config)[0].numpy()
        )
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(SHORT["original_max_position_embeddings"])


def write_tokenizer(writer, eos):
    model = json.loads(tiny.tokenizer().backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL] * (tiny.VOCAB - 3)
    )
    writer.add_token_merges([" ".join(merge) for merge in model["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(eos)
    writer.add_add_bos_token(True)
    writer.add_chat_template(tiny.CHAT_TEMPLATE)


def plain_scores(built):
    return [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]


@pytest.mark.parametrize(
    "scaling", [None, LLAMA3, {"rope_type": "linear"}, {"rope_type": "yarn"} | SHORT]
)
def test_a_file_gives_its_network_s_results(tmp_path, scaling):
    built = tiny.network(**SHAPE | ({"rope_parameters": ROPE | scaling} if scaling else {}))
    model = unprior.load(file := write(tmp_path / "tiny.gguf", built), device="cpu")
    assert (model.path, model.name, model.eos_ids) == ("tree", str(file), {1})
    assert unprior.score(model, PAIRS) == pytest.approx(plain_scores(built), abs=1e-4)
    whole, options = unprior.Model(built, tiny.tokenizer()), {"max_tokens": 8, "seed": 0}
    assert unprior.generate(model, "The cat", **options) == unprior.generate(
        whole, "The cat", **options
    )
    assert (model.revision, model.parameter_count) == (whole.revision, whole.parameter_count)


def test_a_quantised_file_is_unpacked_and_can_be_trained(tmp_path):
    built, kind = tiny.network(**SHAPE), gguf.GGMLQuantizationType.Q8_0
    file = write(tmp_path / "tiny.gguf", built, kind)
    for weight in built.parameters():
        if weight.ndim == 2:
            weight.data = torch.tensor(
                gguf.dequantize(gguf.quantize(weight.data.numpy(), kind), kind)
            )
    scores = unprior.score(unprior.load(file, device="cpu"), PAIRS)
    assert scores == pytest.approx(plain_scores(built), abs=1e-4)
    assert all(
        weight.requires_grad for weight in TrainableModel(str(file), "cpu").network.parameters()
    )


def test_a_turn_ends_where_the_template_ends_it_and_digits_stand_alone(tmp_path):
    model = unprior.load(write(tmp_path / "tiny.gguf", eos=0), device="cpu")
    assert model.eos_ids == {0, 1}
    pieces = model.tokenizer.backend_tokenizer.pre_tokenizer.pre_tokenize_str("a  12")
    assert [piece for piece, _ in pieces] == ["a", "ĠĠ", "1", "2"]


def test_a_folder_or_repository_with_one_file_needs_no_file_name(tmp_path, monkeypatch):
    write(tmp_path / "tiny-Q8.gguf")
    (tmp_path / "mmproj-tiny.gguf").touch()
    asked = set()
    monkeypatch.setattr(
        gguf_file, "list_repo_files", lambda _: [x.name for x in tmp_path.iterdir()]
    )
    monkeypatch.setattr(gguf_file, "cached_file", lambda *at: asked.add(at) or tmp_path / at[1])
    for name in (str(tmp_path), "owner/tiny", "owner/tiny/tiny-Q8.gguf"):
        assert unprior.load(name, device="cpu").name == name
    assert asked == {(str(tmp_path), "tiny-Q8.gguf"), ("owner/tiny", "tiny-Q8.gguf")}

    (tmp_path / "tiny-Q4.gguf").touch()
    for name in (str(tmp_path), "owner/tiny"):
        with pytest.raises(
            unprior.UsageError, match=r"2 GGUF files \(tiny-Q4.gguf, tiny-Q8.gguf\)"
        ):
            load_config(name)
    tiny.pair()[0].save_pretrained(tmp_path)
    assert load_config(str(tmp_path)).intermediate_size == 48


@pytest.mark.parametrize(
    ("name", "keep", "cause"),
    [
        ("tiny.gguf", None, "no such file"),
        ("tiny.gguf", 0, "empty"),
        ("tiny.gguf", 3, "not a GGUF file"),
        ("tiny.gguf", 200, "cut short"),
        ("tiny.gguf", 50_000, "cut short"),
        ("tiny-00001-of-00002.gguf", 200, "llama-gguf-split"),
    ],
)
def test_a_bad_file_says_why(tmp_path, name, keep, cause):
    if keep is not None:
        (tmp_path / name).write_bytes(write(tmp_path / "whole").read_bytes()[:keep])
    with pytest.raises(unprior.UsageError, match=cause):
        unprior.load(tmp_path / name, device="cpu")

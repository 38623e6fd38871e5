"""A loaded model packs its weights only for work that repays it, and gives the same either way."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch

import unprior
from unprior.engine.cpu.product import PACK_AFTER
from unprior.engine.loading.load import load_network

PAIR = "The keeper of the lighthouse climbed the", " stairs"
ENDLESS = unprior.Sampling(temperature=0, logit_bias={1: -100})


@pytest.fixture(scope="module")
def built(folder):
    return load_network(folder, "cpu", "float32")[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    tiny.network().bfloat16().save_pretrained(path)
    tiny.tokenizer().save_pretrained(path)
    return path


@pytest.fixture
def model(folder):
    return unprior.load(folder, device="cpu")


def reply(model, **options):
    return unprior.generate(model, "The cat", ENDLESS, chat=False, **options)[0][0].token_ids


def packed(model):
    return {product.packed for product in model.backend().products}


def test_short_work_packs_nothing(model):
    reply(model, max_tokens=2)
    assert packed(model) == {False}


def test_a_long_reply_packs_and_no_digit_changes(model, built):
    before = unprior.score(model, [PAIR])
    plain = unprior.Model(built, tiny.tokenizer(), fast=False)
    assert reply(model, max_tokens=3 * PACK_AFTER) == reply(plain, max_tokens=3 * PACK_AFTER)
    assert packed(model) == {True}
    assert unprior.score(model, [PAIR]) == before


def test_threads_may_share_a_model_while_it_packs(model):
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: reply(model, max_tokens=40), range(3)))
    assert replies == [reply(model, max_tokens=40)] * 3


def test_saving_another_model_to_the_folder_leaves_a_loaded_one_alone(folder, built, tmp_path):
    model = unprior.load(shutil.copytree(folder, tmp_path / "model"), device="cpu")
    other = tiny.network().bfloat16()
    for parameter in other.parameters():
        parameter.data.mul_(2)
    other.save_pretrained(tmp_path / "model")
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIR)
    assert unprior.score(model, [PAIR]) == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("pack", [False, True])
def test_a_file_copied_over_the_checkpoint_never_changes_a_result(dtype, pack, tmp_path):
    network = tiny.network().to(dtype)
    for name in ("model", "other"):
        network.save_pretrained(tmp_path / name)
        for parameter in network.parameters():
            parameter.data.mul_(2)
    tiny.tokenizer().save_pretrained(tmp_path / "model")
    model = unprior.load(tmp_path / "model", device="cpu", pack=pack)
    before = unprior.score(model, [PAIR])
    shutil.copy(tmp_path / "other/model.safetensors", tmp_path / "model")
    if pack and dtype == torch.bfloat16:
        assert unprior.score(model, [PAIR]) == before
    else:
        with pytest.raises(unprior.UsageError, match="written over"):
            unprior.score(model, [PAIR])

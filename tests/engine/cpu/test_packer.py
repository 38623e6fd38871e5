"""A loaded model packs its weights only for work that repays it, and gives the same either way."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch

import unprior
from unprior.engine.cpu import kernels
from unprior.engine.cpu.packed_linear import MergedLinear, PackedLinear
from unprior.engine.cpu.packer import PASS_TOKENS, REPAID_AFTER
from unprior.engine.loading.load import load_network
from unprior.runs.workers import perform_one

pytestmark = pytest.mark.skipif(not kernels.available(), reason="torch has no oneDNN here")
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


@pytest.fixture
def packings(monkeypatch):
    """The products that have been packed."""
    packed, pack = [], MergedLinear.pack

    def recorded(product, *arguments, **options):
        pack(product, *arguments, **options)
        packed.append(product)

    monkeypatch.setattr(MergedLinear, "pack", recorded)
    return packed


def reply(model, **options):
    return unprior.generate(model, "The cat", ENDLESS, chat=False, **options)[0][0].token_ids


def products_of(model):
    layers = model.backend().network.modules()
    return {layer.product for layer in layers if isinstance(layer, PackedLinear)}


def test_short_work_packs_nothing(packings, model):
    reply(model, max_tokens=REPAID_AFTER // 4)
    unprior.score(model, [PAIR])
    unprior.patch(model, "The cat sat on the", "The cat sat on a", " mat", " table")
    assert not packings


def test_a_reply_that_cannot_last_packs_nothing_but_the_next_job_does(packings, model):
    reply(model, max_tokens=REPAID_AFTER)
    assert not packings
    unprior.score(model, [PAIR])
    assert set(packings) == products_of(model)


def test_a_long_reply_packs_a_little_at_each_step_and_keeps_its_tokens(packings, model, built):
    counts = []
    for update in unprior.stream(model, "The cat", ENDLESS, chat=False, max_tokens=150):
        counts.append(len(packings))
        completion = update.completion
    assert counts[0] == 0
    assert len(packings) == len(set(packings)) == len(products_of(model))
    assert any(0 < count < len(packings) for count in counts)
    plain = unprior.Model(built, tiny.tokenizer(), fast=False)
    assert completion.token_ids == reply(plain, max_tokens=150)


@pytest.mark.parametrize("options", [{"n": 8}, {"min_tokens": REPAID_AFTER}])
def test_work_that_will_be_long_packs_before_its_first_token(model, options):
    next(unprior.stream(model, "The cat", ENDLESS, chat=False, **options))
    assert model.packer.done


def test_a_long_scoring_job_packs_first(model, folder):
    pairs = [(f"{number} {tiny.CORPUS}", " cat") for number in range(REPAID_AFTER * 3)]
    assert sum(len(model.tokenizer.encode(text)) for text, _ in pairs) > REPAID_AFTER * PASS_TOKENS
    packed = unprior.load(folder, device="cpu", pack=True)
    assert unprior.score(model, pairs) == unprior.score(packed, pairs)
    assert model.packer.done


def test_many_short_jobs_pack_in_the_end_and_all_are_plain(model, built):
    scores = [unprior.score(model, [PAIR])[0] for _ in range(REPAID_AFTER)]
    assert model.packer.done
    expected = tiny.plain_score(built, tiny.tokenizer(), *PAIR)
    assert scores == pytest.approx([expected] * len(scores), abs=1e-4)


def test_a_run_s_work_is_always_done_packed(model):
    assert not model.packer.done
    assert perform_one(model, lambda: model.packer.done)


def test_threads_may_share_a_model_while_it_packs(packings, model):
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: reply(model, max_tokens=130), range(3)))
    assert replies == [reply(model, max_tokens=130)] * 3
    assert len(packings) == len(products_of(model))


def test_interrupted_packing_leaves_a_model_that_works_and_finishes_later(model, monkeypatch):
    expected, calls, kernel_for = reply(model, max_tokens=8), iter(range(99)), kernels.kernel_for

    def failing(*arguments, **options):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return kernel_for(*arguments, **options)

    monkeypatch.setattr(kernels, "kernel_for", failing)
    with pytest.raises(KeyboardInterrupt):
        model.packer.finish()
    assert (model.packer.done, reply(model, max_tokens=8)) == (False, expected)
    model.packer.finish()
    assert (model.packer.done, reply(model, max_tokens=8)) == (True, expected)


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


def test_a_thread_that_outlives_the_main_one_can_pack(folder):
    script = f"""
import threading, unprior
model = unprior.load({str(folder)!r}, device="cpu")
def work():
    threading.main_thread().join()
    model.packer.finish()
    print(model.packer.done)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"

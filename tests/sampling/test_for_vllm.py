"""The processor inside vLLM's own loader, request slots and sampler. Skipped without vLLM.

No GPU is needed: vLLM's kernels run in Triton's interpreter. See docs/serving.md.
"""

import os
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

if not find_spec("vllm"):
    pytest.skip("vLLM is not installed", allow_module_level=True)
os.environ.update(VLLM_TARGET_DEVICE="cpu", TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")

import vllm.v1.worker.cpu.shm  # noqa: F401 (puts vLLM's GPU buffers on the CPU)
from vllm import SamplingParams
from vllm.config import ModelConfig
from vllm.exceptions import VLLMValidationError
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.worker.gpu.sample import logits_processor as loader
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

import unprior

NAME = "unprior.sampling.for_vllm:XTCLogitsProcessor"
CPU = torch.device("cpu")
STRONG = {"xtc_probability": 1.0}
VARIED = {
    "xtc_probability": 0.5,
    "xtc_threshold": 0.01,
    "dry_multiplier": 2,
    "dry_allowed_length": 1,
}


def encode(text):
    return tiny.tokenizer().encode(text)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny.network().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    model_config = ModelConfig(model=str(folder), dtype="float32")
    return SimpleNamespace(
        model_config=model_config, speculative_config=None, reasoning_config=None
    )


@pytest.fixture(autouse=True)
def no_compiled_kernels(monkeypatch):
    name = "vllm.v1.worker.gpu.sample.sampler.apply_top_k_top_p"
    monkeypatch.setattr(name, apply_top_k_top_p_pytorch)


class Runner:
    """Stands in for vLLM's model runner, around its real request slots and sampler."""

    def __init__(self, config):
        self.states = RequestState(3, 128, 128, 0, tiny.VOCAB, CPU)
        processors = loader.build_custom_logits_processors(config, self.states, False, [NAME])
        self.sampler = Sampler(
            config, 3, tiny.VOCAB, CPU, self.states, custom_logits_processors=processors
        )
        self.tokens = {}

    def add(self, name, tokens, **params):
        self.tokens[name] = list(tokens)
        self.states.add_request(name, len(tokens), list(tokens), 0, 64)
        self.sampler.add_request(self.states.req_id_to_index[name], SamplingParams(**params))
        self.states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def draw(self, rows, logits=None):
        """Each row is a request's name, the tokens up to that row, and how many are drafted."""
        if logits is None:
            built = tiny.pair()[0]
            logits = torch.cat([tiny.plain_logits(built, tokens, []) for _, tokens, _ in rows])
        slots = torch.tensor([self.states.req_id_to_index[name] for name, *_ in rows]).int()
        drafted = torch.tensor([count for *_, count in rows]).int()
        positions = torch.tensor([len(tokens) - 1 for _, tokens, _ in rows])
        fed = torch.tensor([tokens[-1] for _, tokens, _ in rows]).int()
        firsts, lengths = slots[drafted == 0], (positions[drafted == 0] + 1).numpy()
        layout = slots, firsts, firsts.numpy(), positions, fed, drafted, lengths
        return self.sampler.sample(logits, *layout)[0].tolist()

    def step(self, *names):
        tokens = self.draw([(name, self.tokens[name], 0) for name in names])
        for name, token in zip(names, tokens, strict=True):
            self.commit(name, [token])

    def commit(self, name, tokens):
        slot, length = self.states.req_id_to_index[name], len(self.tokens[name])
        self.states.all_token_ids.stage_write(slot, length, tokens)
        self.states.total_len.stage_write_elem(slot, length + len(tokens))
        self.states.apply_staged_writes()
        self.tokens[name] += tokens


def alone(config, prompt, steps, **params):
    runner = Runner(config)
    runner.add("only", encode(prompt), **params)
    for _ in range(steps):
        runner.step("only")
    return runner.tokens["only"]


def logits_of(probabilities):
    logits = torch.full((1, tiny.VOCAB), -torch.inf)
    logits[0, 40 : 40 + len(probabilities)] = torch.tensor(probabilities).log()
    return logits


@pytest.mark.parametrize(
    ("probabilities", "params", "expected"),
    [
        ([0.5, 0.3, 0.15, 0.05], {"top_k": 2}, [0, 1, 0, 0]),
        ([0.6, 0.3, 0.07, 0.03], {"temperature": 2}, [0, 0, 0.604, 0.396]),
        ([0.5, 0.3, 0.2], {"temperature": 0}, [0, 0, 1]),
    ],
)
def test_temperature_and_truncation_come_before_xtc(config, probabilities, params, expected):
    runner, drawn = Runner(config), []
    runner.add("a", encode("a"), seed=0, extra_args=STRONG, **params)
    for length in range(100):
        rows = [("a", encode("a") + [50] * length, 0)]
        drawn += runner.draw(rows, logits_of(probabilities))
    shares = np.bincount(drawn, minlength=44)[40 : 40 + len(expected)] / 100
    assert [share > 0 for share in shares] == [share > 0 for share in expected]
    assert shares == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize("prompt", ["The cat", "Run:\n```\nthe the the"])
def test_it_gives_the_engine_s_greedy_tokens(config, prompt):
    ours = VARIED | STRONG
    sampling = unprior.Sampling(temperature=0, **ours)
    [[own]] = unprior.generate(tiny.pair()[1], prompt, sampling, max_tokens=12, chat=False)
    assert (
        alone(config, prompt, 12, temperature=0, extra_args=ours) == encode(prompt) + own.token_ids
    )


def test_rows_are_added_moved_and_removed_without_touching_each_other(config):
    params = {
        "one": {"seed": 1, "extra_args": VARIED},
        "two": {"seed": 2, "temperature": 1.4, "extra_args": VARIED | {"typical_p": 0.8}},
        "gone": {"seed": 3, "extra_args": STRONG},
        "plain": {"temperature": 0, "extra_args": {"another_processor": 1}},
    }
    runner = Runner(config)
    for name in ("one", "gone", "two"):
        runner.add(name, encode("The cat"), **params[name])
    runner.step("one", "gone", "two")
    runner.step("two", "one", "gone")
    slot = runner.states.remove_request("gone")
    runner.add("plain", encode("The cat"), **params["plain"])
    assert runner.states.req_id_to_index["plain"] == slot
    runner.step("plain", "two")
    runner.states.remove_request("one")  # preempted, and resumed
    runner.add("one", runner.tokens["one"], **params["one"])
    for _ in range(4):
        runner.step("two", "plain", "one")

    assert runner.tokens["one"] == alone(config, "The cat", 6, **params["one"])
    assert runner.tokens["two"] == alone(config, "The cat", 7, **params["two"])
    assert runner.tokens["one"] != alone(config, "The cat", 6, seed=2, extra_args=VARIED)
    assert runner.tokens["plain"][-5:] == tiny.plain_greedy(tiny.pair()[0], encode("The cat"), 5)


def test_chunked_prompts_and_drafted_tokens_change_no_draw(config):
    prompt, params = encode("The cat sat on the mat"), {"seed": 5, "extra_args": VARIED}
    expected, at = alone(config, "The cat sat on the mat", 5, **params), len(prompt)
    runner = Runner(config)
    runner.add("a", prompt, **params)
    runner.draw([("a", prompt[:3], 0)])
    drafts = [*expected[: at + 2], 77]
    drawn = runner.draw([("a", drafts[: at + count], count) for count in range(4)])
    runner.commit("a", drawn[:3])
    runner.step("a")
    runner.step("a")
    assert runner.tokens["a"] == expected


def test_a_row_of_nan_leaves_the_others_alone(config):
    runner = Runner(config)
    for name in "ab":
        runner.add(name, encode("a"), temperature=0, extra_args=STRONG)
    logits = torch.cat([torch.full((1, tiny.VOCAB), torch.nan), logits_of([0.6, 0.4])])
    assert runner.draw([(name, encode("a"), 0) for name in "ab"], logits)[1] == 41


@pytest.mark.parametrize(
    "bad", [{"xtc_probability": 2}, {"xtc_threshold": 0, **STRONG}, {"xtc_probabilty": 1}]
)
def test_a_bad_setting_is_refused_at_admission(bad):
    validate = loader.build_custom_logits_processors_params_validator([NAME])
    validate(SamplingParams(extra_args=STRONG))
    with pytest.raises(VLLMValidationError, match=r"(?i)xtc"):
        validate(SamplingParams(extra_args=bad))

"""Prompts' log-probabilities, against plain forward passes and lm-eval's own back end."""

import datasets
import lm_eval
import openai
import pytest
import tiny
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI
from lm_eval.tasks import TaskManager

import unprior

PROMPT = "The cat sat on the né 灯台"
WORDS = ["the mat", "a small boat", "the table", "stairs", "the keys to the cabinet", "the tide"]


def plain_logprobs(network, tokens):
    logprobs = tiny.plain_logits(network, tokens[:1], tokens[1:-1]).log_softmax(1)
    return pytest.approx(logprobs[range(len(tokens) - 1), tokens[1:]].tolist(), abs=1e-4)


@pytest.mark.parametrize("new", [0, 3])
def test_echo_gives_the_prompt_and_its_logprobs(served, network, new):
    head = tiny.tokenizer().encode(PROMPT)
    fields = {"echo": True, "logprobs": 2, "max_tokens": new, "temperature": 0, "n": 2}
    reply, tail = served.complete(PROMPT, **fields), tiny.plain_greedy(network, head, new)
    assert reply.usage.completion_tokens == 2 * new
    for choice in reply.choices:
        logprobs = choice.logprobs
        assert choice.text == PROMPT + tiny.tokenizer().decode(tail)
        assert (logprobs.token_logprobs[0], logprobs.top_logprobs[0]) == (None, None)
        assert logprobs.token_logprobs[1:] == plain_logprobs(network, head + tail)
        assert (logprobs.tokens[:3], logprobs.text_offset[:3]) == (
            ["<s>", "The", " cat"],
            [0, 0, 3],
        )
        assert logprobs.text_offset[len(head) :][:1] == [len(PROMPT)][:new]

    chunks = [chunk.choices[0] for chunk in served.complete(PROMPT, stream=True, **fields)]
    own = [chunk for chunk in chunks if chunk.index == 1]
    assert "".join(chunk.text for chunk in own) == choice.text
    assert [token for chunk in own for token in chunk.logprobs.tokens] == logprobs.tokens


def test_echo_without_logprobs(served):
    [choice] = served.complete(tiny.tokenizer().encode(PROMPT), echo=True, max_tokens=0).choices
    assert (choice.text, choice.logprobs) == ("<s>" + PROMPT, None)


def test_too_many_logprobs_are_refused(served):
    with pytest.raises(openai.BadRequestError, match="250,000"):
        served.complete([[5] * 8000] * 2, echo=True, logprobs=20, max_tokens=1)


@pytest.fixture
def back_ends(serve, tmp_path, monkeypatch):
    """lm-eval's client for our server, and its transformers back end."""
    monkeypatch.setenv("no_proxy", "*")
    tiny.tokenizer().save_pretrained(tmp_path)

    def both(network, **options):
        served = serve(unprior.Model(network, tiny.tokenizer()))
        url = f"{served.url}/v1/completions"
        ours = LocalCompletionsAPI(url, model=str(tmp_path), add_bos_token=True, **options)
        return ours, HFLM(network, tokenizer=tiny.tokenizer(), device="cpu")

    return both


def instances(kind, arguments):
    return [Instance(kind, {}, each, 0) for each in arguments]


@pytest.mark.parametrize("options", [{"batch_size": 32}, {"num_concurrent": 4}], ids=str)
def test_a_multiple_choice_task_equals_the_hf_back_end(back_ends, network, options):
    rows = [
        {"question": f"Where is {word}?", "choices": WORDS[at:] + WORDS[:at], "answer": at % 3}
        for at, word in enumerate(WORDS)
    ]
    split = datasets.Dataset.from_list(rows)
    task = {
        "task": "places",
        "custom_dataset": lambda **_: datasets.DatasetDict(test=split, train=split),
        "output_type": "multiple_choice",
        "test_split": "test",
        "fewshot_split": "train",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    }
    manager = TaskManager(include_defaults=False)
    ours, theirs = (
        lm_eval.simple_evaluate(each, tasks=[dict(task)], num_fewshot=2, task_manager=manager)
        for each in back_ends(network, **options)
    )
    assert ours["results"] == theirs["results"]
    mine, expected = (
        [answer for sample in each["samples"]["places"] for answer in sample["filtered_resps"]]
        for each in (ours, theirs)
    )
    assert len(mine) == 36
    assert [score for score, _ in mine] == pytest.approx([each for each, _ in expected], abs=1e-3)


def test_lm_eval_when_the_next_token_is_the_end(back_ends):
    """It drops the last entry, so the end token must have one."""
    network, [dot] = tiny.network(), tiny.tokenizer().encode(".", add_special_tokens=False)
    network.lm_head = torch.nn.Linear(32, tiny.VOCAB)
    with torch.no_grad():
        network.lm_head.bias[1] = 20
    assert tiny.plain_greedy(network, [0, dot], 1) == []
    asked = instances("loglikelihood", [("The cat", " sat."), ("The cat", "</s>")])
    ours, theirs = (each.loglikelihood(asked) for each in back_ends(network))
    assert [greedy for _, greedy in ours] == [greedy for _, greedy in theirs] == [False, True]
    assert [each for each, _ in ours] == pytest.approx([each for each, _ in theirs], abs=1e-3)


def test_lm_eval_perplexity_and_generation(back_ends, network):
    ours, theirs = back_ends(network)
    texts = instances("loglikelihood_rolling", [(tiny.CORPUS,)])
    expected = theirs.loglikelihood_rolling(texts)
    assert ours.loglikelihood_rolling(texts) == pytest.approx(expected, abs=1e-2)
    asked = instances("generate_until", [("The cat", {"until": ["e"], "max_gen_toks": 8})])
    assert ours.generate_until(asked) == theirs.generate_until(asked)

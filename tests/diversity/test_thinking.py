"""A local reasoning model, from the command line and in the studies."""

import datetime
import io
import json
import sys

import chat_models
import pytest
import tiny
import torch

import unprior
from unprior.cli.main import main
from unprior.client.requests import SampleRequest
from unprior.client.sampling import draw
from unprior.diversity.generating import generate_rows
from unprior.sampling.settings import GREEDY


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Qwen3.5's template, and a model that says `Hm</think>A` after any line break."""
    tokenizer = chat_models.model("qwen3_5_think").tokenizer
    size, path = len(tokenizer), tmp_path_factory.mktemp("model")
    network = tiny.network(vocab_size=size, hidden_size=384, num_hidden_layers=1)
    chain = tokenizer.encode("\nHm</think>A</s>", add_special_tokens=False)
    with torch.no_grad():
        for weight in network.parameters():
            weight.fill_(weight.dim() == 1)
        network.model.embed_tokens.weight.copy_(torch.eye(size, 384))
        network.lm_head.weight[chain[1:], chain[:-1]] = 5
    network.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


def test_the_command_prints_the_answer_and_counts_replies_without_one(folder, capsys, tmp_path):
    def run(*arguments):
        assert main(["generate", "Go", "-m", folder, "--thinking", *map(str, arguments)]) == 0
        return capsys.readouterr()

    output = run()
    assert output.out == "A\n"
    assert "Hm\n" in output.err
    assert "Ended at --max-tokens 2 while thinking, with no answer" in run("--max-tokens", 2).err
    assert "Ended at a stop while thinking, with no answer" in run("--stop", "</think>").err
    output = run("--max-tokens", 2, "-n", 3, "--date", "2030-01-02", "--out", tmp_path)
    assert "3 of 3 samples ended at --max-tokens 2 while thinking" in output.err
    assert json.loads((tmp_path / "summary.json").read_text())["unanswered"] == 3


@pytest.mark.parametrize(("flags", "fixed"), [([], False), (["--seed", "1"], True)])
def test_a_conversation_knows_today_s_date_unless_it_is_seeded(folder, monkeypatch, flags, fixed):
    terminal, seen = io.StringIO(), []
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    monkeypatch.setattr(
        "unprior.cli.generate.streaming.converse", lambda *given: seen.append(given)
    )
    assert main(["generate", "-m", folder, *flags]) == 0
    [(_, _, options, _)] = seen
    assert options.date == (datetime.date(2025, 1, 1) if fixed else datetime.date.today())


def test_a_study_gets_the_answer_and_thinks_only_if_asked(folder):
    asked = [SampleRequest("Go", GREEDY, most, thinking=True) for most in (8, 2)]
    [whole], [cut], [off] = draw(unprior.load(folder), [*asked, SampleRequest("Go", GREEDY, 2)])
    assert (whole.reasoning, whole.text, whole.unanswered) == ("Hm", "A", False)
    assert (cut.text, cut.unanswered) == ("", True)
    assert off.reasoning == ""


def test_a_folder_with_an_earlier_release_s_thinking_is_refused(folder, tmp_path):
    def run():
        return list(generate_rows(folder, ["Go"], tmp_path, max_tokens=2))

    assert run() == run()
    old = {"text": "<think>Hm</think>A", "token_ids": [5], "finish_reason": "stop"}
    row = {"id": "1", "prompt": "Go", "completions": [old]}
    (tmp_path / "completions.jsonl").write_text(json.dumps(row) + "\n")
    with pytest.raises(unprior.UsageError, match="thinking from an earlier release"):
        run()

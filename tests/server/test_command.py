import json
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import chat_models
import openai
import pytest
import tiny

import unprior
from unprior.cli.main import main
from unprior.client.requests import SampleRequest
from unprior.diversity import connect


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)


def complaint(capsys, *arguments):
    """The model does not exist, so any other complaint came before it would load."""
    assert main(["serve", "--model=./absent", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    return line


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in complaint(capsys, f"--port={taken.getsockname()[1]}")


def test_another_address_needs_a_key(capsys, monkeypatch):
    monkeypatch.setattr(socket, "create_server", None)
    assert "UNPRIOR_API_KEY" in complaint(capsys, "--host=0.0.0.0")


def test_any_origin_is_not_an_origin(capsys):
    assert "not an origin" in complaint(capsys, "--allow-origin=*")


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_it_serves_logs_no_secret_and_stops_at_ctrl_c(network, model, tmp_path):
    for part in (network, tiny.tokenizer()):
        part.save_pretrained(tmp_path)
    command = [sys.executable, "-m", "unprior", "serve", "-m", tmp_path, "--port=0", "--memory=8"]
    with subprocess.Popen(
        [*command, "--preset=hot", "--device=cpu"],
        env=os.environ | {"UNPRIOR_API_KEY": "sesame"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            greeting = process.stdout.readline()
            [url] = re.findall(r"http://127.0.0.1:\d+/v1", greeting)
            http = openai.DefaultHttpxClient(trust_env=False)
            create = openai.OpenAI(
                base_url=url, api_key="sesame", http_client=http
            ).completions.create
            reply = create(model="any", prompt="The cat", seed=0)
            hot = unprior.Sampling.preset("hot")
            [[expected]] = unprior.generate(
                model, "The cat", hot, seed=0, max_tokens=16, chat=False
            )
            assert (reply.model, reply.choices[0].text) == (tmp_path.name, expected.text)

            endless = {"max_tokens": 4096, "min_tokens": 4096}
            stream = create(model="any", prompt="The cat", stream=True, extra_body=endless)
            next(stream)
            process.send_signal(signal.SIGINT)
            with pytest.raises(openai.APIError, match="stopping"):
                list(stream)
            assert process.wait(30) == 130
            assert process.stdout.read() == ""
            assert "sesame" not in greeting
        finally:
            process.kill()


def test_a_sweep_runs_against_it(served, tmp_path):
    (tmp_path / "prompts.txt").write_text("".join(f"Write story {n}.\n" for n in range(8)))
    (tmp_path / "tasks.csv").write_text(
        "prompt,max_words\n" + "".join(f"Say {n}.,20\n" for n in range(6))
    )
    files = [f"--prompts={tmp_path}/prompts.txt", f"--tasks={tmp_path}/tasks.csv"]
    sizes = ["-n=2", "--max-tokens=12", "--task-samples=1", "--task-tokens=4", "--no-embedding"]
    sweep = ["diversity", "sweep", f"--endpoint={served.url}", f"--out={tmp_path}/out"]
    rest = ["--match=none", "--confirm-samples=1", "--conditions", "medium", "medium,pause"]
    assert main([*sweep, *files, *sizes, *rest]) == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["model"]["architecture"] == "unprior serve"
    assert not summary["left_out"]
    assert summary["default"] in summary["conditions"]
    assert summary["generated_tokens"] > 0


@pytest.mark.parametrize("max_n", [16, 2])
def test_a_study_s_distinct_samples_avoid_each_other(serve, model, monkeypatch, max_n):
    fruits = ["Mango", "Plum", "Fig", "Date", "Kiwi"]
    chat_models.script(monkeypatch, model, *fruits, gap=0.5)
    request = SampleRequest("Name a fruit.", unprior.Sampling(temperature=0), 8, 5, distinct=True)
    plain, distinct = connect(serve(max_n=max_n).url + "/v1").stream(
        [replace(request, distinct=False), request]
    )
    assert [each.text for each in plain] == ["Mango"] * 5
    assert sorted(each.text for each in distinct) == sorted(fruits)
    assert all(each.tokens == len(model.tokenizer.tokenize(each.text)) for each in distinct)


def test_the_manual_s_client_prints_the_reply(serve, model, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text("utf-8")
    [snippet] = re.findall(r"```py\n(from openai .*?)```", page, re.DOTALL)
    greedy = unprior.Sampling(temperature=0, xtc_threshold=0.9)
    monkeypatch.setenv("no_proxy", "*")
    exec(snippet.replace("http://127.0.0.1:8000", serve(sampling=greedy).url), names := {})
    names["client"].close()
    guide = unprior.glossary_guide(model, {"kite": "a late invoice"})
    question = "What is a kite? Answer in one sentence."
    [[reply]] = unprior.generate(model, question, greedy, guide=guide, max_tokens=24)
    assert capsys.readouterr().out == reply.text

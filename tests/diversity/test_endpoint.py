"""Sweeps over HTTP: a toy server always, and llama-server where there is one."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from toy_server import KEY, serving, toy_reply

from unprior import Sampling
from unprior.cli.main import main
from unprior.client.connection import Connection
from unprior.client.requests import SampleRequest
from unprior.client.sampling import draw
from unprior.diversity.conditions import parse_conditions
from unprior.diversity.endpoint import check_support, connect

GGUF = os.environ.get("UNPRIOR_TEST_GGUF")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)
    with serving() as server:
        yield server


def sweep_arguments(url, folder, *conditions):
    (folder / "prompts.txt").write_text("".join(f"Write story {n}.\n" for n in range(8)))
    tasks = "".join(f"Say {n}.,20\n" for n in range(6))
    (folder / "tasks.csv").write_text("prompt,max_words\n" + tasks)
    files = [
        f"--prompts={folder}/prompts.txt",
        f"--tasks={folder}/tasks.csv",
        f"--out={folder}/out",
    ]
    sizes = ["-n=2", "--max-tokens=24", "--task-samples=1", "--task-tokens=4", "--no-embedding"]
    return ["diversity", "sweep", "--endpoint", url, *files, *sizes, "--conditions", *conditions]


def test_sweep_recommends_and_keeps_the_key_to_itself(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("UNPRIOR_API_KEY", KEY)
    arguments = sweep_arguments(server.url, tmp_path, "medium", "min_p=0.1", "medium,no_pause")
    assert main([*arguments, "--match=none", "--max-perplexity=3"]) == 0
    printed = capsys.readouterr()
    text = " ".join(printed.out.split())
    assert text.startswith("Use medium: it raises Distinct-2 by")
    assert '. {"temperature": 1.0, "xtc_probability": 0.5' in text
    assert "unprior generate PROMPT" not in text
    assert "The default of unprior generate, distinct,min_p=0.02, is not compared" in text
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    left_out = {"min_p=0.1": "min_p", "medium,no_pause": "xtc_pause_in_code"}
    assert summary["left_out"] == left_out | {summary["default"]: "distinct"}
    first, fresh = ((tmp_path / "out" / f"{p}samples.jsonl").read_text() for p in ("", "fresh_"))
    assert not set(first.splitlines()) & set(fresh.splitlines())
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    stored = [file.read_text() for file in (tmp_path / "out").iterdir()]
    assert KEY not in "".join([*stored, *printed])


def test_one_prompt_gives_no_bound(server, tmp_path, capsys):
    arguments = sweep_arguments(server.url, tmp_path, "presets", "temperature=1.5")
    (tmp_path / "prompts.txt").write_text("Write story 0.")
    assert main([*arguments, "--match=none", "--max-perplexity=9", "--confirm-samples=1"]) == 0
    assert "inf" not in capsys.readouterr().out
    assert "too few prompts" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("ignored", [["xtc_probability"], ["xtc_probability", "top_k", "seed"]])
def test_a_server_that_ignores_xtc_stops_the_sweep(server, tmp_path, capsys, ignored):
    server.respond = lambda body: (200, toy_reply({k: body[k] for k in body if k not in ignored}))
    assert main(sweep_arguments(server.url, tmp_path, "medium")) == 2
    assert "ignores xtc_probability" in capsys.readouterr().err
    assert not (tmp_path / "out/run.json").exists()


def test_likelihood_after_sampling_is_not_used(server):
    def respond(body):
        reply = toy_reply(body)
        reply["choices"][0]["logprobs"] = {"content": [{"token": "", "logprob": 0.0}]}
        return 200, reply

    conditions = parse_conditions(["temperature=1.2"])
    assert check_support(connect(server.url), conditions).likelihood
    server.respond = respond
    assert not check_support(connect(server.url), conditions).likelihood


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_a_model_that_is_still_thinking_shows_that_xtc_is_obeyed(server, field):
    def respond(body):
        reply = toy_reply(body)
        message = reply["choices"][0]["message"]
        message[field], message["content"] = message["content"], None
        return 200, reply

    server.respond = respond
    assert not check_support(connect(server.url), parse_conditions(["medium"])).left_out


@contextmanager
def llama(defaults):
    if not (GGUF and shutil.which("llama-server")):
        pytest.skip("needs llama-server on the PATH, and a chat model in UNPRIOR_TEST_GGUF")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 2048 -np 8 -t 1 -fa on -dev none --no-op-offload"
    command = ["llama-server", "-m", GGUF, *flags.split(), *defaults]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield connect(Connection(f"http://127.0.0.1:{port}", key_variable=None, retries=12))
        finally:
            process.terminate()


@pytest.fixture
def llama_server():
    # Defaults that would make every sample alike, were they to get through.
    with llama(
        ["--top-k", "1", "--min-p", "1", "--temp", "0", "--samplers", "top_k;temperature"]
    ) as endpoint:
        yield endpoint


def test_llama_servers_own_xtc_and_drafts_change_no_result(smol):
    requests = [SampleRequest("Describe the sea.", Sampling(temperature=0), 12)]
    drafting = ["-md", GGUF, "--spec-type", "draft-simple", "--spec-draft-p-min", "0", "-td", "1"]
    with llama(["--xtc-probability", "1", "--xtc-threshold", "0.01", *drafting]) as endpoint:
        [[served]] = draw(endpoint, requests, diagnose=True)
    [[local]] = draw(smol, requests, diagnose=True)
    assert not endpoint.refused
    if endpoint.parameter_count == smol.parameter_count:
        assert served.text == local.text
        assert served.logprob in (None, pytest.approx(local.logprob, abs=0.02))


def test_llama_server(llama_server, smol, tmp_path, capsys):
    asks = [SampleRequest("Describe the sea.", Sampling.preset("strong,temperature=0"), 8)]
    if llama_server.parameter_count == smol.parameter_count:
        [[served]], [[local]] = (draw(each, asks, diagnose=True) for each in (llama_server, smol))
        assert served.text == local.text
        assert served.logprob == pytest.approx(local.logprob, abs=0.02)

    support = check_support(llama_server, parse_conditions(["comparators", "rivals"]))
    assert {*support.left_out.values()} == {"eta_cutoff", "distinct"}
    arguments = sweep_arguments(llama_server.connection.url, tmp_path, "strong")
    assert main([*arguments, "--match=none", "--confirm-samples=1", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)["conditions"]
    assert results["baseline"]["distinct_2"]["mean"] > 0.7
    assert results["strong"]["logprob"]["mean"] != results["baseline"]["logprob"]["mean"]

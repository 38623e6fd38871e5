"""Sweeps over HTTP: a toy server always, and llama-server where there is one."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from unprior import Sampling, UsageError
from unprior.cli.main import main
from unprior.client.connection import Connection
from unprior.client.requests import SampleRequest
from unprior.client.sampling import draw, draw_rows
from unprior.diversity.conditions import parse_condition, parse_conditions
from unprior.diversity.endpoint import check_support, connect

KEY = "a-key-for-tests"
WORDS = np.array(["ash", "birch", "cedar", "dune", "elm", "fern", "gorse", "heath"])
CHANCES = np.array([0.6, 0.15, 0.11, 0.04, 0.04, 0.03, 0.02, 0.01])
GGUF = os.environ.get("UNPRIOR_TEST_GGUF")


def toy_reply(body):
    """Each word shifts which is likeliest next. It knows temperature, top-k and XTC."""
    random, words, logprobs, last = np.random.default_rng(body.get("seed")), [], [], 0
    for _ in range(body["max_tokens"]):
        chances = CHANCES ** (1 / (body["temperature"] or 0.01))
        chances[body.get("top_k") or len(chances) :] = 0
        eligible = (chances / chances.sum() >= body.get("xtc_threshold", 0.1)).sum()
        if random.random() < body.get("xtc_probability", 0):
            chances[: eligible - 1] = 0
        rank = random.choice(len(chances), p=chances / chances.sum())
        last = (last + 1 + rank) % len(WORDS)
        words.append(WORDS[last])
        logprobs.append({"token": "", "logprob": np.log(CHANCES[rank])})
    choice = {"message": {"content": " ".join(words)}, "finish_reason": "stop"}
    return {"choices": [choice | {"logprobs": {"content": logprobs}}]}


class Toy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        self.answer(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.answer(*self.server.respond(body))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class ToyServer(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """A client that timed out has hung up."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)
    with ToyServer(("127.0.0.1", 0), Toy) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.models, server.headers, server.bodies = ["toy"], [], []
        server.respond = lambda body: (200, toy_reply(body))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(server, n=1, **connection):
    return draw(
        connect(Connection(server.url, **connection)), [SampleRequest("Hi", Sampling(), 3, n)]
    )[0]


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
    arguments = sweep_arguments(server.url, tmp_path, "medium", "min_p=0.1", "medium,pause")
    assert main([*arguments, "--match=none", "--max-perplexity=3"]) == 0
    printed = capsys.readouterr()
    text = " ".join(printed.out.split())
    assert text.startswith("For a budget of 10 points of task accuracy, use medium.")
    assert 'send {"temperature": 1.0, "xtc_probability": 0.5' in text
    assert "unprior generate" not in text
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["left_out"] == {"min_p=0.1": "min_p", "medium,pause": "xtc_pause_in_code"}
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


def test_credentials_for_openai_stay_at_home(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    connect(server.url)
    assert KEY not in str(server.headers[0]) and "Authorization" not in server.headers[0]
    connect(Connection(server.url, key_variable="OPENAI_API_KEY"))
    assert server.headers[1]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("status", "message", "requests"),
    [
        (401, "put a valid key in UNPRIOR_API_KEY", 1),
        (400, r"answered 400 .*\[key\]", 1),
        (503, "answered 503", 3),
        (307, "redirects", 1),
        (200, "does not answer as the OpenAI API does", 1),
    ],
)
def test_failures(server, monkeypatch, status, message, requests):
    monkeypatch.setenv("UNPRIOR_API_KEY", KEY)
    server.respond = lambda _: (status, {"error": f"about {KEY}"})
    with pytest.raises(UsageError, match=message) as caught:
        ask(server, retries=2)
    assert KEY not in str(caught.value) and len(server.bodies) == requests


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_a_model_that_is_still_thinking_shows_that_xtc_is_obeyed(server, field):
    def respond(body):
        reply = toy_reply(body)
        message = reply["choices"][0]["message"]
        message[field], message["content"] = message["content"], None
        return 200, reply

    server.respond = respond
    assert not check_support(connect(server.url), parse_conditions(["medium"])).left_out


def test_retries_until_it_works(server):
    server.respond = lambda body: (429, {}) if len(server.bodies) < 3 else (200, toy_reply(body))
    assert len(ask(server)[0].text.split()) == 3


def test_rows_before_a_failure_are_kept(server):
    server.respond = lambda body: (200, toy_reply(body)) if body["max_tokens"] == 1 else (400, {})
    rows = draw_rows(
        connect(server.url), [SampleRequest("Hi", Sampling(), tokens) for tokens in (1, 2)]
    )
    assert next(rows)["samples"][0]["text"] in WORDS
    with pytest.raises(UsageError, match="answered 400"):
        next(rows)


def test_times_out(server):
    server.respond = lambda _: time.sleep(3)
    with pytest.raises(UsageError, match=r"no answer within 0\.3 s"):
        ask(server, timeout=0.3, retries=0)


def test_requests_overlap_and_keep_their_order(server):
    alone = ask(server, n=4, concurrency=1)
    together = threading.Barrier(4, timeout=20)
    server.respond = lambda body: (together.wait(), (200, toy_reply(body)))[1]
    assert ask(server, n=4, concurrency=4, retries=0) == alone
    assert len({body["seed"] for body in server.bodies}) == 4


def test_the_servers_own_defaults_are_turned_off(server):
    draw(
        connect(server.url),
        [SampleRequest("Hi", Sampling(), 1), SampleRequest("Hi", Sampling(temperature=0), 1)],
    )
    greedy, plain = sorted(server.bodies, key=lambda body: body["temperature"])
    assert [plain[name] for name in ("top_k", "top_p", "min_p", "repeat_penalty")] == [0, 1, 0, 1]
    assert plain["samplers"].index("temperature") < plain["samplers"].index("xtc")
    assert set(greedy) == {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}


def test_the_model_must_be_clear(server):
    server.models = ["one", "two"]
    assert connect(server.url + "/v1/chat/completions", "two").name == "two"
    for name in (None, "three"):
        with pytest.raises(UsageError, match="serves one, two"):
            connect(server.url, name)


@pytest.mark.parametrize(
    "url", ["127.0.0.1:80", "http://", "http://me:{}@127.0.0.1", "http://127.0.0.1?k={}"]
)
def test_bad_urls(url):
    with pytest.raises(UsageError, match="URL") as caught:
        Connection(url.format(KEY))
    assert KEY not in str(caught.value)


@pytest.fixture
def llama_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 2048 -np 8 -t 1 -fa on -dev none --no-op-offload"
    # Defaults that would make every sample alike, were they to get through.
    flags += " --top-k 1 --min-p 1 --temp 0 --samplers top_k;temperature"
    command = ["llama-server", "-m", GGUF, *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield connect(Connection(f"http://127.0.0.1:{port}", key_variable=None, retries=12))
        finally:
            process.terminate()


@pytest.mark.skipif(
    not (GGUF and shutil.which("llama-server")),
    reason="needs llama-server on the PATH, and a chat model in UNPRIOR_TEST_GGUF",
)
def test_llama_server(llama_server, smol, tmp_path, capsys):
    asks = [SampleRequest("Describe the sea.", parse_condition("strong,temperature=0"), 8)]
    if llama_server.parameter_count == smol.parameter_count:
        [[served]], [[local]] = (draw(each, asks, diagnose=True) for each in (llama_server, smol))
        assert served.text == local.text
        assert served.logprob == pytest.approx(local.logprob, abs=0.02)

    assert not check_support(llama_server, parse_conditions(["comparators"])).left_out.keys() - {
        "eta_cutoff=0.0003"
    }
    arguments = sweep_arguments(llama_server.connection.url, tmp_path, "strong")
    assert main([*arguments, "--match=none", "--confirm-samples=1", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)["conditions"]
    assert results["baseline"]["distinct_2"]["mean"] > 0.7
    assert results["strong"]["logprob"]["mean"] != results["baseline"]["logprob"]["mean"]

"""Requests share one batch, and leave each other alone."""

import gc
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest

from unprior.engine.decoding.request import Request
from unprior.sampling import chain
from unprior.server import responses


def post_and_never_read(served, **fields):
    body = json.dumps({"prompt": "The cat", "max_tokens": 4096, "ignore_eos": True} | fields)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(served.address)
    connection.sendall(
        "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    return connection


def test_a_seeded_request_is_the_same_in_a_crowd(served):
    def ask(number):
        fields = {"xtc_probability": number % 3 / 2, "xtc_threshold": 0.01, "dry_multiplier": 1}
        reply = served.chat("The cat " * (number + 1), seed=number, max_tokens=5 + number, **fields)
        return reply.choices[0].message.content

    alone = [*map(ask, range(12))]
    with served.endless(n=3), ThreadPoolExecutor(12) as pool:
        assert [*pool.map(ask, range(12))] == alone
        served.await_load(1, 3)  # they joined and left while it ran
    served.await_load(0, 0)


def test_earlier_turns_are_not_computed_again(served):
    messages = [{"role": "user", "content": "Keys are on the table. " * 5}]
    first = served.chat(messages, seed=0)
    messages += [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "Why?"}]
    second = served.chat(messages)
    assert first.usage.prompt_tokens_details.cached_tokens < 10
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_rows(served, stream):
    with post_and_never_read(served, n=16, stream=stream):
        served.await_load(1, 16)
        assert served.chat(min_tokens=12).usage.completion_tokens == 12
    served.await_load(0, 0)


def test_requests_are_forgotten(served):
    def alive():
        gc.collect()
        return sum(type(each) is Request for each in gc.get_objects())

    before = alive()
    for _ in range(20):
        served.chat(max_tokens=1)
        served.endless().close()
    served.await_load(0, 0)
    assert alive() <= before + 3  # a thread may still name the last that it saw


def test_a_reader_that_stalls_is_dropped(serve, monkeypatch):
    monkeypatch.setattr(responses, "TIMEOUT", 0.2)
    served = serve()
    served.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
    with post_and_never_read(served, n=3, logprobs=20, stream=True):
        served.await_load(1, 3)
        served.await_load(0, 0, seconds=15)


@pytest.mark.parametrize("start", [b"", b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nX: "])
def test_an_idle_connection_is_closed_and_a_busy_one_is_not(serve, monkeypatch, start):
    monkeypatch.setattr(responses, "TIMEOUT", 0.3)
    served = serve()
    with post_and_never_read(served), socket.create_connection(served.address, 10) as idle:
        idle.sendall(start)
        assert idle.recv(1) == b""
        time.sleep(0.1)
        served.await_load(1, 1)


def test_four_large_requests_do_not_starve_a_small_one(served):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(post_and_never_read(served, n=16))
        served.await_load(4, 64)
        assert served.chat(min_tokens=12).usage.completion_tokens == 12
        served.await_load(4, 64)
    served.await_load(0, 0)


def test_a_full_queue_refuses_and_recovers(serve):
    served = serve(max_queue=2)
    with served.endless(), served.endless(), pytest.raises(openai.RateLimitError):
        served.chat()
    served.await_load(0, 0)
    assert served.chat().choices


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 1e-320},
        {"temperature": 1e308, "top_p": 1e-320},
        {"repetition_penalty": 1e-320},
        {"repetition_penalty": 1e308},
        {"top_k": 10**30, "seed": -(10**30)},
        {"dry_multiplier": 1e308, "dry_base": 1e308, "dry_penalty_last_n": 10**30},
        {"xtc_probability": 1, "xtc_threshold": 1e-320},
    ],
)
def test_extreme_values_are_no_fault(served, fields):
    response = served.http.post("/v1/completions", json={"prompt": "a a a a"} | fields)
    assert response.status_code in (200, 400)


def test_a_fault_fails_only_its_own_request(served, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError("secret".upper())

    fields = {"seed": 0, "max_tokens": 150, "ignore_eos": True}
    expected = served.complete(**fields).choices[0].text
    monkeypatch.setitem(chain._TRUNCATIONS, "typical_p", (broken, 1))
    bystander = served.complete(stream=True, **fields)
    with pytest.raises(openai.InternalServerError):
        served.chat(typical_p=0.5)
    assert "".join(chunk.choices[0].text for chunk in bystander) == expected
    with pytest.raises(openai.APIError, match="failed on this request"):
        list(served.chat(typical_p=0.5, stream=True))
    assert "RuntimeError" in caplog.text
    assert "SECRET" not in caplog.text

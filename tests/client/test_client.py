"""The client against a loopback server that behaves as each real one is documented to."""

import threading
import time
from contextlib import ExitStack

import chat_models
import pytest
from server.conftest import Served
from toy_server import KEY, WORDS, serving, toy_reply

from unprior import Sampling, UsageError
from unprior.client.connection import Connection
from unprior.client.requests import SampleRequest
from unprior.client.sampling import draw, draw_rows
from unprior.diversity.conditions import parse_conditions
from unprior.diversity.endpoint import check_support, connect


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)
    with serving() as server:
        yield server


def ask(server, n=1, **connection):
    return draw(
        connect(Connection(server.url, **connection)), [SampleRequest("Hi", Sampling(), 3, n)]
    )[0]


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
        (200, r"answered 200 with an error .*\[key\]", 3),
    ],
)
def test_failures(server, monkeypatch, status, message, requests):
    monkeypatch.setenv("UNPRIOR_API_KEY", KEY)
    server.respond = lambda _: (status, {"error": f"about {KEY}"})
    with pytest.raises(UsageError, match=message) as caught:
        ask(server, retries=2)
    assert KEY not in str(caught.value) and len(server.bodies) == requests


@pytest.mark.parametrize("body", [{}, [], "text", {"choices": []}, {"choices": [{"message": 3}]}])
def test_another_kind_of_server(server, body):
    server.respond = lambda _: (200, body)
    with pytest.raises(UsageError, match="does not answer as the OpenAI API does"):
        ask(server)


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
    assert greedy["xtc_probability"] == greedy["dry_multiplier"] == 0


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


def sent(server, sampling, **request):
    draw(connect(server.url), [SampleRequest("Hi", sampling, 3, **request)], diagnose=True)
    return server.bodies[-1]


def test_penalty_windows_are_ones_that_llama_server_takes(server):
    body = sent(server, Sampling(dry_multiplier=0.8))
    assert all(4096 < body[name] < 8192 for name in ("repeat_last_n", "dry_penalty_last_n"))
    assert sent(server, Sampling(dry_penalty_last_n=9))["dry_penalty_last_n"] == 9


def test_our_vllm_plug_in_gets_all_that_vllm_lacks(server):
    own = {"dry_multiplier": 0.8, "dry_sequence_breakers": ["."], "typical_p": 0.9}
    own |= {"eta_cutoff": 0.001, "protected_words": ["Ada"], "temperature_last": True}
    sampling = Sampling.preset("medium", **own)
    assert Sampling(**sent(server, sampling)["vllm_xargs"]) == sampling


def hosted(server, status, message, *refused):
    """Refuses one field at a time: those named, and any that OpenAI's API lacks."""
    known = {"model", "messages", "max_tokens", "max_completion_tokens", "temperature", "top_p"}
    known |= {"seed", "logprobs", "top_logprobs", "reasoning_effort"}

    def respond(body):
        for name in body:
            if name in refused or name not in known:
                return status, {"error": {"message": message.format(name)}}
        length = body.get("max_tokens") or body["max_completion_tokens"]
        return 200, toy_reply({"temperature": 1} | body | {"max_tokens": length})

    server.respond = respond


@pytest.mark.parametrize(
    ("status", "message", "refused"),
    [
        (400, "Unsupported parameter: '{}' is not supported.", ["max_tokens", "temperature"]),
        (400, 'Invalid JSON payload received. Unknown name "{}"', ["seed", "reasoning_effort"]),
        (422, "extra_forbidden: body.{}", ["seed", "logprobs", "top_logprobs"]),
    ],
)
def test_a_hosted_api_is_sent_only_what_it_takes(server, status, message, refused):
    hosted(server, status, message, *refused)
    endpoint = connect(server.url)
    request = SampleRequest("Hi", Sampling(temperature=0), 3, any_temperature=True)
    [[sample]] = draw(endpoint, [request], diagnose=True)
    assert len(sample.text.split()) == 3
    kept = {"temperature", "seed", "max_tokens", "reasoning_effort", "logprobs"} - set(refused)
    assert kept <= set(server.bodies[-1])
    before = len(server.bodies)
    draw(endpoint, [request], diagnose=True)
    assert len(server.bodies) == before + 1


def test_of_temperature_and_top_p_the_idle_one_goes(server):
    both = {"error": "`temperature` and `top_p` cannot both be specified for this model."}
    server.respond = lambda body: (
        (400, both)
        if {"temperature", "top_p"} <= set(body)
        else (200, toy_reply({"temperature": 1} | body))
    )
    assert sent(server, Sampling(temperature=0), any_temperature=True)["temperature"] == 0
    assert sent(server, Sampling(top_p=0.5))["top_p"] == 0.5


@pytest.mark.parametrize("sampling", [Sampling(temperature=0), Sampling(min_p=0.1)])
def test_a_field_that_changes_the_sample_is_never_given_up(server, sampling):
    hosted(server, 400, "Unsupported parameter: '{}'", "temperature")
    with pytest.raises(UsageError, match=r"answered 400 .*Unsupported"):
        sent(server, sampling)


@pytest.mark.parametrize(
    "failure",
    [
        {"error": {"code": 429, "message": "busy"}},
        {"choices": [{"message": {"content": "Half"}, "error": {"message": "busy"}}]},
        {"choices": [{"message": {"content": "busy"}, "finish_reason": "error"}]},
    ],
)
def test_an_error_with_status_200_is_retried_and_never_a_sample(server, failure):
    server.respond = lambda body: (200, failure if len(server.bodies) < 3 else toy_reply(body))
    with pytest.raises(UsageError, match=r"answered 200 with an error .*busy"):
        ask(server, retries=0)
    assert len(ask(server, retries=1)[0].text.split()) == 3


def test_ollamas_latest_may_be_left_out(server):
    server.models = ["qwen3:8b", "qwen3:latest"]
    assert connect(server.url, "qwen3").name == "qwen3:latest"


def answer(server, message, logprobs=()):
    choice = {"message": message, "logprobs": {"content": list(logprobs)}}
    server.respond = lambda _: (200, {"choices": [choice]})
    return ask(server)[0]


def test_a_draft_models_zeros_are_no_likelihood(server):
    def token(logprob):
        return {"logprob": logprob, "top_logprobs": [{"logprob": logprob}]}

    drafted = {"logprob": 0.0, "top_logprobs": []}
    assert answer(server, {"content": "a b"}, [token(-3), token(0.0)]).logprob == -1.5
    assert answer(server, {"content": "a b"}, [token(-3), drafted]).logprob is None


@pytest.mark.parametrize(
    "message",
    [
        {"content": "A pear.", "reasoning_content": "Hm."},
        {"content": "A pear.", "reasoning": "Hm."},
        {"content": "\n<think>\nHm.\n</think>\n\nA pear."},
        {"content": "Hm.\n</think>\n\nA pear."},
        {"content": "[THINK]Hm.[/THINK]A pear."},
        {"content": [{"thinking": [{"text": "Hm."}]}, {"text": "A pear."}]},
    ],
)
def test_thinking_is_kept_apart_from_the_answer(server, message):
    sample = answer(server, message)
    assert (sample.reasoning, sample.text, sample.unanswered) == ("Hm.", "A pear.", False)


def test_a_reply_cut_off_while_thinking_has_no_answer(server):
    sample = answer(server, {"content": "<think>A pear, or"})
    assert (sample.text, sample.unanswered) == ("", True)


def thinker(server, opened=True):
    """Thinks for 20 tokens, with no XTC there, and leaves that in the text."""

    def respond(body):
        if "prompt" in body:
            return 200, {"choices": [{"text": toy_reply(body)["choices"][0]["message"]["content"]}]}
        cut = body["max_tokens"] <= 20
        rested = body | {"xtc_probability": 0, "max_tokens": min(body["max_tokens"], 20)}
        [choice] = toy_reply(rested)["choices"]
        choice["message"]["content"] += "\n</think>\n\nTwo." * (opened and not cut)
        return 200, {"choices": [choice | {"finish_reason": "length" if cut else "stop"}]}

    server.respond = respond


@pytest.mark.parametrize("opened", [True, False])
def test_a_reply_cut_off_in_thinking_that_the_template_opened_has_no_answer(server, opened):
    thinker(server, opened)
    assert [sample.unanswered for sample in ask(server, n=5)] == [opened] * 5
    assert len(server.bodies) == 5 + 1


def test_xtc_that_rests_in_reasoning_passes_the_probe(server):
    thinker(server)
    assert not check_support(connect(server.url), parse_conditions(["strong"])).left_out
    respond = server.respond
    server.respond = lambda body: respond(body | {"xtc_probability": 0})
    with pytest.raises(UsageError, match="ignores xtc_probability"):
        check_support(connect(server.url), parse_conditions(["strong"]))


def test_a_local_model_thinks_only_when_asked():
    model = chat_models.model("qwen3_5_think")
    [[off], [on]] = draw(
        model, [SampleRequest("Hi", Sampling(), 4, thinking=t) for t in (False, True)]
    )
    assert off.text and not off.reasoning
    assert on.reasoning and on.unanswered


def test_thinking_is_off_unless_asked_for(server):
    off, on = sent(server, Sampling()), sent(server, Sampling(), thinking=True)
    assert [each["chat_template_kwargs"]["enable_thinking"] for each in (off, on)] == [False, True]
    assert (off["reasoning_effort"], on.get("reasoning_effort")) == ("none", None)


def test_our_own_server_takes_every_field(monkeypatch):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)
    model = chat_models.model("qwen3_5_think")
    greedy = Sampling(temperature=0, repetition_penalty=1.3, dry_multiplier=0.8)
    requests = [SampleRequest("Hi", greedy, 6, thinking=each) for each in (False, True)]
    with ExitStack() as stack:
        endpoint = connect(Served(stack, model, Sampling.preset("strong,τ=0.001")).url)
        served = draw(endpoint, requests, diagnose=True)
    assert not endpoint.refused
    assert not check_support(endpoint, parse_conditions(["strong", "strong,no_pause"])).left_out
    for [ours], [theirs] in zip(draw(model, requests, diagnose=True), served, strict=True):
        assert (theirs.text, theirs.reasoning) == (ours.text, ours.reasoning)
        assert theirs.logprob == pytest.approx(ours.logprob, abs=1e-4)

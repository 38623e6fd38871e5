"""What the official client gets, held against `generate` and plain forward passes."""

from functools import partial

import openai
import pytest
import tiny

import unprior
from unprior import Sampling
from unprior.server.serialize import TokenTexts
from unprior.stroop.remedy import glossary_guide

XTC = {"xtc_probability": 1, "xtc_threshold": 0.01}


def offline(model, sampling=None, prompt="The cat", **options):
    options = {"max_tokens": 12, "seed": 0} | options
    return unprior.generate(model, prompt, sampling, **options)[0]


def test_models(served):
    [card] = served.client.models.list()
    assert card.owned_by == "unprior"
    assert served.client.models.retrieve(card.id) == card
    with pytest.raises(openai.NotFoundError):
        served.client.models.retrieve("another/model")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        XTC,
        XTC | {"protected_words": ["cat"], "xtc_pause_in_code": False, "temperature": 1.5},
        {"top_k": 9, "top_p": 0.9, "min_p": 0.05, "typical_p": 0.9, "eta_cutoff": 0.001},
        {"presence_penalty": 2, "frequency_penalty": 1, "logit_bias": {"70": 5}},
        {"temperature": 0, "dry_multiplier": 5, "dry_allowed_length": 1},
    ],
)
def test_a_chat_is_what_generate_gives(served, model, fields):
    reply = served.chat(n=3, seed=0, **fields)
    expected = offline(model, Sampling(**fields), n=3)
    assert [(c.index, c.message.content, c.finish_reason) for c in reply.choices] == [
        (at, each.text, each.finish_reason) for at, each in enumerate(expected)
    ]
    read = len(model.prompt_tokenizer.conversation([{"role": "user", "content": "The cat"}]))
    written = sum(len(each.token_ids) for each in expected)
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (read, written)
    assert usage.total_tokens == read + written


def test_greedy_completions_and_logprobs_match_a_plain_pass(served, network):
    prompts = ["The cat", "A small boat"]
    reply = served.complete(prompts, temperature=0, max_tokens=8, logprobs=2)
    for prompt, choice in zip(prompts, reply.choices, strict=True):
        head = tiny.tokenizer().encode(prompt)
        tokens = tiny.plain_greedy(network, head, 8)
        assert choice.text == tiny.tokenizer().decode(tokens, skip_special_tokens=True)
        best = tiny.plain_logits(network, head, tokens[:-1]).log_softmax(1).amax(1).tolist()
        assert choice.logprobs.token_logprobs == pytest.approx(best, abs=1e-4)


def test_a_streamed_chat_adds_up_to_the_whole_one(served):
    fields = {"n": 2, "seed": 1, "logprobs": True, "top_logprobs": 3} | XTC
    whole = served.chat(**fields)
    *chunks, last = served.chat(stream=True, stream_options={"include_usage": True}, **fields)
    assert last.usage.total_tokens == whole.usage.total_tokens
    for choice in whole.choices:
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert own[0].delta.role == "assistant"
        assert "".join(each.delta.content for each in own) == choice.message.content
        assert [each.finish_reason for each in own if each.finish_reason] == [choice.finish_reason]
        entries = [entry for each in own[1:] for entry in each.logprobs.content]
        assert [e.bytes for e in entries] == [e.bytes for e in choice.logprobs.content]
        assert {len(entry.top_logprobs) for entry in entries} == {3}


def test_token_bytes_spell_characters_that_are_split(model):
    spelling, [tokens] = TokenTexts(model), model.prompt_tokenizer.bare(["né 灯台"])
    assert bytes(byte for token in tokens for byte in spelling.utf8(token)).decode() == "né 灯台"
    assert sum(map(spelling.length, tokens)) == 5


@pytest.mark.parametrize("name", ["stop", "stopping_strings"])
def test_a_stop_string_is_never_streamed(served, model, name):
    [letter] = tiny.tokenizer().encode("z", add_special_tokens=False)
    fields = {"logit_bias": {letter: 100}, name: "zzz"}
    chunks = [chunk.choices[0] for chunk in served.complete(stream=True, **fields)]
    assert [(chunk.text, chunk.finish_reason) for chunk in chunks] == [("", "stop")]


def test_a_preset_fills_in_what_a_request_leaves_out(serve, model):
    served = serve(sampling=Sampling(**XTC))
    [plain], [varied] = offline(model), offline(model, Sampling(**XTC))
    assert plain.text != varied.text
    assert served.chat(seed=0).choices[0].message.content == varied.text
    assert served.chat(seed=0, xtc_probability=0).choices[0].message.content == plain.text


def test_glossary(served, model):
    terms = {"cat": "a small boat"}
    [expected] = offline(model, guide=glossary_guide(model, terms))
    assert expected.text != offline(model)[0].text
    assert served.chat(seed=0, glossary=terms).choices[0].message.content == expected.text


def test_text_parts_and_the_developer_role(served, model):
    parts = [{"type": "text", "text": "The cat"}]
    messages = [{"role": "developer", "content": "Hi"}, {"role": "user", "content": parts}]
    reply = served.chat(messages, seed=0, tools=[], response_format={"type": "text"})
    assert reply.choices[0].message.content == offline(model, system="Hi")[0].text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("temperature", -1), ("xtc_probability", 2), ("top_k", "many"), ("seed", [1])],
        *[("n", 0), ("n", 17), ("max_tokens", 0), ("max_tokens", 4097), ("logprobs", 21)],
        *[("stop", [1]), ("stop", ["x"] * 5000), ("protected_words", ["x" * 5000])],
        *[("logit_bias", {"a": 1}), ("logit_bias", dict.fromkeys(range(2000), 1))],
        *[("dry_sequence_breakers", '["a'), ("stream_options", 1), ("top_logprobs", 2)],
        *[("glossary", "README.md"), ("glossary", {"a": "b", "c": "?"}), ("glossary_strength", -1)],
        *[("banned_tokens", [999]), ("banned_tokens", "1,a"), ("stop_token_ids", [999])],
        *[("chat_template_kwargs", 1), ("guidance_scale", -1), ("truncation_length", "long")],
        *[("tools", [{"type": "function"}]), ("response_format", {"type": "yaml"})],
        *[("grammar", "root ::= x"), ("mirostat_mode", 2), ("echo", True), ("messages", [])],
    ],
)
def test_a_bad_or_lacking_field_is_refused_by_name(served, name, value):
    with pytest.raises(openai.BadRequestError) as caught:
        served.chat(**{name: value})
    assert (caught.value.param, caught.value.type) == (name, "invalid_request_error")
    assert name in caught.value.body["message"]


@pytest.mark.parametrize(
    "body",
    [
        b'{"messages": "SECRET',
        b'["SECRET"]',
        b'{"messages": "SECRET"}',
        b'{"messages": ["SECRET"]}',
        b'{"messages": [{"role": ["SECRET"], "content": "SECRET"}]}',
        b'{"messages": [{"role": "function", "content": "SECRET"}]}',
        b'{"messages": [{"role": "user", "content": {"a": "SECRET"}}]}',
        b'{"messages": [{"role": "user", "content": [{"type": "image_url", "text": "SECRET"}]}]}',
        b'{"messages": [{"role": "user", "content": "SECRET \\ud83d"}]}',
        b'{"messages": [{"role": "user", "content": "SECRET \xff"}]}',
        b'{"messages": [{"role": "user", "content": "SECRET"}], "top_p": NaN}',
        b'{"messages": [{"role": "user", "content": "SECRET"}], "logit_bias": {"999": 1}}',
        b'{"messages": [{"role": "user", "content": "%s"}]}' % (b"SECRET " * 10_000),
        b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:70]),
)
def test_a_bad_body_is_never_quoted(served, body, caplog):
    headers = {"content-type": "application/json"}
    response = served.http.post("/v1/chat/completions", content=body, headers=headers)
    assert response.status_code == 400
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}
    assert "SECRET" not in response.text + caplog.text
    served.await_load(0, 0)


def test_a_seeded_prompt_given_twice_gets_what_generate_gives(served, model):
    prompts = ["The cat", "A boat", "The cat"]
    expected = unprior.generate(model, prompts, n=2, seed=1, max_tokens=16, chat=False)
    choices = served.complete(prompts, n=2, seed=1).choices
    assert [each.text for each in choices] == [each.text for group in expected for each in group]


@pytest.mark.parametrize(
    "fields",
    [
        {"allowed_token_ids": [3]},
        {"truncate_prompt_tokens": 3},
        {"use_beam_search": True},
        {"add_generation_prompt": False},
        {"logit_bias": {"99999": 1}},
        {"glossary": {"cat": "a boat", "Cat": "a mat"}},
        {"messages": [{"role": "user", "content": "~" * 9000}]},
    ],
)
def test_a_refusal_names_its_field(served, fields):
    with pytest.raises(openai.BadRequestError) as refusal:
        served.chat(**fields)
    assert [refusal.value.param] == list(fields)


def test_tokenize_gives_what_the_model_gets(served):
    def post(route="/tokenize", **body):
        return served.http.post(route, json=body).json()

    tokenizer, messages = tiny.tokenizer(), [{"role": "user", "content": "The cat"}]
    bos, *bare = tokenizer.encode("The cat")
    assert post(prompt="The cat") == {"tokens": [bos, *bare], "count": 3, "max_model_len": 8192}
    assert post(prompt="The cat", add_special_tokens=False)["tokens"] == bare
    assert post(content="The cat")["tokens"] == bare
    assert post(content="The cat", with_pieces=True)["tokens"][1] == {
        "id": bare[1],
        "piece": " cat",
    }
    assert post(prompt="~" * 9000)["count"] == 9001
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert post(messages=messages)["tokens"] == chat
    assert post("/detokenize", tokens=bare) == {"prompt": "The cat", "content": "The cat"}
    assert post("/detokenize", tokens=[-1])["error"]["param"] == "tokens"
    assert post()["error"]["param"] == "prompt"
    served.await_load(0, 0)


@pytest.mark.parametrize("field", ["add_bos_token", "add_special_tokens"])
def test_the_bos_can_be_left_out_and_is_never_doubled(served, field):
    def count(prompt, **fields):
        return served.complete(prompt, max_tokens=1, **fields).usage.prompt_tokens

    assert (count("A"), count("A", **{field: False})) == (2, 1)
    assert (count("<s>A"), count("<s>A", **{field: False})) == (2, 2)


def test_token_prompts_and_stop_tokens(served, network):
    head = tiny.tokenizer().encode("The cat")
    tokens = tiny.plain_greedy(network, head, 6)
    for prompt in (head, [head]):
        reply = served.complete(prompt, temperature=0, stop_token_ids=[tokens[3]])
        assert reply.usage.completion_tokens == tokens.index(tokens[3])
        assert reply.choices[0].finish_reason == "stop"
    for bad in ([], [[]], [999], [-1], [1.5], [True], [1, "a"]):
        with pytest.raises(openai.BadRequestError, match="prompt"):
            served.complete(bad)


@pytest.mark.parametrize("negative", ["A small boat", ""])
def test_guidance_equals_that_of_transformers(served, network, negative):
    encode = partial(tiny.tokenizer().encode, return_tensors="pt")
    head = encode("The cat")
    expected = network.generate(
        head,
        do_sample=False,
        max_new_tokens=8,
        guidance_scale=3,
        negative_prompt_ids=encode(negative) if negative else None,
    )[0, head.shape[1] :]
    fields = {"temperature": 0, "max_tokens": 8, "negative_prompt": negative}
    text = served.complete(guidance_scale=3, **fields).choices[0].text
    assert text == tiny.tokenizer().decode(expected, skip_special_tokens=True)
    assert text != served.complete(**fields).choices[0].text
    assert served.chat(cfg_scale=3, **fields).choices != served.chat(**fields).choices

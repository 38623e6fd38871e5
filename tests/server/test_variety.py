import json

import openai
import pytest

import unprior
from unprior.sampling.settings import Preset

SCHEMA = {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 2}


def test_banned_strings_are_never_streamed_nor_their_logprobs(served, model):
    fields = {"seed": 0, "max_tokens": 20, "temperature": 0}
    free = served.complete(**fields).choices[0].text
    ban = [letter for letter in free if letter.isalpha()][:3]
    [[expected]] = unprior.generate(
        model, "The cat", unprior.Sampling(temperature=0), chat=False, ban=ban, max_tokens=20
    )
    events = served.complete(stream=True, banned_strings=[*ban, ""], logprobs=0, **fields)
    choices = [event.choices[0] for event in events]
    assert "".join(choice.text for choice in choices) == expected.text != free
    tokens = [token for choice in choices for token in choice.logprobs.tokens]
    assert tokens == model.protection.vocabulary.spell(expected.token_ids)


def test_a_preset_s_distinct_holds_unless_a_request_says_otherwise(serve):
    served = serve(sampling=Preset.preset("distinct,temperature=0"))
    for fields, marked in (({}, True), ({"distinct": False}, False)):
        choices = served.complete(n=2, max_tokens=4, **fields).choices
        first, second = choices  # greedy, so only `distinct` can part them or mark a repeat
        assert (first.text != second.text or second.model_extra.get("duplicate", False)) == marked


def test_response_format_holds_a_reply_to_json(served):
    wanted = {"type": "json_schema", "json_schema": {"name": "flags", "schema": SCHEMA}}
    for choice in served.chat(response_format=wanted, n=3, max_tokens=20).choices:
        assert {type(flag) for flag in json.loads(choice.message.content)} == {bool}


def test_any_object_may_break_its_lines_but_cannot_fill_them_with_space(served, model):
    line_break, space = (model.tokenizer.vocab[each] for each in "\u010a\u0120")
    fields = {"temperature": 0, "logit_bias": {line_break: 100, space: 50}, "max_tokens": 35}
    [choice] = served.chat(response_format={"type": "json_object"}, **fields).choices
    assert choice.message.content[:35] in ("{\n" + " " * 32 + end for end in '"}')


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("banned_strings", ["regex:a+"]),
        ("banned_strings", ["a"] * 10_001),
        ("response_format", {"type": "json_schema", "json_schema": {"name": "a"}}),
        ("banned_strings", [3]),
        ("response_format", {"type": "json_object", "schema": {"type": "strng"}}),
        ("json_schema", SCHEMA | {"uniqueItems": True}),
        ("json_schema", {"const": "a" * 100_000}),
    ],
)
def test_a_bad_constraint_is_refused_by_name(served, name, value):
    with pytest.raises(openai.BadRequestError) as caught:
        served.chat(**{name: value})
    assert caught.value.param == name
    assert name in caught.value.body["message"]


def test_distinct_choices_are_those_of_generate_and_duplicates_are_marked(served, model):
    options = {"n": 6, "max_tokens": 5, "distinct": True}
    wordy = {"temperature": 0, "logit_bias": {model.tokenizer.vocab["\u0120cat"]: 30}}
    prompts = ["A boat"] * 2
    expected = unprior.generate(model, prompts, unprior.Sampling(**wordy), chat=False, **options)
    choices = served.complete(prompts, **wordy, **options).choices
    assert len({choice.text for choice in choices}) > 3
    assert [(choice.text, choice.duplicate) for choice in choices] == [
        (done.text, done.duplicate) for samples in expected for done in samples
    ]
    choices = served.chat("What is it?", temperature=0, **options).choices
    assert [choice.duplicate for choice in choices] == [False, *[True] * 5]

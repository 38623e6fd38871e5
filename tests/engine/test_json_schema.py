import json

import chat_models
import jsonschema
import pytest
import tiny

import unprior
from unprior import Sampling, UsageError
from unprior.engine import Batched, Contrast

PET = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "legs": {"type": "integer", "minimum": 0, "maximum": 99},
        "eats": {"type": "array", "items": {"$ref": "#/$defs/food"}, "maxItems": 2},
    },
    "required": ["name", "legs", "eats"],
    "additionalProperties": False,
    "$defs": {"food": {"enum": ["hay", "big fish", None]}},
}


def samples(schema, sampling=None, model=None, **options):
    options = {"n": 6, "max_tokens": 90, "seed": 0, "json_schema": schema} | options
    return unprior.generate(model or tiny.pair()[1], "The cat", sampling, **options)[0]


def valid(done, schema):
    assert done.finish_reason == "stop"
    jsonschema.validate(value := json.loads(done.text), schema)
    return value


@pytest.mark.parametrize("schema", [PET, {"type": "integer", "minimum": 5, "maximum": 500}])
def test_even_a_random_model_follows_the_schema(schema):
    values = [valid(done, schema) for done in samples(schema, Sampling(top_k=20, min_p=0.1))]
    assert len(set(map(str, values))) > 1


def test_xtc_acts_on_values_and_never_on_structure():
    schema = {"type": "object", "additionalProperties": {"type": "string", "maxLength": 8}}
    found = samples(
        schema | {"minProperties": 1},
        Sampling(
            xtc_probability=1, xtc_threshold=0.01, logit_bias={tiny.tokenizer().vocab['"']: 2}
        ),
        explain=True,
        n=12,
        max_tokens=30,
    )
    steps = [(done.text, step) for done in found for step in done.interventions]
    assert len(steps) > 5
    for text, step in steps:
        before = text[: step.start].replace("\\\\", "").replace('\\"', "")
        assert before.count('"') % 4 == 3  # within the second string of a pair
        assert not any('"' in token for token, _ in step.excluded)


def test_a_ban_goes_back_to_the_choice_that_forced_it():
    schema = {"enum": ["a big fish", "hay"]}
    assert len({valid(done, schema) for done in samples(schema, n=12)}) == 2
    assert {valid(done, schema) for done in samples(schema, n=12, ban="fish")} == {"hay"}
    [done] = samples({"const": "fish"}, n=1, ban="fish")
    assert (done.text, done.finish_reason) == ("", "content_filter")


@pytest.mark.parametrize(
    ("family", "thought"),
    [
        ("qwen3", "<think>\nHm {</think>\n"),
        ("olmo3_think", "Hm {</think>\n"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm {<|end|>"
            "<|start|>assistant<|channel|>final<|message|>",
        ),
    ],
)
def test_the_schema_binds_after_the_reasoning(monkeypatch, family, thought):
    model = chat_models.model(family)
    chat_models.script(monkeypatch, model, thought + "Sure!", thought + "[1, 2]")
    [done] = samples({"type": "array"}, Sampling(temperature=0), model, n=1, thinking=True)
    assert (done.reasoning, done.text, done.finish_reason) == ("Hm {", "[1, 2]", "stop")


def test_a_guide_that_keeps_only_likely_tokens_keeps_allowed_ones():
    class Guide:
        def contexts(self, prompt, encode):
            return [encode(prompt), encode("A boat")]

        def mix(self):
            return Batched(Contrast(weight=1, plausibility=0.9))

    assert valid(samples(PET, n=1, guide=Guide())[0], PET)


@pytest.mark.parametrize(
    ("schema", "options", "named"),
    [
        ({"type": "array", "uniqueItems": True}, {}, "uniqueItems"),
        ({"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}, {}, "unique"),
        ({"type": "animal"}, {}, "animal"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, {}, "minimum"),
        ({"$ref": "#/$defs/missing"}, {}, "missing"),
        ({"enum": [{1, 2}]}, {}, "set"),
        ("{}", {}, "dictionary"),
        (PET, {"stop": "}"}, "stop"),
        (PET, {"min_tokens": 2}, "min_tokens"),
    ],
)
def test_what_cannot_be_enforced_is_refused(schema, options, named):
    with pytest.raises(UsageError, match=f"^json_schema.*{named}"):
        samples(schema, **options)

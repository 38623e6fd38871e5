"""Generating with a glossary: the two contexts, the adaptive weight, and the whole loop."""

import json

import numpy as np
import pytest
import tiny
import torch
from scipy.spatial.distance import jensenshannon

import unprior
from unprior.cli.main import main
from unprior.engine.decoding.mixing import Batched
from unprior.stroop.glossary.reading import read_glossary
from unprior.stroop.remedy import glossary_guide
from unprior.stroop.remedy.contexts import Definitions
from unprior.stroop.remedy.guide import PLAUSIBILITY
from unprior.stroop.remedy.weighting import AdaptiveContrast, divergence

GLOSSARY = {"boat": "a small cat.", "tide (sea)": "the keys", "IT": "the keeper"}
STATED = 'In this text, "boat" means a small cat.\n\n'
USUAL = 'In this text, "boat" has its usual meaning.\n\n'
GREEDY = unprior.Sampling(temperature=0)
versions = Definitions(read_glossary(GLOSSARY)).with_and_without


def test_only_the_definitions_that_a_prompt_needs_are_added():
    assert versions("Is it the Boats?") == [STATED + "Is it the Boats?", USUAL + "Is it the Boats?"]
    assert versions("A boathouse, is it?") == ["A boathouse, is it?"]
    assert '"tide (sea)" means the keys.\n"IT" means the keeper.' in versions("tide, IT")[0]


@pytest.mark.parametrize(
    "stated",
    [
        'For this deed, "Boat" shall mean a small cat. ',
        '<span id="1">**\u201cBoat\u201d**</span> means a [small](#s)\ncat.\n',
        "[boat]{#boat}\n:   A small cat.\n",
        "| boat | a small cat |\n",
    ],
)
def test_a_definition_in_the_prompt_is_not_repeated_and_is_cut_from_the_other(stated):
    prompt = f"Read this.\n{stated}What is a boat?"
    assert versions(prompt) == [prompt, USUAL + "Read this.\nWhat is a boat?"]


@pytest.mark.parametrize("prompt", ["Does boat mean a small cat?", "Boat: a small cat or a dog"])
def test_a_question_is_not_taken_for_a_definition(prompt):
    assert versions(prompt) == [STATED + prompt, USUAL + prompt]


def test_a_term_with_an_optional_plural_is_found():
    definitions = Definitions(read_glossary({"Service(s)": "our work"}))
    assert "our work" in definitions.with_and_without("Are the Services late?")[0]


def test_a_conversation_gets_its_definitions_in_the_first_user_message():
    turns = [("system", "Be brief."), ("user", "Hello"), ("assistant", "Hi"), ("user", "A boat?")]
    messages = [{"role": role, "content": content} for role, content in turns]
    defined, bare = versions(messages)
    assert [each["content"] for each in defined] == ["Be brief.", STATED + "Hello", "Hi", "A boat?"]
    assert bare == [messages[0], {"role": "user", "content": USUAL + "Hello"}, *messages[2:]]


def test_the_weight_is_nothing_in_agreement_and_whole_in_disagreement():
    same = torch.tensor([[0.2, 0.8], [0.2, 0.8]]).log()
    assert AdaptiveContrast(strength=3, plausibility=0)(same).exp().tolist() == pytest.approx(
        [0.2, 0.8], abs=1e-6
    )
    assert divergence(torch.tensor([[1.0, 0.0], [0.0, 1.0]]).log()).item() == pytest.approx(1)


def test_requests_with_any_glossaries_are_mixed_together_as_each_would_be_alone():
    _, model = tiny.pair()
    one, other = (glossary_guide(model, each, strength=6).mix() for each in (GLOSSARY, {"a": "b"}))
    assert isinstance(one, Batched) and len({one, other}) == 1
    logits = 3 * torch.randn(2, 5, 40, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(one(logits), torch.stack([*map(one, logits.unbind(1))]))
    assert torch.equal(one(logits[:1]), logits[0])


def test_generation_matches_plain_forward_passes():
    network, model = tiny.pair()
    prompt, chosen = "The boat came in", []
    contexts = [tiny.tokenizer().encode(text) for text in (STATED + prompt, USUAL + prompt)]
    for _ in range(12):
        p, q = (tiny.plain_logits(network, c, chosen)[-1].softmax(0).numpy() for c in contexts)
        scores = np.log(p) + 20 * jensenshannon(p, q, base=2) ** 2 * np.log(p / q)
        chosen.append(int(np.where(p >= PLAUSIBILITY * p.max(), scores, -np.inf).argmax()))

    def tokens(strength):
        guide = glossary_guide(model, GLOSSARY, strength=strength)
        [[done]] = unprior.generate(model, prompt, GREEDY, guide=guide, chat=False, max_tokens=12)
        return done.token_ids

    assert tokens(20) == chosen
    assert tokens(0) == tiny.plain_greedy(network, contexts[0], 12) != chosen


def test_it_composes_with_xtc_and_streams_and_leaves_other_prompts_alone():
    _, model = tiny.pair()
    sampling = unprior.Sampling(xtc_probability=1, xtc_threshold=0.01, min_p=0.01)
    prompts, options = ["The boat", "The stairs"], {"seed": 1, "max_tokens": 16, "explain": True}
    guide = glossary_guide(model, GLOSSARY, strength=6)
    [boat], [stairs] = unprior.generate(model, prompts, sampling, guide=guide, **options)
    [plain_boat], [plain_stairs] = unprior.generate(model, prompts, sampling, **options)
    assert boat.interventions and boat.text != plain_boat.text
    assert stairs.token_ids == plain_stairs.token_ids
    updates = unprior.stream(model, prompts[0], sampling, guide=guide, **options)
    assert "".join(update.text for update in updates) == boat.text


def test_the_command_gives_what_python_gives(tmp_path, monkeypatch, capsys):
    _, model = tiny.pair()
    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", lambda *_, **__: model)
    (tmp_path / "g.json").write_text(json.dumps(GLOSSARY))
    flags = ["--temperature", "0", "--preset", "off", "--max-tokens", "8", "--json"]
    assert main(["generate", "The boat", "--glossary", str(tmp_path / "g.json"), *flags]) == 0
    guide = glossary_guide(model, tmp_path / "g.json")
    [[expected]] = unprior.generate(model, "The boat", GREEDY, guide=guide, max_tokens=8)
    [result] = json.loads(capsys.readouterr().out)["results"]
    assert result["completions"][0]["token_ids"] == expected.token_ids


def test_a_system_prompt_is_read_as_a_system_message_is():
    model, system = tiny.pair()[1], 'A boat is near. "boat" means a small cat.'
    guide = unprior.glossary_guide(model, {"boat": "a small cat"}, strength=100)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Why?"}]
    options = {"guide": guide, "max_tokens": 8, "seed": 0}
    found = unprior.generate(model, "Why?", system=system, **options)
    assert found == unprior.generate(model, messages, **options)
    assert found != unprior.generate(model, messages, **options | {"guide": None})


def test_a_definition_far_from_the_request_is_repeated_before_it():
    document = '"boat" means a small cat.\n"IT" means the keeper.\n' + "Pay on time. " * 30 + "\n\n"
    assert versions(document + "Whose boat?")[0] == document + STATED + "Whose boat?"
    assert versions(document + "Who pays?")[0] == document + "Who pays?"
    turns = [("user", document), ("assistant", "Read."), ("user", "Whose boat?")]
    defined, _ = versions([{"role": role, "content": content} for role, content in turns])
    assert [each["content"] for each in defined] == [document, "Read.", STATED + "Whose boat?"]


@pytest.mark.parametrize(
    ("term", "used", "unused"),
    [
        ("Caf\xe9", "the cafe\u0301s", "the cafe"),
        ("Office Fee", "the O\ufb03ce\u2011\uff26\uff45\uff45", "the fee"),
        ("Licence", "a Li\xadcence", "licencee"),
        ("営業日", "次の営業日に", "営業の日"),
        ("ガス", "都市ｶﾞｽの", "カス"),
        ("สัญญา", "ตามสัญญานี้", "สัญญี"),
        ("계약", "이 계약은", "계산"),
        ("दिन", "एक दिन है", "दान"),
    ],
)
def test_terms_match_in_any_unicode_form_and_without_spaces(term, used, unused):
    definitions = Definitions(read_glossary({term: "our work"}))
    assert "our work" in definitions.with_and_without(used)[0]
    assert definitions.with_and_without(unused) == [unused]

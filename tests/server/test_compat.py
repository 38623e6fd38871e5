"""Other servers' fields: each is honoured, harmless, or refused by name."""

from contextlib import closing, suppress
from itertools import permutations, product

import chat_models
import openai
import pytest
import tiny
import torch
import transformers
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params

import unprior
from unprior import Sampling
from unprior.engine.settings import Generation
from unprior.server.compat import ALIASES, TEMPLATE_VARIABLES, UNSUPPORTED, normalize
from unprior.server.errors import ApiError
from unprior.server.preprocess import Preprocessor
from unprior.server.protocol import ServerFields
from unprior.server.settings import ServerOptions

ADAPTIVE = {"adaptive_target": 0.1, "top_k": 5}
XTC = {"xtc_probability": 1, "xtc_threshold": 0.01}
ORDER = [
    *("repetition_penalty", "presence_penalty", "frequency_penalty", "dry", "temperature"),
    *("top_k", "top_p", "typical_p", "eta_cutoff", "tfs", "min_p", "xtc"),
]
# The shape of SillyTavern's body for text-generation-webui, with XTC and DRY turned on.
SILLY_TAVERN = {
    **dict.fromkeys(["max_new_tokens", "max_tokens", "n_predict", "num_predict"], 20),
    **dict.fromkeys(["repetition_penalty", "rep_pen", "repeat_penalty"], 1.2),
    **dict.fromkeys(["stop", "stopping_strings"], ("\nUser:",)),
    **dict.fromkeys(["typical_p", "typical", "tfs", "num_beams", "length_penalty"], 1),
    **dict.fromkeys(["smoothing_curve", "guidance_scale", "rep_pen_slope"], 1),
    **dict.fromkeys(["top_a", "skew", "min_length", "min_tokens", "smoothing_factor"], 0),
    **dict.fromkeys(["epsilon_cutoff", "mirostat_mode", "mirostat", "nsigma", "top_n_sigma"], 0),
    **dict.fromkeys(["rep_pen_range", "repeat_last_n", "dry_penalty_last_n", "min_keep"], 0),
    **dict.fromkeys(["custom_token_bans", "negative_prompt", "grammar_string"], ""),
    **dict.fromkeys(["ban_eos_token", "ignore_eos", "early_stopping"], False),
    **dict.fromkeys(["do_sample", "add_bos_token", "skip_special_tokens"], True),
    **{"temperature": 0.7, "temperature_last": True, "top_k": 40, "min_p": 0.02, "eta_cutoff": 3},
    **{"dry_multiplier": 0.8, "dry_base": 1.75, "dry_allowed_length": 2},
    **{"dry_sequence_breakers": '["\\n", "\\""]', "banned_strings": [], "json_schema": None},
    **{"mirostat_tau": 5, "mirostat_eta": 0.1, "adaptive_target": -0.01, "truncation_length": 8192},
    **{"api_type": "ooba", "sampler_priority": ORDER, "seed": 3, "sampler_seed": 3},
    **{"num_ctx": 8192, "encoder_repetition_penalty": 1, "penalty_alpha": 0, "adaptive_decay": 0.9},
    **{"repetition_penalty_range": 0, "include_reasoning": True, "max_tokens_second": 0},
    **XTC,
}


def offline(model, sampling, **options):
    return unprior.generate(model, "The cat", sampling, **{"seed": 0} | options)[0]


def text(served, prompt="The cat", **fields):
    return served.complete(prompt, **{"seed": 0} | fields).choices[0].text


def test_silly_tavern(served, model):
    meant = {name: SILLY_TAVERN[name] for name in Sampling.model_fields if name in SILLY_TAVERN}
    meant |= {"dry_sequence_breakers": ["\n", '"'], "eta_cutoff": 0.0003, "adaptive_target": 0}
    [expected] = offline(model, Sampling(**meant), max_tokens=20, seed=3, chat=False)
    chunks = served.complete(stream=True, **SILLY_TAVERN)
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected.text


def test_aliases(served, model):
    reply = served.complete(n_predict=30, rep_pen=0.5, sampler_seed=0, top_k=-1, top_p=None)
    [expected] = offline(model, Sampling(repetition_penalty=0.5), max_tokens=30, chat=False)
    assert reply.choices[0].text == expected.text
    assert len({served.complete(seed=-1).choices[0].text for _ in range(3)}) > 1


@pytest.mark.parametrize("given", [["\n", ":"], '["\\n", ":"]', '"\\n", ":"', "\n,:"])
def test_breakers_in_any_form(given):
    assert normalize({"dry_sequence_breakers": given})["dry_sequence_breakers"] == ["\n", ":"]


def test_every_field_of_the_openai_client_is_accounted_for():
    harmless = {"model", "user", "metadata", "store", "service_tier", "safety_identifier"}
    harmless |= {"prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
    read = {"messages", "prompt", "top_logprobs", "stream_options", "response_format"}
    read |= {*TEMPLATE_VARIABLES}
    read |= {name for group in (Sampling, Generation, ServerFields) for name in group.model_fields}
    read |= {alias for aliases in ALIASES.values() for alias in aliases.split()}
    for module in (completion_create_params, chat_create_params):
        fields = module.CompletionCreateParamsBase.__annotations__.keys()
        assert fields - harmless - read - UNSUPPORTED.keys() == set()


def test_no_value_of_any_field_is_a_fault_of_the_server():
    names = {name for group in (Sampling, Generation, ServerFields) for name in group.model_fields}
    names |= {*SILLY_TAVERN, *UNSUPPORTED, *TEMPLATE_VARIABLES, "prompt", "messages", "tokens"}
    names |= {
        "reasoning",
        "vllm_xargs",
        "samplers",
        "max_temp",
        "truncate_prompt_tokens",
        "content",
    }
    values = [True, -1, 2.5, 10**30, "a", [None], [[{}, False]], [{"function": 1}], {"a": [{}]}]
    asked = {"prompt": "a", "messages": [{"role": "user", "content": "a"}]}
    bodies = [asked | {name: value} for name, value in product(sorted(names), values)]
    for key, value in product(("role", "content", "name", "tool_calls", "reasoning"), values):
        bodies.append({"messages": [{"role": "assistant", "content": "a", key: value}]})
    with closing(Preprocessor(chat_models.model("qwen3"), Sampling(), ServerOptions())) as reader:
        for body, read in product(bodies, (reader.chat, reader.completion, reader.detokenize)):
            with suppress(ApiError):
                read(body)
        assert reader.chat(asked).requests


def test_banned_tokens_are_never_drawn(served, network):
    logits = tiny.plain_logits(network, tiny.tokenizer().encode("The cat"), [])[0]
    best, second, third = logits.topk(3).indices.tolist()
    for fields in (
        {"banned_tokens": [best, second], "logit_bias": {best: 100}},
        {"custom_token_bans": f"{best}, {second}"},
        {"logit_bias": [[best, False], [second, False]]},
    ):
        reply = served.complete(temperature=0, max_tokens=1, logprobs=0, **fields)
        expected = logits.log_softmax(0)[third].item()
        assert reply.choices[0].logprobs.token_logprobs == [pytest.approx(expected, abs=1e-4)]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"vllm_xargs": XTC}, XTC),
        ({"max_length": 5}, {"max_tokens": 5}),
        ({"stop_sequence": [*"etaoin"]}, {"stop": [*"etaoin"]}),
        ({"samplers": ["top_k"], "top_k": 2, "temperature": 9}, {"top_k": 2}),
        (
            {"sampler_priority": ["min_p", "temperature"], "min_p": 0.5, "temperature": 9},
            {"temperature_last": True, "min_p": 0.5, "temperature": 9},
        ),
        (
            {"sampler_priority": ["temperature"], "min_p": 0.5, "temperature": 9},
            {"min_p": 0.5, "temperature": 9},
        ),
        ({"repeat_last_n": 0, "repeat_penalty": 0.1, "top_k": 2}, {"top_k": 2}),
        ({"nsigma": 0.5}, {"top_n_sigma": 0.5}),
        (
            {"samplers": ["adaptive_p", "top_k", "temperature"], **ADAPTIVE, "temperature": 3},
            {**ADAPTIVE, "temperature": 3, "temperature_last": True},
        ),
        ({"samplers": ["top_k"], **ADAPTIVE, "top_n_sigma": 0.1}, {"top_k": 5}),
        ({"rep_pen_range": 64, "rep_pen": 0.1}, {"repetition_penalty": 0.1}),
    ],
)
def test_a_field_means_what_it_does_at_home(served, theirs, ours):
    assert text(served, **theirs) == text(served, **ours) != text(served)


@pytest.mark.parametrize("field", ["sampler_priority", "samplers"])
def test_truncations_come_in_the_order_that_is_asked_for(served, network, field):
    warpers = {
        "min_p": transformers.MinPLogitsWarper(0.5),
        "typical_p": transformers.TypicalLogitsWarper(0.3),
    }
    prompt, texts = tiny.tokenizer().encode("The cat"), set()
    for order in permutations(warpers):
        chosen = []
        for _ in range(6):
            logits = tiny.plain_logits(network, prompt, chosen)[-1:]
            chosen.append(int(warpers[order[1]](None, warpers[order[0]](None, logits)).argmax()))
        names = ORDER if order[0] == "typical_p" else [*order, "temperature"]
        reply = text(
            served, min_p=0.5, typical_p=0.3, temperature=0, max_tokens=6, **{field: names}
        )
        assert reply == tiny.tokenizer().decode(chosen, skip_special_tokens=True)
        texts.add(reply)
    assert len(texts) == 2


def test_penalties_see_only_their_range(served, network):
    penalty = transformers.RepetitionPenaltyLogitsProcessor(0.5)
    prompt, chosen = tiny.tokenizer().encode(tiny.CORPUS), []
    for _ in range(8):
        logits = tiny.plain_logits(network, prompt, chosen)[-1:]
        chosen.append(int(penalty(torch.tensor([(prompt + chosen)[-2:]]), logits).argmax()))
    fields = {"temperature": 0, "max_tokens": 8, "rep_pen": 0.5}
    expected = tiny.tokenizer().decode(chosen, skip_special_tokens=True)
    assert text(served, tiny.CORPUS, rep_pen_range=2, **fields) == expected
    assert text(served, tiny.CORPUS, **fields) != expected


@pytest.mark.parametrize("stream", [False, True])
def test_special_tokens_are_shown_on_request(served, stream):
    turn = tiny.tokenizer().convert_tokens_to_ids("<turn>")
    fields = {"logit_bias": {turn: 100}, "max_tokens": 2}
    reply = served.complete(stream=stream, skip_special_tokens=False, **fields)
    assert "".join(each.choices[0].text for each in (reply if stream else [reply])) == "<turn>" * 2
    assert text(served, **fields) == ""


def test_a_prompt_is_cut_to_its_last_tokens(served):
    long = "~" * 9000 + tiny.CORPUS
    expected = text(served, tiny.tokenizer().encode(long)[-7:], max_tokens=9)
    assert text(served, long, max_tokens=9, truncate_prompt_tokens=7) == expected
    assert text(served, long, max_tokens=9, truncation_length=16) == expected


def test_neutral_values_are_harmless(served):
    vllm = {"use_beam_search": False, "length_penalty": 1, "thinking_token_budget": -1}
    llama = {"top_n_sigma": -1, "adaptive_target": -1, "t_max_predict_ms": -1, "lora": []}
    tabby = {"dry_multiplier": 0, "dry_base": 0, "dry_allowed_length": 0, "min_temp": 1}
    ooba = {"dynamic_temperature": False, "dynatemp_high": 2, "mode": "instruct", "tfs": 1.0}
    unused = {"negative_prompt": "A boat", "rep_pen_range": 2, "user": "a", "tools": []}
    assert text(served, **vllm, **llama, **tabby, **ooba, **unused) == text(served)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        *[(name, {name: value}) for name, value in {
            "bad_words": ["a"], "skew": 0.5, "token_healing": True, "regex_pattern": "a",
            "suppress_tokens": [5], "stop_regex": "a", "options": {"temperature": 0},
            "include_stop_str_in_output": True, "min_keep": 2,
            "prompt_logprobs": 0, "reasoning_budget_tokens": 0, "web_search_options": {},
            "encoder_repetition_penalty": 1.1, "penalty_alpha": 0.6,
            "max_temp": 1.5, "lora": [{"id": 0}], "chat_template": "x", "tool_choice": "required",
            "reasoning": {"max_tokens": 9}, "add_bos_token": False, "num_ctx": 14, "format": "json",
            "response_format": {"type": "structural_tag"},
        }.items()],
        ("sampler_priority", {"sampler_priority": ["adaptive_p", "xtc"], **ADAPTIVE, **XTC}),
        ("sampler_priority", {"sampler_priority": ["xtc", "min_p"], "min_p": 0.1, **XTC}),
    ],
)  # fmt: skip
def test_what_would_change_the_answer_is_refused_by_name(served, name, fields):
    with pytest.raises(openai.BadRequestError) as caught:
        served.chat(**fields)
    assert (caught.value.param, caught.value.code) == (name, "unsupported_parameter")
    assert name in caught.value.body["message"]

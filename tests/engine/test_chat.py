"""Replies under the real chat templates: reasoning, answer and tool calls."""

import datetime
import json

import chat_models
import pandas as pd
import pytest
import tiny
from chat_models import Dictation

import unprior
from unprior import Sampling, UsageError
from unprior.engine import ToolCall, encode_prompt
from unprior.engine.settings import Generation
from unprior.sampling.settings import GREEDY

ASK = [{"role": "user", "content": "Name a fruit."}]
ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|channel|>final<|message|>"
# What each model writes before its reasoning, and between that and its answer.
THINKING = {
    "qwen3": ("<think>\n", "\n</think>\n\n"),
    "qwen3_5_think": ("", "\n</think>\n\n"),
    "olmo3_think": ("", "</think>"),
    "gptoss": (ANALYSIS, "<|end|><|start|>assistant" + FINAL),
    "gemma4": ("<|channel>thought\n", "\n<channel|>"),
    "deepseek_r1_distill": ("", "\n</think>\n\n"),
    "deepseek_r1_distill_v2": ("<think>\n", "\n</think>\n\n"),
    "mistral_medium_3_5": ("[THINK]", "[/THINK]"),
    "muse_glimmer": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    "inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
}


def reply(family, said, prompt=ASK, **options):
    """The completion, once it is known that streaming gives the same."""
    model = chat_models.model(family)
    options = {"guide": Dictation(model, said), "seed": 0} | options
    [[whole]] = unprior.generate(model, prompt, GREEDY, **options)
    updates = list(unprior.stream(model, prompt, GREEDY, **options))
    assert updates[-1].completion == whole
    assert "".join(update.text for update in updates) == whole.text
    assert "".join(update.reasoning for update in updates) == whole.reasoning
    return whole


def prompt_text(family, prompt=ASK, **options):
    model = chat_models.model(family)
    return model.tokenizer.decode(encode_prompt(model, prompt, "it", Generation(**options)).tokens)


@pytest.mark.parametrize("family", THINKING)
def test_reasoning_is_kept_apart_and_stop_strings_wait_for_the_answer(family):
    opening, closing = THINKING[family]
    said = f"{opening}Hm.\n\nA <b> pear?{closing}Say <think>\n\nNo"
    done = reply(family, said, thinking=True, stop=["\n\n"])
    assert (done.reasoning, done.text) == ("Hm.\n\nA <b> pear?", "Say <think>")
    assert (done.finish_reason, done.unanswered) == ("stop", False)


@pytest.mark.parametrize("family", THINKING)
def test_a_reply_cut_off_before_its_answer_has_none(family):
    opening, closing = THINKING[family]
    model, said = chat_models.model(family), f"{opening}Hm{closing}"
    count = len(model.tokenizer.encode(said, add_special_tokens=False))
    for most in range(1, count + 1):
        guide = Dictation(model, said + "Pear")
        [[done]] = unprior.generate(model, ASK, guide=guide, thinking=True, max_tokens=most)
        assert (done.text, done.unanswered, done.finish_reason) == ("", True, "length")


@pytest.mark.parametrize(
    ("family", "said", "text"),
    [
        ("llama3_2", "\n <b>Pear</think>", "\n <b>Pear</think>"),
        ("llama3_2", "<thi", "<thi"),
        ("qwen3", "Pear<|im_start|>s", "Pears"),
        ("gptoss", FINAL + "Pear", "Pear"),
        ("gptoss", "<|channel|>final <|constrain|>json<|message|>{}", "{}"),
    ],
)
def test_a_reply_without_reasoning_is_all_answer(family, said, text):
    done = reply(family, said)
    assert (done.text, done.reasoning, done.unanswered) == (text, "", False)


def test_text_without_the_template_is_not_divided():
    assert reply("qwen3", "<think>a</think>b", "Go", chat=False).text == "<think>a</think>b"


def test_a_tokenizer_may_declare_its_own_marks(monkeypatch):
    field = {"open": "<muse>", "close": "</muse>"}
    declared = {"start_anchor": "assistant", "fields": {"reasoning_content": field}}
    monkeypatch.setattr(chat_models.model("llama3_2").tokenizer, "response_template", declared)
    done = reply("llama3_2", "<muse>Hm</muse> Pear")
    assert (done.reasoning, done.text) == ("Hm", "Pear")


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "gemma4", "gemma4_v10", "glm4_7"])
def test_thinking_is_off_unless_it_is_asked_for(family):
    def official(**switch):
        render = chat_models.model(family).tokenizer.apply_chat_template
        return render(ASK, tokenize=False, add_generation_prompt=True, **switch)

    assert prompt_text(family) == official(enable_thinking=False) != official(enable_thinking=True)
    assert prompt_text(family, thinking=True) == official(enable_thinking=True)
    assert prompt_text(family, thinking=None) == official()
    by_variable = prompt_text(family, chat_template_kwargs={"enable_thinking": True})
    assert by_variable == official(enable_thinking=True)


@pytest.mark.parametrize(
    ("family", "ending"),
    [
        ("qwen3", "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3_5_think", "assistant\n<think>\n\n</think>\n\n"),
        ("olmo3_think", "assistant\n<think></think>"),
        ("gptoss", "<|end|><|start|>assistant" + FINAL),
        ("gemma4", "<|turn>model\n"),
        ("gemma4_v10", "<|turn>model\n<|channel>thought\n<channel|>"),
        ("deepseek_r1_distill", "Assistant\uff5c><think>\n\n</think>\n\n"),
        ("deepseek_r1_distill_v2", "Assistant\uff5c><think>\n\n</think>\n\n"),
        ("muse_glimmer", "<|start|>assistant to=user<|message|>"),
        ("inkling", "<|message_model|><|content_text|>"),
        ("llama3_2", "assistant<|end_header_id|>\n\n"),
    ],
)
def test_render_chat_ends_where_the_answer_starts(family, ending):
    assert chat_models.model(family).render_chat(ASK).endswith(ending)


@pytest.mark.parametrize("family", THINKING)
@pytest.mark.parametrize("pause_in_code", [True, False])
def test_xtc_rests_in_reasoning_and_acts_in_the_answer(family, pause_in_code):
    opening, closing = THINKING[family]
    model = chat_models.model(family)
    guide = Dictation(model, f"{opening}Hm\n```\nopen code{closing}xy", rival="Z")
    sampling = Sampling(temperature=0, xtc_probability=1, xtc_pause_in_code=pause_in_code)
    [[done]] = unprior.generate(model, ASK, sampling, guide=guide, thinking=True, explain=True)
    assert (done.reasoning, done.text) == ("Hm\n```\nopen code", "ZZ")
    assert [(step.start, step.end) for step in done.interventions] == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("ending", "text"),
    [("\n<think>\nSo", "xy"), ("\n<think>\nSo</think>", "ZZ"), ("\nUse <think> tags", "ZZ")],
)
def test_xtc_rests_in_reasoning_that_a_text_prompt_leaves_open(ending, text):
    model = chat_models.model("qwen3")
    guide, sampling = Dictation(model, "xy", rival="Z"), Sampling(temperature=0, xtc_probability=1)
    prompt = "<|im_start|>assistant" + ending
    assert unprior.generate(model, prompt, sampling, guide=guide, chat=False)[0][0].text == text


PROPERTIES = {"city": {"type": "string", "description": "Where"}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "sky", "description": "Rain?", "parameters": SCHEMA}}
]
ARGUMENTS = {"city": "Köln, 1", "days": 2}
CALL = {"id": "abcdefghi", "function": {"name": "sky", "arguments": json.dumps(ARGUMENTS)}}
CALLED = [*ASK, {"role": "assistant", "content": None, "tool_calls": [CALL]}]
# Where a call starts and ends, in the template's own rendering of one.
CALL_SPANS = {
    "qwen3": ("<tool_call>", "<|im_end|>"),
    "qwen3_5_think": ("<tool_call>", "<|im_end|>"),
    "glm4_7": ("<tool_call>", "<|observation|>"),
    "gptoss": (" to=functions.sky", "<|call|>"),
    "gemma4": ("<|tool_call>", "<|tool_response>"),
    "llama3_2": ('{"name": "sky"', "<|eot_id|>"),
    "mistral_medium_3_5": ("[TOOL_CALLS]", "</s>"),
    "mistral_nemo": ("[TOOL_CALLS]", "</s>"),
    "muse_glimmer": (" to=sky<|message|>", "<|eot|>"),
    "inkling": ("sky<|content_invoke_tool_json|>", "<|content_model_end_sampling|>"),
}


@pytest.mark.parametrize("family", CALL_SPANS)
def test_a_call_as_the_template_writes_it_comes_back_parsed(family):
    result = {"role": "tool", "content": "drizzle", "tool_call_id": CALL["id"]}
    assert "Rain?" in prompt_text(family, tools=TOOLS)
    rendered = prompt_text(family, [*CALLED, result], tools=TOOLS)
    assert "drizzle" in rendered
    start, end = CALL_SPANS[family]
    said = rendered[rendered.rindex(start) :].partition(end)[0]
    done = reply(family, said, tools=TOOLS, stop=["sky"])
    assert (done.text, done.tool_calls) == ("", [ToolCall("sky", ARGUMENTS)])
    cut = reply(family, said[: said.index("days")], tools=TOOLS)
    assert (cut.tool_calls, "Köln" in cut.text) == ([], True)


def test_inkling_thinks_only_when_asked():
    assert "Thinking effort level: 0<" in prompt_text("inkling")
    assert "Thinking effort level: 0.9<" in prompt_text("inkling", thinking=True)


def test_calls_may_follow_reasoning_and_text():
    call = '<tool_call>\n{"name": "sky", "arguments": {"city": "%s"}}\n</tool_call>'
    said = f"<think>Hm</think>\n\nOne moment.{call % 'A'}\n{call % 'B'}"
    done = reply("qwen3", said, tools=TOOLS, thinking=True)
    assert (done.reasoning, done.text) == ("Hm", "One moment.")
    assert done.tool_calls == [ToolCall("sky", {"city": city}) for city in "AB"]
    header = "<|start|>assistant<|channel|>commentary to=functions.sky <|constrain|>json<|message|>"
    done = reply("gptoss", f'{ANALYSIS}Hm<|end|>{header}{{"days": 1}}', tools=TOOLS)
    assert (done.text, done.tool_calls) == ("", [ToolCall("sky", {"days": 1})])
    assert not done.unanswered


def test_xtc_rests_in_a_call():
    model = chat_models.model("qwen3")
    guide = Dictation(model, 'x<tool_call>{"name": "sky"}</tool_call>', rival="Z")
    sampling = Sampling(temperature=0, xtc_probability=1)
    [[done]] = unprior.generate(model, ASK, sampling, guide=guide, tools=TOOLS)
    assert (done.text, done.tool_calls) == ("Z", [ToolCall("sky", {})])


def test_a_model_without_a_tool_format_answers_in_text():
    model, said = tiny.pair()[1], '<tool_call>{"name": "sky"}</tool_call>'
    asked = [*CALLED, {"role": "tool", "content": "drizzle"}]
    [[done]] = unprior.generate(model, asked, guide=Dictation(model, said), tools=TOOLS)
    assert (done.text, done.tool_calls) == (said, [])


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "gptoss", "gemma4", "llama3_2"])
def test_the_last_message_can_be_continued(family):
    begun = [*ASK, {"role": "assistant", "content": "A ripe"}]
    assert prompt_text(family, begun, continue_final_message=True).endswith("A ripe")
    assert reply(family, " pear", begun, continue_final_message=True).text == " pear"


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "deepseek_r1_distill"])
def test_reasoning_can_be_continued(family):
    model = chat_models.model(family)
    begun = [*ASK, {"role": "assistant", "content": "<think>\nFirst,"}]
    tokens = encode_prompt(model, begun, "it", Generation(continue_final_message=True)).tokens
    assert model.tokenizer.decode(tokens).endswith("<think>\nFirst,")
    tags = model.tokenizer.convert_tokens_to_ids(["<think>", "</think>"])
    assert [tokens.count(tag) for tag in tags] == [1, 0]
    done = reply(family, " hm</think>Pear", begun, continue_final_message=True)
    assert (done.reasoning, done.text) == ("hm", "Pear")


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5_think", "deepseek_r1_distill", "gptoss"])
def test_reasoning_that_a_client_sends_back_stays_out_of_the_prompt(family):
    def after(content):
        return prompt_text(family, [*ASK, {"role": "assistant", "content": content}, *ASK])

    assert after("<think>\nHm\n</think>\n\nPear") == after("Pear")


def test_the_date_in_a_template_is_fixed_unless_one_is_given():
    assert "Today Date: 01 Jan 2025\n" in prompt_text("llama3_2")
    assert chat_models.model("llama3_2").render_chat(ASK) == prompt_text("llama3_2")
    assert "Today Date: May Day\n" in chat_models.model("llama3_2").render_chat(ASK, date="May Day")
    assert "Current date: 2031-05-06\n" in prompt_text("gptoss", date=datetime.date(2031, 5, 6))


def test_new_options_are_stored_only_when_they_are_changed():
    stored = ["n", "max_tokens", "min_tokens", "stop", "seed", "chat", "system", "explain"]
    assert list(Generation().model_dump()) == [*stored, "logprobs"]
    assert Generation(thinking=True).model_dump()["thinking"] is True
    assert len({Generation(tools=TOOLS), Generation(tools=TOOLS), Generation()}) == 2


def test_a_prompt_gets_one_start_token_or_none():
    model = tiny.pair()[1]
    [cat] = model.prompt_tokenizer.bare(["cat"])

    def tokens(prompt, **options):
        return list(encode_prompt(model, prompt, "it", Generation(chat=False, **options)).tokens)

    assert tokens("cat") == tokens("<s>cat") == tokens("<s>cat", add_bos_token=False) == [0, *cat]
    assert tokens("cat", add_bos_token=False) == tokens(cat) == cat
    assert unprior.score(model, [("<s>The", " cat")]) == unprior.score(model, [("The", " cat")])
    assert model.example_tokens(["<s>cat"]) == [[0, 0, *cat]]  # as run folders have hashed it


def test_token_ids_are_completed_as_their_text_is():
    model, options = tiny.pair()[1], {"seed": 0, "max_tokens": 6}
    by_ids = unprior.generate(model, model.encode_prompts(["The cat"]), **options)
    assert by_ids == unprior.generate(model, "The cat", chat=False, **options)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"stop": "<|im_start|>"}, "ok"),
        ({"stop": "k<|im_start|>user"}, "o"),
        ({"stop": "<|im_start|>system"}, "okuser"),
        ({"stop_token_ids": [tiny.VOCAB]}, "ok"),
        ({"stop_token_ids": [tiny.VOCAB], "min_tokens": 3}, "okuser"),
    ],
)
def test_a_special_token_can_stop_a_sample(options, text):
    assert chat_models.model("qwen3").tokenizer.decode([tiny.VOCAB]) == "<|im_start|>"
    assert reply("qwen3", "ok<|im_start|>user", **options).text == text


def test_the_end_of_reasoning_can_be_a_stop_string():
    done = reply("qwen3", "<think>Hm</think>Pear", thinking=True, stop="</think>")
    assert (done.reasoning, done.text, done.unanswered) == ("Hm", "", True)


@pytest.mark.parametrize(
    ("prompts", "options", "cause"),
    [
        (pd.DataFrame({"prompt": ["a"]}), {}, "got a DataFrame"),
        ({"first": "a"}, {}, "got a dict"),
        ({"a", "b"}, {}, "got set"),
        (b"a", {}, "got bytes"),
        ([5, 6], {}, "prompt 1 should be a string"),
        ([[5, 9999]], {}, "holds the id 9999"),
        ([[5]], {"system": "Be brief"}, "no chat option applies"),
        ("a", {"stop_token_ids": [9999]}, "stop_token_ids holds"),
        ("a", {"continue_final_message": True}, "assistant's message to come last"),
        ("a", {"chat_template_kwargs": {"chat_template": "x"}}, "cannot set 'chat_template'"),
        ("a", {"thinking": True, "chat": False}, "thinking needs the chat template"),
        ([{"role": "assistant", "tool_calls": [{"function": {}}]}], {}, "a tool call should"),
    ],
)
def test_wrong_prompts_and_options_are_refused(prompts, options, cause):
    with pytest.raises(UsageError, match=cause):
        unprior.generate(tiny.pair()[1], prompts, **options)


@pytest.mark.parametrize("call", [unprior.score, unprior.contrast])
@pytest.mark.parametrize("pairs", [pd.DataFrame({("a", "b"): [1]}), {("a", "b"): 1}, None, "ab"])
def test_pairs_must_come_in_a_list(call, pairs):
    with pytest.raises(UsageError, match="expected a list of"):
        call(tiny.pair()[1], pairs)

"""Reasoning, tools and template options, through the official client."""

import datetime
import json
import os
import subprocess
from pathlib import Path

import chat_models
import pytest

from unprior.server.preprocess import Preprocessor

CLIENTS_PYTHON = os.environ.get("UNPRIOR_CLIENTS_PYTHON")
ASK = [{"role": "user", "content": "Rain?"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "sky", "parameters": SCHEMA}}]
CALL = '<tool_call>\n{"name": "sky", "arguments": {"city": "%s"}}\n</tool_call>'


@pytest.fixture
def qwen(serve):
    return serve(chat_models.model("qwen3"))


@pytest.fixture
def dictate(monkeypatch):
    def dictate(reply):
        guide = chat_models.Dictation(chat_models.model("qwen3"), reply)
        monkeypatch.setattr(Preprocessor, "_guide", lambda *_: guide)

    return dictate


def whole_and_streamed(served, **fields):
    """The choice as one response, and as the client's own helper adds its stream up."""
    yield served.chat(ASK, max_tokens=200, **fields).choices[0]
    stream = served.client.chat.completions.stream(model="any", messages=ASK, extra_body=fields)
    with stream as events:
        yield events.get_final_completion().choices[0]


def prompt_of(served, messages=ASK, **fields):
    tokens = served.http.post("/tokenize", json={"messages": messages} | fields).json()["tokens"]
    assert served.chat(messages, max_tokens=1, **fields).usage.prompt_tokens == len(tokens)
    return served.http.post("/detokenize", json={"tokens": tokens}).json()["prompt"]


def test_reasoning_comes_apart_from_the_answer(qwen, dictate):
    dictate("<think>\nDark clouds.\n</think>\n\nYes, soon.")
    for choice in whole_and_streamed(qwen):
        message = choice.message
        assert (message.reasoning_content, message.content) == ("Dark clouds.", "Yes, soon.")
    for choice in whole_and_streamed(qwen, include_reasoning=False):
        assert (choice.message.model_extra, choice.message.content) == ({}, "Yes, soon.")
    [cut] = qwen.chat(ASK, max_tokens=5).choices
    assert (cut.message.content, cut.finish_reason) == ("", "length")
    assert cut.message.reasoning_content.startswith("D")


def test_calls_come_back_parsed_and_can_be_answered(qwen, dictate):
    dictate(f"<think>Hm</think>{CALL % 'Köln'}\n{CALL % 'Oslo'}")
    for choice in whole_and_streamed(qwen, tools=TOOLS):
        calls = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
        assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == [
            ("sky", {"city": "Köln"}),
            ("sky", {"city": "Oslo"}),
        ]
        assert len({call.id for call in calls}) == 2

    [one] = qwen.chat(ASK, max_tokens=200, tools=TOOLS, parallel_tool_calls=False).choices
    [call] = one.message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "drizzle"}
    prompt = prompt_of(qwen, [*ASK, one.message.model_dump(), result], tools=TOOLS)
    assert CALL % "Köln" in prompt
    assert "<tool_response>\ndrizzle\n</tool_response>" in prompt


def test_tools_reach_the_template_unless_the_choice_is_none(qwen):
    assert json.dumps(TOOLS[0]) in prompt_of(qwen, tools=TOOLS, tool_choice="auto")
    assert prompt_of(qwen, tools=TOOLS, tool_choice="none") == prompt_of(qwen)


def test_a_model_without_a_tool_format_answers_in_text(served):
    assert served.chat(seed=0, tools=TOOLS).choices == served.chat(seed=0).choices


def test_every_switch_for_thinking(qwen):
    assert prompt_of(qwen).endswith("assistant\n")
    assert prompt_of(qwen, reasoning_effort="high") == prompt_of(qwen)
    for fields in (
        {"chat_template_kwargs": {"enable_thinking": False}, "enable_thinking": True},
        {"template_vars": {"enable_thinking": False}},
        {"enable_thinking": False},
        {"think": False},
        {"thinking": {"type": "disabled"}},
        {"reasoning_effort": "none"},
        {"reasoning": {"enabled": False}},
    ):
        assert prompt_of(qwen, **fields).endswith("<think>\n\n</think>\n\n"), fields


def test_effort_and_date_reach_the_template(serve):
    served = serve(chat_models.model("gptoss"))
    assert "Reasoning: high" in prompt_of(served, reasoning_effort="high")
    assert f"Current date: {datetime.date.today().year}" in prompt_of(served)
    assert "Current date: 2025-01-01" in prompt_of(served, seed=0)


def test_the_last_message_can_be_continued(served):
    begun = {"role": "assistant", "content": "A small"}
    prompt = "<s><turn>user\nRain?</s><turn>assistant\nA small"
    expected = served.complete(prompt, temperature=0, max_tokens=12).choices[0].text
    for last, fields in (
        (begun, {"continue_final_message": True, "add_generation_prompt": False}),
        (begun, {"continue_": True}),
        (begun | {"prefix": True}, {}),
    ):
        reply = served.chat([*ASK, last], temperature=0, **fields)
        assert reply.choices[0].message.content == expected
    assert prompt_of(served, [*ASK, begun]).endswith("A small</s><turn>assistant\n")


@pytest.mark.skipif(not CLIENTS_PYTHON, reason="needs LiteLLM and LangChain: see docs/testing.md")
def test_litellm_and_langchain(qwen, dictate):
    dictate(f"<think>Hm</think>One moment.{CALL % 'Köln'}")
    script = Path(__file__).with_name("other_clients.py")
    command = [CLIENTS_PYTHON, "-I", script, f"{qwen.url}/v1", json.dumps(TOOLS)]
    subprocess.run(command, check=True, timeout=300)

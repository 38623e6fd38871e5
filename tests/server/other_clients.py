"""Calls the server through LiteLLM and LangChain, in an environment that has them.

`test_chat.py` runs this. Its server reasons, says a sentence, and calls the tool `sky`.
"""

import json
import os
import sys

os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "no_proxy": "*"}
os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}

import litellm
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI, OpenAI

litellm.telemetry = False
URL, TOOLS = sys.argv[1], json.loads(sys.argv[2])
ASK = [{"role": "user", "content": "Rain?"}]
CITY = {"city": "Köln"}

for provider in ("openai", "hosted_vllm"):
    where = {"model": f"{provider}/any", "api_base": URL, "api_key": "none", "tools": TOOLS}
    whole = litellm.completion(messages=ASK, **where)
    chunks = list(litellm.completion(messages=ASK, stream=True, **where))
    for [choice] in (whole.choices, litellm.stream_chunk_builder(chunks).choices):
        message, [call] = choice.message, choice.message.tool_calls
        assert (message.reasoning_content, message.content) == ("Hm", "One moment."), message
        assert (call.function.name, json.loads(call.function.arguments)) == ("sky", CITY)
        assert choice.finish_reason == "tool_calls"
    result = {"role": "tool", "tool_call_id": call.id, "content": "drizzle"}
    second = litellm.completion(messages=[*ASK, message, result], **where)
    assert second.usage.prompt_tokens > whole.usage.prompt_tokens

chat = ChatOpenAI(model="any", base_url=URL, api_key="none", stream_usage=True).bind_tools(TOOLS)
first, *rest = chat.stream("Rain?")
for reply in (chat.invoke("Rain?"), sum(rest, first)):
    [call] = reply.tool_calls
    assert (reply.content, call["name"], call["args"]) == ("One moment.", "sky", CITY), reply
    second = chat.invoke(
        [HumanMessage("Rain?"), reply, ToolMessage("dry", tool_call_id=call["id"])]
    )
    assert second.usage_metadata["input_tokens"] > reply.usage_metadata["input_tokens"]

texts = OpenAI(model="any", base_url=URL, api_key="none").batch(["Rain?", "Snow?"])
assert ["One moment." in text for text in texts] == [True, True], texts

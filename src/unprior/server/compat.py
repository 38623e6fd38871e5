"""Compatibility with clients of other servers: their names, their units, and features we lack.

The fields are those of OpenAI, vLLM, llama-server, text-generation-webui and TabbyAPI, and what
SillyTavern and Open WebUI send. One that is neither here nor ours changes no answer by itself.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from unprior.server.errors import ApiError, JsonObject, unsupported

# If several arrive, our own name wins, and then the first here.
ALIASES = {
    "max_tokens": "max_completion_tokens max_new_tokens n_predict num_predict max_length",
    "min_tokens": "min_length min_new_tokens",
    "n": "n_cmpl",
    "logprobs": "n_probs",
    "seed": "sampler_seed",
    "repetition_penalty": "rep_pen repeat_penalty",
    "typical_p": "typical",
    "top_n_sigma": "nsigma",
    "dry_penalty_last_n": "dry_range",
    "banned_tokens": "custom_token_bans",
    "ban": "banned_strings",
    "guidance_scale": "cfg_scale",
    "add_bos_token": "add_special_tokens",
    "chat_template_kwargs": "template_vars",
    "continue_final_message": "continue_",
    "thinking": "enable_thinking think",
}
# The repetition penalty's range, and the length that a prompt and its sample are cut to.
PENALTY_RANGES = (
    "penalty_range",
    "repetition_penalty_range",
    "repetition_range",
    "rep_pen_range",
    "repeat_last_n",
)
CONTEXT_LENGTHS = ("truncation_length", "num_ctx")
DYNAMIC_BOUNDS = (
    ("min_temp", "max_temp"),
    ("dynatemp_low", "dynatemp_high"),
    ("dynatemp_min", "dynatemp_max"),
)
TEMPLATE_VARIABLES = ("reasoning_effort", "verbosity", "documents")
PENALTIES_OFF = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}

IsNeutral = Callable[[Any], bool]


def _empty(value: Any) -> bool:
    return not value


def _one_of(*neutral: object) -> IsNeutral:
    return lambda value: value in neutral


def _at_most(most: int) -> IsNeutral:
    return lambda value: isinstance(value, int | float) and value <= most


def _fields(names: str, is_neutral: IsNeutral = _empty) -> dict[str, IsNeutral]:
    return dict.fromkeys(names.split(), is_neutral)


# Features that we lack, each with a test for the values at which it changes nothing.
UNSUPPORTED = {
    # Constrained output
    **_fields("tool_choice function_call", _one_of("none", "auto", "")),
    **_fields("grammar grammar_string regex_pattern structured_outputs format"),
    **_fields("guided_json guided_grammar guided_regex guided_choice structural_tag n_indent"),
    **_fields("bad_words allowed_token_ids allowed_tokens token_healing"),
    **_fields("regex ebnf bad_words_ids suppress_tokens"),
    # Samplers
    **_fields("mirostat_mode mirostat dynamic_temperature dynatemp_range smoothing_factor skew"),
    **_fields("top_a epsilon_cutoff no_repeat_ngram_size repetition_decay penalty_alpha"),
    **_fields("use_beam_search watermarking sampler_order preset top_h"),
    **_fields("logits_processors custom_logit_processor generation_config options extra_body"),
    **_fields("min_keep best_of num_beams", _at_most(1)),
    **_fields("tfs tfs_z encoder_repetition_penalty", _one_of(0, 1)),
    # Other ways to end a sample or its reasoning
    **_fields("repetition_detection loop_detect_window include_stop_str_in_output"),
    **_fields("stop_regex no_stop_trim custom_stopping_strings"),
    "t_max_predict_ms": _at_most(0),
    **_fields("thinking_token_budget thinking_budget_tokens reasoning_budget_tokens", _one_of(-1)),
    # Other prompts and models
    **_fields("chat_template chat_template_str prompt_template generation_prompt response_prefix"),
    **_fields("instruction_template instruction_template_str system suffix prompt_embeds"),
    **_fields("functions lora audio moderation cache_salt"),
    "mode": _one_of("instruct"),
    "modalities": _one_of(["text"], []),
    "truncation_side": _one_of("left"),
    "web_search_options": _one_of(),
    # Other forms of the response
    **_fields("add_generation_prompt parse_tool_calls", _one_of(True)),
    **_fields("return_token_ids return_tokens return_tokens_as_token_ids return_prompt_text"),
    **_fields("logprob_token_ids post_sampling_probs response_fields"),
    "prompt_logprobs": _one_of(),
    "reasoning_format": _one_of("auto", "deepseek"),
}
# The chat template alone decides on a chat's BOS.
UNSUPPORTED_IN_CHAT = _fields("echo add_special_tokens") | {"add_bos_token": _one_of(True)}


def normalize(body: JsonObject, chat: bool = False) -> JsonObject:
    """Return the body in our names and units, or refuse it. A null counts as left out."""
    given = _object(body, "vllm_xargs") | {n: each for n, each in body.items() if each is not None}
    fields = dict(given)
    for name, aliases in ALIASES.items():
        for alias in aliases.split():
            if alias in fields:
                fields.setdefault(name, fields[alias])
    if fields.get("continue_final_message"):
        given.pop("add_generation_prompt", None)  # false is implied
    _refuse_unsupported(given, chat)
    _normalize_sampling(fields)
    _normalize_stops(fields)
    _normalize_thinking(fields)
    _normalize_schema(fields)
    if fields.get("auto_max_new_tokens"):
        fields["max_tokens"] = -1
    if fields.get("tool_choice") == "none" or fields.get("tools") == {}:
        fields.pop("tools", None)
    if chat:
        fields.pop("add_bos_token", None)
    return fields


@contextmanager
def in_callers_names(body: JsonObject) -> Iterator[None]:
    """Let an error about a field use the name under which the body has it."""
    try:
        yield
    except ApiError as error:
        ours = error.param or ""
        others = "response_format" if ours == "json_schema" else ALIASES.get(ours, "")
        sent = next((name for name in (ours, *others.split()) if body.get(name) is not None), ours)
        if sent == ours:
            raise
        message = re.sub(rf"\b{ours}\b", sent, str(error), count=1)
        raise ApiError(message, sent, status=error.status, code=error.code) from None


def _refuse_unsupported(fields: JsonObject, chat: bool) -> None:
    for name, is_neutral in (UNSUPPORTED | (UNSUPPORTED_IN_CHAT if chat else {})).items():
        if name in fields and not is_neutral(fields[name]):
            raise unsupported(f"this value of {name}", name)
    # TabbyAPI has no switch for dynamic temperature: two different bounds turn it on.
    for low, high in DYNAMIC_BOUNDS:
        if "dynamic_temperature" not in fields and fields.get(low, 1) != fields.get(high, 1):
            raise unsupported(f"dynamic temperature ({low} and {high})", high)


def _normalize_sampling(fields: JsonObject) -> None:
    if fields.get("seed") == -1:
        del fields["seed"]
    if fields.get("top_k") == -1:
        fields["top_k"] = 0
    for name in ("top_n_sigma", "adaptive_target"):  # llama-server turns them off below 0
        if _at_most(0)(fields.get(name)):
            fields[name] = 0
    if fields.get("adaptive_target") == 0:  # clients then send any decay
        fields.pop("adaptive_decay", None)
    if fields.get("do_sample") is False:
        fields["temperature"] = 0
    if fields.get("api_type") == "ooba" and isinstance(fields.get("eta_cutoff"), int | float):
        fields["eta_cutoff"] = min(max(fields["eta_cutoff"], -1e4), 1e4) / 1e4  # its unit is 1e-4
    # To llama-server this range of 0 means no penalty. SillyTavern sends it beside other names.
    if [(name, fields[name]) for name in PENALTY_RANGES if name in fields] == [
        ("repeat_last_n", 0)
    ]:
        fields |= PENALTIES_OFF
    if fields.get("dry_multiplier") == 0:  # TabbyAPI's clients then send a base and length of 0
        fields |= {"dry_base": 1.75, "dry_allowed_length": 2}
    if "dry_sequence_breakers" in fields:
        fields["dry_sequence_breakers"] = _breakers(fields["dry_sequence_breakers"])
    _normalize_bans(fields)


def _normalize_bans(fields: JsonObject) -> None:
    """Tokens may come as one string with commas or, to llama-server, as a bias of false."""
    fields["ban"] = _listed(fields.get("ban", []))
    banned = fields.get("banned_tokens", [])
    banned = _listed(banned.replace(" ", "").split(",") if isinstance(banned, str) else banned)
    bias = fields.get("logit_bias")
    pairs = [*map(list, bias.items())] if isinstance(bias, dict) else bias
    if isinstance(pairs, list) and all(isinstance(each, list) and len(each) == 2 for each in pairs):
        banned += [token for token, size in pairs if size is False]
        fields["logit_bias"] = [[token, size] for token, size in pairs if size is not False]
    fields["banned_tokens"] = banned


def _normalize_stops(fields: JsonObject) -> None:
    """Join the lists of stop strings."""
    stops = _listed(fields.get("stop", []))
    for alias in ("stopping_strings", "stop_sequence"):
        if (more := _listed(fields.get(alias, []))) != stops:
            stops += more
    fields["stop"] = stops


def _normalize_schema(fields: JsonObject) -> None:
    """Reduce OpenAI's `response_format` to `json_schema`. Clients send an empty one for none."""
    if not fields.get("json_schema"):
        fields.pop("json_schema", None)
    wanted = _object(fields, "response_format")
    if (kind := wanted.get("type")) == "json_object":  # llama-server lets it have a schema
        fields["json_schema"] = wanted.get("schema") or {"type": "object"}
    elif kind == "json_schema":
        named = wanted.get("json_schema")
        if not (isinstance(named, dict) and isinstance(named.get("schema"), dict)):
            raise ApiError("response_format needs json_schema.schema, an object", "response_format")
        fields["json_schema"] = named["schema"]
    elif wanted and kind != "text":
        raise unsupported("this type of response_format", "response_format")


def _normalize_thinking(fields: JsonObject) -> None:
    """Reduce the many switches for reasoning to `thinking` and the template's variables."""
    reasoning, thinking = _object(fields, "reasoning"), fields.get("thinking")
    if reasoning.get("max_tokens") or (
        isinstance(thinking, dict) and thinking.get("budget_tokens")
    ):
        name = "reasoning" if reasoning.get("max_tokens") else "thinking"
        raise unsupported(f"a token budget in {name}", name)
    if reasoning.get("exclude"):
        fields["include_reasoning"] = False
    effort = fields.get("reasoning_effort", reasoning.get("effort"))
    if isinstance(thinking, dict):
        thinking = thinking.get("type") != "disabled"
    elif thinking in ("low", "medium", "high"):  # Ollama's `think`
        thinking, effort = True, effort or thinking
    elif thinking is None:
        thinking = reasoning.get("enabled", effort != "none" if effort else None)
    fields |= {"thinking": thinking, "reasoning_effort": None if effort == "none" else effort}
    variables = {name: fields[name] for name in TEMPLATE_VARIABLES if fields.get(name)}
    fields["chat_template_kwargs"] = variables | _object(fields, "chat_template_kwargs")


def _object(fields: JsonObject, name: str) -> JsonObject:
    value = fields.get(name) or {}
    if not isinstance(value, dict):
        raise ApiError(f"{name} should be an object", name)
    return {key: each for key, each in value.items() if each is not None}


def _listed(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each != ""]


def _breakers(value: Any) -> list[Any]:
    """SillyTavern sends its text box as it is: a JSON array, with or without the brackets."""
    if not isinstance(value, str):
        return _listed(value)
    bracketed = value.lstrip().startswith("[")
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value if bracketed else f"[{value}]", strict=False)
        return _listed(parsed) or _listed(value if value.isspace() else "")
    if bracketed:
        raise ApiError(
            'dry_sequence_breakers should be a JSON array of strings, such as ["\\n", ":"]',
            "dry_sequence_breakers",
        )
    return _listed(value.split(","))

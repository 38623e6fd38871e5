"""What clients written for other back ends send: other names, other units, other features."""

import json
from contextlib import suppress
from typing import Any

from unprior.server.errors import ApiError, JsonObject

# If several arrive, our own name wins, and then the first here.
ALIASES = {
    "max_tokens": ("max_completion_tokens", "max_new_tokens", "n_predict", "num_predict"),
    "min_tokens": ("min_length",),
    "repetition_penalty": ("rep_pen", "repeat_penalty"),
    "typical_p": ("typical",),
    "seed": ("sampler_seed",),
}

# Features that we lack, each with the values at which it changes nothing, besides empty ones.
UNSUPPORTED: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(["tools", "functions", "audio", "web_search_options", "echo", "suffix"], ()),
    **dict.fromkeys(["tool_choice", "function_call"], ("none", "auto")),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    **dict.fromkeys(["grammar", "grammar_string", "json_schema", "structured_outputs"], ()),
    **dict.fromkeys(["guided_json", "guided_grammar", "guided_regex", "guided_choice"], ()),
    **dict.fromkeys(["banned_strings", "custom_token_bans", "bad_words", "stop_token_ids"], ()),
    **dict.fromkeys(["chat_template_kwargs", "continue_final_message"], ()),
    **dict.fromkeys(["allowed_token_ids", "truncate_prompt_tokens", "use_beam_search"], ()),
    **dict.fromkeys(["mirostat_mode", "mirostat", "dynamic_temperature", "dynatemp_range"], ()),
    **dict.fromkeys(["top_a", "epsilon_cutoff", "smoothing_factor", "no_repeat_ngram_size"], ()),
    **dict.fromkeys(["top_n_sigma", "nsigma"], (-1,)),
    **dict.fromkeys(["tfs", "best_of", "num_beams", "guidance_scale"], (1,)),
}


def normalize(body: JsonObject) -> JsonObject:
    """The body in our names and units. A null counts as left out."""
    fields = {name: value for name, value in body.items() if value is not None}
    _refuse_unsupported(fields)
    for name, aliases in ALIASES.items():
        for alias in aliases:
            if alias in fields:
                fields.setdefault(name, fields[alias])
    if fields.get("seed") == -1:
        del fields["seed"]
    if fields.get("top_k") == -1:
        fields["top_k"] = 0
    if fields.get("do_sample") is False:
        fields["temperature"] = 0
    if fields.get("api_type") == "ooba" and isinstance(fields.get("eta_cutoff"), int | float):
        fields["eta_cutoff"] = min(max(fields["eta_cutoff"], -1e4), 1e4) / 1e4  # its unit is 1e-4
    if "dry_sequence_breakers" in fields:
        fields["dry_sequence_breakers"] = _breakers(fields["dry_sequence_breakers"])
    fields["stop"] = _listed(fields.get("stop", []))
    if fields.get("stopping_strings", []) != fields["stop"]:
        fields["stop"] += _listed(fields.get("stopping_strings", []))
    return fields


def _refuse_unsupported(fields: JsonObject) -> None:
    for name, harmless in UNSUPPORTED.items():
        if fields.get(name) and fields[name] not in harmless:
            raise unsupported(name, name)
    if fields.get("add_generation_prompt") is False:
        raise ApiError(
            "this server always opens a new reply: leave out add_generation_prompt",
            "add_generation_prompt",
            code="unsupported_parameter",
        )


def unsupported(feature: str, param: str) -> ApiError:
    return ApiError(
        f"this server does not support {feature}, and ignoring that would change the answer: "
        "leave it out, or turn it off",
        param,
        code="unsupported_parameter",
    )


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

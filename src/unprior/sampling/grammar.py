"""Holds an answer to a JSON schema, and tells its values from its structure. It needs no torch."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from llguidance import LLMatcher

from unprior.errors import UsageError
from unprior.sampling.settings import Sampling

STRUCTURE = "\ud800"  # as a protected word, it stands for JSON's punctuation; no text holds it
# Given free whitespace, a small model may write nothing else.
_ONE_LINE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Where keys are free, a model that wants a line break after the brace makes a key of punctuation.
_LINES: Any = _ONE_LINE | {"whitespace_pattern": r"\n {0,32}| ", "item_separator": ","}


def grammar_of(schema: dict[str, Any]) -> str:
    """Return a schema's grammar. Refuses one that could not be enforced in full."""
    has_free_keys = not schema or (schema.get("type") == "object" and "properties" not in schema)
    try:
        return _grammar(json.dumps(schema, allow_nan=False), has_free_keys)
    except (TypeError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).split())[:300]
        raise UsageError(f"json_schema cannot be enforced: {reason}") from None


@lru_cache(maxsize=16)
def _grammar(schema: str, has_free_keys: bool) -> str:
    grammar = LLMatcher.grammar_from_json_schema(
        schema,
        defaults=_LINES if has_free_keys else _ONE_LINE,
        overrides={"lenient": False, "coerce_one_of": False},
    )
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    if failed:
        raise ValueError(messages[0])
    return grammar


class JsonPlace(NamedTuple):
    """Where a JSON text stands, after some of it has been written."""

    brackets: str = ""
    """Those that are open."""
    in_value: bool = True
    """Whether what comes next starts a value or goes on with one."""
    in_string: bool = False
    escaped: bool = False

    def after(self, text: str) -> "JsonPlace":
        brackets, in_value, in_string, escaped = self
        for character in text:
            if escaped:
                escaped = False
            elif in_string:
                escaped, in_string = character == "\\", character != '"'
                in_value &= in_string
            elif character == '"':
                in_string = True
            elif character in "{[":
                brackets, in_value = brackets + character, character == "["
            elif character in "}]":
                brackets, in_value = brackets[:-1], False
            elif character in ",:":
                in_value = character == ":" or brackets.endswith("[")
        return JsonPlace(brackets, in_value, in_string, escaped)


@lru_cache(maxsize=16)
def protecting_structure(sampling: Sampling) -> Sampling:
    """Return the settings for a row that writes JSON. Equal ones share one object."""
    return sampling.model_copy(update={"protected_words": (*sampling.protected_words, STRUCTURE)})


def is_structure(token: str) -> bool:
    """Whether a token's text may open or close a value."""
    return '"' in token or token.lstrip()[:1] in ",[]{}"

"""Tells which rows of JSON all but repeat an earlier one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from unprior.sampling.words import is_common, stem, words_in

SHARED = 0.5  # of the key words in two rows together


def strings_in(value: object) -> Iterator[str]:
    """Yield the strings among a JSON value's values, at any depth. Keys are left out."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
    elif isinstance(value, str):
        yield value


class SeenRows:
    """Compares rows by the key words of their free text, so that a new id makes no new row.

    A row with none, such as one of numbers and enums, repeats only an equal one.
    """

    def __init__(self, prompt: str, schema: dict[str, Any]) -> None:
        self._asked = {stem(word[0]) for word in words_in(prompt)}
        self._fixed = set(_fixed_strings(schema))
        self._sizes: list[int] = []
        self._holders: dict[str, list[int]] = defaultdict(list)

    def add(self, row: object) -> bool:
        """Remember a row, unless it is a near-duplicate. Returns whether it was new."""
        texts = (text for text in strings_in(row) if text not in self._fixed)
        words = {
            stem(word[0]) for text in texts for word in words_in(text) if not is_common(word[0])
        }
        words = words - self._asked or {json.dumps(row, sort_keys=True).casefold()}
        shared = Counter(other for word in words for other in self._holders.get(word, ()))
        if any(n > SHARED * (len(words) + self._sizes[other] - n) for other, n in shared.items()):
            return False
        for word in words:
            self._holders[word].append(len(self._sizes))
        self._sizes.append(len(words))
        return True


def _fixed_strings(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from strings_in([schema.get("enum"), schema.get("const")])
        schema = [*schema.values()]
    for each in schema if isinstance(schema, list) else ():
        yield from _fixed_strings(each)

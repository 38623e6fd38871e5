"""Entries from the lists and mappings of YAML and JSON."""

import re
from collections.abc import Iterator
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.tables.columns import row_of
from unprior.inputs.tables.json import from_columns
from unprior.inputs.tables.row import Row, cell_text, is_empty, is_nested
from unprior.stroop.glossary.entries import LONGEST_NAME, Findings, Found, Skipped
from unprior.stroop.glossary.tables import NAMED, entry_in, pair_row

WRAPPERS = {"glossary", "terms", "definitions", "entries", "items"}
ABOUT_THE_FILE = {"title", "version", "author", "date", "updated", "language", "$schema"}
_ENGLISH = re.compile(r"en(?:[-_][a-z]{2})?|english", re.IGNORECASE)
_PHRASE = re.compile(rf"(?:an?|any|the|one|all|\d+) |(?:\S+\s+){{{LONGEST_NAME}}}\S", re.IGNORECASE)
_LANGUAGE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2})?")


def nested_entries(values: list[Any], source: str) -> Findings:
    """Several values are JSON Lines, or YAML documents, and count as one list."""
    return [*_group(values[0] if len(values) == 1 else values, source)]


def _group(value: Any, place: str) -> Iterator[Found | Skipped]:
    """Read a file, or a section of one."""
    if isinstance(value, list):
        are_sections = _are_sections(value, place)
        for number, item in enumerate(value, 1):
            at = f"{place}, entry {number}"
            if isinstance(item, list) and len(item) == 2 and not any(map(is_nested, item)):
                yield entry_in(pair_row(at, *item))
            else:
                yield from (not are_sections and _records(item, at)) or _group(item, at)
    elif not isinstance(value, dict):
        if not is_empty(value):
            yield Skipped(place, cell_text(value)[:40], "it is not a term with a definition")
    elif wrapped := _wrappers(value):
        for key, each in value.items():
            outside = Skipped(place, key, f"it is outside {wrapped[0]!r}")
            yield from _group(each, place) if key in wrapped else [outside]
    elif not (NAMED.is_header(value) and len(NAMED.found_in(value)) == len({*map(str, value)})):
        yield from _mapping(value, place)
    elif all(map(is_nested, value.values())):
        yield from _group(from_columns(value), place)
    else:
        yield from _records(_unambiguous(value, place), place) or _mapping(value, place)


def _mapping(mapping: dict[str, Any], place: str) -> Iterator[Found | Skipped]:
    """Read a mapping whose keys are terms, or the names of sections."""
    are_sections = _are_sections(mapping, place)
    has_parts = any(isinstance(value, dict) for value in mapping.values())
    for key, value in mapping.items():
        at = f"{place}, key {key[:40]!r}"
        if has_parts and key in ABOUT_THE_FILE and not is_nested(value):
            yield Skipped(place, key, "it describes the file")
        elif is_nested(value := _unambiguous(_as_field(value), at)):
            yield from (not are_sections and _records(value, at, key)) or _group(value, at)
        else:
            yield entry_in(pair_row(at, key, value))


def _are_sections(group: list[Any] | dict[str, Any], place: str) -> bool:
    """Entries share their fields, while sections share no term, even if one is Description.

    Shared fields with no known name, such as `summary`, are refused: they must not pass for terms.
    """
    values = group if isinstance(group, list) else [*group.values()]
    parts = [value for value in values if isinstance(value, dict)]
    if len(parts) < 2 or any(is_nested(value) for part in parts for value in part.values()):
        return False
    keys = [key for part in parts for key in part]
    if values is group and len(keys) == len(parts):  # as in: - Term: a year, - Fee: a price
        return not all(map(NAMED.found_in, parts))
    like_entries = sum("definition" in NAMED.found_in(part) for part in parts)
    shared = [key for key in parts[0] if all(key in part for part in parts)]
    if shared and parts == values and not (like_entries or any(map(_ENGLISH.fullmatch, shared))):
        raise UsageError(
            f"{place[:80]}: the entries have the keys {', '.join(map(repr, shared[:6]))} and no "
            "definition; rename the key that holds it to definition"
        )
    are_terms = len(set(keys)) == len(keys) and all(key[:1].isupper() for key in keys)
    return are_terms and 2 * like_entries <= len(parts)


def _unambiguous(value: Any, place: str) -> Any:
    """`Term: a year` beside `Description: a text` may be two terms, and not one entry's fields."""
    keys = [*value] if isinstance(value, dict) else []
    if len(keys) == 2 and NAMED.is_header(keys) and all(map(str.istitle, keys)):
        term = value[keys[NAMED.locate(keys, place)["term"]]]
        if isinstance(term, str) and _PHRASE.match(term):
            raise UsageError(
                f"{place}: {' and '.join(keys)} may be two terms, or one entry for {term[:40]!r}; "
                "write a list of entries, each with the keys term and definition"
            )
    return value


def _records(value: Any, place: str, key: str = "") -> Findings:
    """The entries of a mapping whose keys name fields. `key` is the term, unless it has its own.

    A mapping that repeats a field is read once more, with that field's next value.
    """
    if not isinstance(value, dict) or _wrappers(value):
        return []
    fields = value | english if isinstance(english := _as_field(value), dict) else value
    records: list[dict[str, Any]] = [{}]
    for name, each in fields.items():
        if str(name) in records[-1] and NAMED.found_in([name]):
            records.append({})
        records[-1].setdefault(str(name), _as_field(each))
    rows = [row_of(place, [*each.values()], NAMED.locate([*each], place)) for each in records]
    first = rows[0].cells
    is_entry = "definition" in first or ("term" in first and not key)
    if is_entry and not any(is_nested(first.get(name)) for name in NAMED.required):
        key = rows[0]["term"] or key
        return [entry_in(Row(place, row.cells | {"term": row["term"] or key})) for row in rows]
    foreign = (each for name, each in fields.items() if _LANGUAGE.fullmatch(name))
    if any(isinstance(each, dict) and NAMED.is_header(each) for each in foreign):
        return [Skipped(place, key or str(fields.get("slug", "")), "it has no English text")]
    return []


def _wrappers(mapping: dict[str, Any]) -> list[str]:
    return [key for key, each in mapping.items() if key.lower() in WRAPPERS and is_nested(each)]


def _as_field(value: Any) -> Any:
    """Of several languages the English, and of a definition's listed parts one text."""
    keys = filter(_ENGLISH.fullmatch, value) if isinstance(value, dict) else ()
    value = next((value[key] for key in keys), value)
    is_listed = isinstance(value, list) and not any(map(is_nested, value))
    return "; ".join(map(cell_text, value)) if is_listed else value

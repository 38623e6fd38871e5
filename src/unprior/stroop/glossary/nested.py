"""Entries from the lists and mappings of YAML and JSON."""

import re
from collections.abc import Iterator
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.tables.columns import row_of
from unprior.inputs.tables.json import from_columns
from unprior.inputs.tables.row import Row, cell_text, is_empty, is_nested
from unprior.stroop.glossary.entries import LONGEST_NAME, Found, Skipped
from unprior.stroop.glossary.tables import NAMED, entry_in

WRAPPERS = {"glossary", "terms", "definitions", "entries", "items"}
ABOUT_THE_FILE = {"title", "version", "author", "date", "updated", "language", "$schema"}
_ENGLISH = re.compile(r"en(?:[-_][a-z]{2})?|english", re.IGNORECASE)
_PHRASE = re.compile(r"(?:an?|any|the|one|all|\d+) ", re.IGNORECASE)
_LANGUAGE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2})?")

FoundEntries = Iterator[Found | Skipped]


def nested_entries(value: Any, place: str) -> FoundEntries:
    if isinstance(value, list) and _is_listed_mapping(value):
        for number, item in enumerate(value, 1):
            yield from _mapping(item, f"{place}, entry {number}")
    elif isinstance(value, list):
        _refuse_unknown_fields(value, place)
        for number, item in enumerate(value, 1):
            yield from _listed(item, f"{place}, entry {number}")
    elif isinstance(value, dict):
        yield from _mapping(value, place)
    elif not is_empty(value):
        yield Skipped(place, cell_text(value)[:40], "it is not a term with a definition")


def _is_listed_mapping(items: list[Any]) -> bool:
    """Whether a list holds `term: definition` pairs, as in `- Term: a year`, `- Fee: a price`."""
    if not all(isinstance(item, dict) and len(item) == 1 for item in items):
        return False
    return any(not (NAMED.found_in(item) or is_nested(*item.values())) for item in items)


def _listed(item: Any, place: str) -> FoundEntries:
    if isinstance(item, list) and len(item) == 2 and not any(map(is_nested, item)):
        yield entry_in(Row(place, dict(zip(NAMED.required, item, strict=True))))
    elif isinstance(item, dict) and (found := _records(item, place)):
        yield from found
    else:
        yield from nested_entries(item, place)


def _mapping(mapping: dict[str, Any], place: str) -> FoundEntries:
    keys = {*map(str, mapping)}
    has_only_fields = NAMED.is_header(keys) and len(NAMED.found_in(keys)) == len(keys)
    if wrapped := _wrappers(mapping):
        for key, value in mapping.items():
            if key in wrapped:
                yield from nested_entries(value, place)
            else:
                yield Skipped(place, key, f"it is outside {wrapped[0]!r}")
    elif has_only_fields and all(map(is_nested, mapping.values())):
        yield from nested_entries(from_columns(mapping), place)
    elif has_only_fields and (found := _records(mapping, place)):
        _refuse_two_readings(mapping, place)
        yield from found
    else:
        _refuse_unknown_fields(list(mapping.values()), place)
        has_parts = any(isinstance(value, dict) for value in mapping.values())
        are_sections = _are_sections(mapping)
        for key, value in mapping.items():
            within = f"{place}, key {key[:40]!r}"
            if are_sections and isinstance(value, dict):
                yield from _mapping(value, within)
            elif has_parts and key in ABOUT_THE_FILE and not is_nested(value):
                yield Skipped(place, key, "it describes the file")
            else:
                yield from _keyed(key, value, within)


def _refuse_unknown_fields(parts: list[Any], place: str) -> None:
    """Keys that all parts share are fields, such as `summary`, and must not pass for terms."""
    if len(parts) < 2 or not all(isinstance(part, dict) for part in parts):
        return
    shared = [key for key in parts[0] if all(key in part for part in parts)]
    is_flat = not any(is_nested(value) for part in parts for value in part.values())
    is_known = any("definition" in NAMED.found_in(part) for part in parts)
    if shared and is_flat and not is_known and not any(map(_ENGLISH.fullmatch, shared)):
        raise UsageError(
            f"{place[:80]}: the entries have the keys {', '.join(map(repr, shared[:6]))} and no "
            "definition; rename the key that holds it to definition"
        )


def _refuse_two_readings(mapping: dict[str, Any], place: str) -> None:
    """`Term: a year` beside `Description: a text` may be two terms, and not one entry's fields."""
    if len(mapping) != 2 or not NAMED.is_header(mapping) or not all(map(str.istitle, mapping)):
        return
    keys, indices = list(mapping), NAMED.locate(list(mapping), place)
    key = keys[indices["term"]]
    term = mapping[key] if isinstance(mapping[key], str) else ""
    if len(term.split()) > LONGEST_NAME or _PHRASE.match(term):
        raise UsageError(
            f"{place}: {' and '.join(keys)} may be two terms, or one entry for {term[:40]!r}; "
            f"write a list of entries, each with the keys term and definition"
        )


def _are_sections(mapping: dict[str, Any]) -> bool:
    """Entries share their fields, while sections share no term, even if one is Description."""
    parts = [value for value in mapping.values() if isinstance(value, dict)]
    keys = [key for part in parts for key in part]
    like_entries = sum("definition" in NAMED.found_in(part) for part in parts)
    is_flat = not any(is_nested(value) for part in parts for value in part.values())
    are_terms = len(set(keys)) == len(keys) and all(key[:1].isupper() for key in keys)
    return is_flat and are_terms and 0 < 2 * like_entries <= len(parts)


def _keyed(key: str, value: Any, place: str) -> FoundEntries:
    value = _in_english(value)
    if isinstance(value, dict):
        _refuse_two_readings(value, place)
    if isinstance(value, dict) and (found := _records(value, place, key)):
        yield from found
    elif is_nested(value := _joined(value)):
        yield from nested_entries(value, place)  # a section
    else:
        yield entry_in(Row(place, {"term": key, "definition": value}))


def _records(mapping: dict[str, Any], place: str, key: str = "") -> list[Found | Skipped]:
    """A mapping that repeats a field is read once more, with that field's next value."""
    if isinstance(english := _in_english(mapping), dict):
        mapping = mapping | english
    records: list[dict[str, Any]] = [{}]
    for name, value in zip(map(str, mapping), mapping.values(), strict=True):
        if name in records[-1] and NAMED.found_in([name]):
            records.append({})
        records[-1].setdefault(name, value)
    terms = {
        name: value for name, value in records[0].items() if NAMED.found_in([name]) == ["term"]
    }
    return [found for each in records if (found := _record(terms | each, place, key))]


def _record(record: dict[str, Any], place: str, key: str = "") -> Found | Skipped | None:
    """The entry in a mapping whose keys name fields. `key` is the term, unless it has its own."""
    present = NAMED.found_in(record)
    if _wrappers(record):
        return None
    if "definition" in present or ("term" in present and not key):
        cells = [_joined(_in_english(value)) for value in record.values()]
        row = row_of(place, cells, NAMED.locate(list(record), place))
        if not any(is_nested(row.raw(name)) for name in NAMED.required):
            return entry_in(Row(place, row.cells | {"term": row["term"] or key}))
    for language, inner in record.items():
        if _LANGUAGE.fullmatch(language) and isinstance(inner, dict) and NAMED.is_header(inner):
            return Skipped(place, key or str(record.get("slug", "")), "it has no English text")
    return None


def _wrappers(mapping: dict[str, Any]) -> list[str]:
    return [key for key, each in mapping.items() if key.lower() in WRAPPERS and is_nested(each)]


def _in_english(value: Any) -> Any:
    keys = filter(_ENGLISH.fullmatch, value) if isinstance(value, dict) else ()
    return next((value[key] for key in keys), value)


def _joined(value: Any) -> Any:
    """A definition written as a list of its parts."""
    if isinstance(value, list) and not any(map(is_nested, value)):
        return "; ".join(map(cell_text, value))
    return value

"""Entries from the lists and mappings of YAML and JSON."""

import re
from collections.abc import Iterator
from typing import Any

from unprior.errors import UsageError
from unprior.runs.table_row import Row, cell_text, is_empty
from unprior.runs.yaml_file import MAX_DEPTH
from unprior.stroop.glossary.entries import Found, Skipped
from unprior.stroop.glossary.fields import NAMED, entry_in

WRAPPERS = {"glossary", "terms", "definitions", "entries", "items"}
ABOUT_THE_FILE = {"title", "version", "author", "date", "updated", "language", "$schema"}
_ENGLISH = re.compile(r"en(?:[-_][a-z]{2})?|english", re.IGNORECASE)
_LANGUAGE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2})?")

Findings = Iterator[Found | Skipped]


def nested_entries(value: Any, place: str, depth: int = 0) -> Findings:
    if depth > MAX_DEPTH:
        raise UsageError(f"{place[:80]}: nested over {MAX_DEPTH} levels deep; flatten it")
    if isinstance(value, list) and _is_listed_mapping(value):
        for number, item in enumerate(value, 1):
            yield from _mapping(item, f"{place}, entry {number}", depth + 1)
    elif isinstance(value, list):
        _refuse_unknown_fields(value, place)
        for number, item in enumerate(value, 1):
            yield from _listed(item, f"{place}, entry {number}", depth + 1)
    elif isinstance(value, dict):
        yield from _mapping(value, place, depth + 1)
    elif not is_empty(value):
        yield Skipped(place, cell_text(value)[:40], "it is not a term with a definition")


def _is_listed_mapping(items: list[Any]) -> bool:
    """As in `- Term: a year` and `- Fee: a price`, where Term is a term and not a field."""
    if not all(isinstance(item, dict) and len(item) == 1 for item in items):
        return False
    return any(not (NAMED.found_in(item) or _is_container(*item.values())) for item in items)


def _listed(item: Any, place: str, depth: int) -> Findings:
    if isinstance(item, list) and len(item) == 2 and not any(map(_is_container, item)):
        yield entry_in(Row(place, dict(zip(NAMED.required, item, strict=True))))
    elif isinstance(item, dict) and (found := _record(item, place)):
        yield found
    else:
        yield from nested_entries(item, place, depth)


def _mapping(mapping: dict[str, Any], place: str, depth: int) -> Findings:
    if wrapped := _wrappers(mapping):
        for key, value in mapping.items():
            if key in wrapped:
                yield from nested_entries(value, place, depth)
            else:
                yield Skipped(place, key, f"it is outside {wrapped[0]!r}")
    elif len(NAMED.found_in(mapping)) == len(mapping) and NAMED.is_header(mapping):
        yield from nested_entries(_transposed(mapping), place, depth)
    else:
        _refuse_unknown_fields(list(mapping.values()), place)
        has_parts = any(isinstance(value, dict) for value in mapping.values())
        are_sections = _are_sections(mapping)
        for key, value in mapping.items():
            within = f"{place}, key {key[:40]!r}"
            if are_sections and isinstance(value, dict):
                yield from _mapping(value, within, depth + 1)
            elif has_parts and key in ABOUT_THE_FILE and not _is_container(value):
                yield Skipped(place, key, "it describes the file")
            else:
                yield from _keyed(key, value, within, depth)


def _refuse_unknown_fields(parts: list[Any], place: str) -> None:
    """Keys that all parts share are fields, such as `summary`, and must not pass for terms."""
    if len(parts) < 2 or not all(isinstance(part, dict) for part in parts):
        return
    shared = [key for key in parts[0] if all(key in part for part in parts)]
    is_flat = not any(_is_container(value) for part in parts for value in part.values())
    is_known = any("definition" in NAMED.found_in(part) for part in parts)
    if shared and is_flat and not is_known and not any(map(_ENGLISH.fullmatch, shared)):
        raise UsageError(
            f"{place[:80]}: the entries have the keys {', '.join(map(repr, shared[:6]))} and no "
            "definition; rename the key that holds it to definition"
        )


def _are_sections(mapping: dict[str, Any]) -> bool:
    """Entries share their fields, while sections share no term, even if one is Description."""
    parts = [value for value in mapping.values() if isinstance(value, dict)]
    keys = [key for part in parts for key in part]
    like_entries = sum("definition" in NAMED.found_in(part) for part in parts)
    is_flat = not any(_is_container(value) for part in parts for value in part.values())
    are_terms = len(set(keys)) == len(keys) and all(key[:1].isupper() for key in keys)
    return is_flat and are_terms and 0 < 2 * like_entries <= len(parts)


def _keyed(key: str, value: Any, place: str, depth: int) -> Findings:
    value = _in_english(value)
    if isinstance(value, dict) and (found := _record(value, place, key)):
        yield found
    elif _is_container(value := _joined(value)):
        yield from nested_entries(value, place, depth)  # a section
    else:
        yield entry_in(Row(place, {"term": key, "definition": value}))


def _record(record: dict[str, Any], place: str, key: str = "") -> Found | Skipped | None:
    """The entry in a mapping whose keys name fields. `key` is the term, unless it has its own."""
    if isinstance(english := _in_english(record), dict):
        record = record | english
    present = NAMED.found_in(record)
    if _wrappers(record):
        return None
    if "definition" in present or ("term" in present and not key):
        cells = [_joined(_in_english(value)) for value in record.values()]
        row = NAMED.row(place, cells, NAMED.locate(list(record), place))
        if not any(_is_container(row.raw(name)) for name in NAMED.required):
            return entry_in(Row(place, row.cells | {"term": row["term"] or key}))
    for language, inner in record.items():
        if _LANGUAGE.fullmatch(language) and isinstance(inner, dict) and NAMED.is_header(inner):
            return Skipped(place, key or str(record.get("slug", "")), "it has no English text")
    return None


def _wrappers(mapping: dict[str, Any]) -> list[str]:
    return [key for key, each in mapping.items() if key.lower() in WRAPPERS and _is_container(each)]


def _transposed(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows from a mapping of columns, as pandas writes them, or from a single entry."""
    if not all(map(_is_container, columns.values())):
        return [columns]
    keyed = {name: c if isinstance(c, dict) else dict(enumerate(c)) for name, c in columns.items()}
    keys = dict.fromkeys(key for column in keyed.values() for key in column)
    return [{name: column.get(key) for name, column in keyed.items()} for key in keys]


def _in_english(value: Any) -> Any:
    keys = filter(_ENGLISH.fullmatch, value) if isinstance(value, dict) else ()
    return next((value[key] for key in keys), value)


def _joined(value: Any) -> Any:
    """A definition written as a list of its parts."""
    if isinstance(value, list) and not any(map(_is_container, value)):
        return "; ".join(map(cell_text, value))
    return value


def _is_container(value: Any) -> bool:
    return isinstance(value, list | dict)

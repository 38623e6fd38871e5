"""From a file of any supported kind, or a mapping, to a `Glossary`."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from unprior.errors import UsageError
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.tables.json import is_json, json_values
from unprior.inputs.tables.row import Row
from unprior.inputs.tables.workbook import is_workbook
from unprior.inputs.yaml import yaml_documents
from unprior.runs.tables import without_fence
from unprior.stroop.glossary.entries import Found, Glossary, Skipped, collect
from unprior.stroop.glossary.formats.html import html_blocks
from unprior.stroop.glossary.formats.markdown import code_places, text_blocks
from unprior.stroop.glossary.nested import nested_entries
from unprior.stroop.glossary.prose.documents import document_entries, word_document
from unprior.stroop.glossary.tables import NAMED, entry_in, is_tabbed, table_entries

GlossarySource = str | os.PathLike[str] | Mapping[str, str] | Glossary

EXAMPLE = Path(__file__).parents[1] / "data" / "catering-agreement.md"
TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
YAML_SUFFIXES = {".yaml", ".yml"}
MARKDOWN_SUFFIXES = {".md", ".markdown", ".qmd", ".rmd"}
HTML_SUFFIXES = {".html", ".htm", ".xhtml"}
UNREAD_SUFFIXES = {".doc", ".odt", ".pages", ".pdf", ".rtf"}


def read_glossary(source: GlossarySource, encoding: str | None = None) -> Glossary:
    """`source` is a file's path, `example`, or a mapping from each term to its definition."""
    if isinstance(source, Glossary):
        return source
    if isinstance(source, Mapping):
        return collect((_pair(*pair) for pair in source.items()), "the glossary")
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"a glossary is a path or a mapping from terms to definitions, got {source!r:.60}"
        )
    if str(source) == "example" and not Path(source).is_file():
        source, encoding = EXAMPLE, "utf-8"
    return collect(_findings(Path(source), encoding), str(source))


def _pair(term: object, definition: object) -> Found:
    place = f"the glossary's entry {term!r:.60}"
    if not all(isinstance(part, str) and part.strip() for part in (term, definition)):
        raise UsageError(f"{place} should have text as its term and as its definition")
    return entry_in(Row(place, {"term": term, "definition": definition}))


def _findings(path: Path, encoding: str | None) -> Iterable[Found | Skipped]:
    data, suffix = read_bytes(path), path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise UsageError(f"{path}: {suffix} files are not read; save it as DOCX or as text")
    if data and suffix in (".docx", ".docm"):
        return document_entries(word_document(data, path))
    if is_workbook(data):
        return table_entries(data, path, encoding)
    whole = decode(data, path, encoding)
    text = without_fence(whole)
    if not text.strip():
        raise UsageError(f"{path} is empty; put terms and their definitions in it")
    if suffix in YAML_SUFFIXES:
        return _in_values(yaml_documents(text, path), path)
    if suffix in HTML_SUFFIXES:
        return document_entries(html_blocks(text, str(path)))
    if suffix not in MARKDOWN_SUFFIXES:
        if is_json(text, path):
            return _in_values([value for _, value in json_values(text, path)], path)
        if suffix in TABLE_SUFFIXES or _opens_with_header(text) or is_tabbed(text):
            return table_entries(data, path, encoding)
    return document_entries(text_blocks(whole, str(path)), code_places(whole, str(path)))


def _in_values(values: list[object], path: Path) -> Iterable[Found | Skipped]:
    """Several values are JSON Lines, or YAML documents, and count as one list."""
    return nested_entries(values[0] if len(values) == 1 else values, str(path))


def _opens_with_header(text: str) -> bool:
    return NAMED.is_header(re.split(r'[,;\t"]', text.lstrip()[:1000].partition("\n")[0]))

"""`read_glossary`: picks the reader for a file, or for a glossary in memory."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from unprior.errors import UsageError
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.pdf import pdf_pages
from unprior.inputs.tables.json import is_json, json_values
from unprior.inputs.tables.memory import memory_rows
from unprior.inputs.tables.workbook import is_workbook
from unprior.inputs.yaml import yaml_documents
from unprior.runs.tables import TableSource, without_fence
from unprior.stroop.glossary.entries import Findings, Found, Glossary, collect
from unprior.stroop.glossary.formats.blocks import DocumentPart
from unprior.stroop.glossary.formats.html import html_parts
from unprior.stroop.glossary.formats.markdown import is_markdown, markdown_parts
from unprior.stroop.glossary.formats.text import text_parts
from unprior.stroop.glossary.formats.word import word_parts
from unprior.stroop.glossary.nested import nested_entries
from unprior.stroop.glossary.prose.documents import document_entries
from unprior.stroop.glossary.tables import NAMED, entry_in, is_table, pair_row, table_entries

GlossarySource = TableSource | Mapping[str, str] | Glossary

EXAMPLE = Path(__file__).parents[1] / "data" / "catering-agreement.md"
UNREAD_SUFFIXES = {
    *(".doc", ".odt", ".pages", ".rtf", ".epub", ".xml", ".tex", ".org", ".wiki", ".textile"),
    *(".rst", ".rest", ".adoc", ".asciidoc", ".asc"),
}
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|body)\b", re.IGNORECASE)
_UNREAD_MARKUP = re.compile(r"^(?:\.\. [\w-]+::|\[glossary\]$|= \w.*\n:[\w-]+:)", re.MULTILINE)

_Content = tuple[Findings, list[DocumentPart]]


def read_glossary(source: GlossarySource, encoding: str | None = None) -> Glossary:
    """Read a glossary's `entries`, and list what was `skipped`.

    `source` is a file's path, `example`, a mapping from terms to definitions, a list of pairs or
    dicts, or a DataFrame.
    """
    if isinstance(source, Glossary):
        return source
    if isinstance(source, str | os.PathLike):
        return read_file(source, encoding)[0]
    if hasattr(source, "to_dict") and not hasattr(source, "columns"):  # a Series
        source = source.to_dict()
    if isinstance(source, Mapping):
        columns = [key for key, value in source.items() if isinstance(value, list | tuple)]
        if not NAMED.is_header(columns):
            return collect((_pair(*pair) for pair in source.items()), "the glossary")
    elif isinstance(source, list | tuple):
        source = [
            pair_row("", *row).cells if isinstance(row, list | tuple) and len(row) == 2 else row
            for row in source
        ]
    return collect(map(entry_in, memory_rows(source, "the glossary", NAMED)), "the glossary")


def _pair(term: object, definition: object) -> Found:
    place = f"the glossary's entry {term!r:.60}"
    if not all(isinstance(part, str) and part.strip() for part in (term, definition)):
        raise UsageError(f"{place} should have text as its term and as its definition")
    return entry_in(pair_row(place, term, definition))


def read_file(
    source: str | os.PathLike[str], encoding: str | None = None
) -> tuple[Glossary, list[DocumentPart]]:
    """Return a file's glossary and, if it is a document and no table, all of its parts."""
    if str(source) == "example" and not Path(source).is_file():
        source, encoding = EXAMPLE, "utf-8"
    findings, parts = _content(Path(source), encoding)
    return collect(findings, str(source)), parts


def _content(path: Path, encoding: str | None) -> _Content:
    data, suffix = read_bytes(path), path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise UsageError(f"{path}: {suffix} files are not read; convert it to DOCX, HTML or PDF")
    if data.startswith(b"%PDF-") or (data and suffix == ".pdf"):
        pages = enumerate(pdf_pages(data, path), 1)
        lines = ((f"{path}, page {n}", line) for n, page in pages for line in [*page, "\f"])
        return _document(text_parts(lines))
    if data and suffix in (".docx", ".docm"):
        return _document(word_parts(data, path))
    if is_workbook(data):
        return table_entries(data, path, encoding), []
    whole = decode(data, path, encoding)
    text = without_fence(whole)
    if not text.strip():
        raise UsageError(f"{path} is empty; put terms and their definitions in it")
    if suffix in (".yaml", ".yml"):
        return nested_entries(yaml_documents(text, path), str(path)), []
    if suffix in (".html", ".htm", ".xhtml") or _HTML_START.match(text):
        return _document(html_parts(text, str(path)))
    if suffix not in (".md", ".markdown", ".qmd", ".rmd"):
        if is_json(text, path):
            values = [value for _, value in json_values(text, path, repeats=True)]
            return nested_entries(values, str(path)), []
        if suffix in (".csv", ".tsv", ".tab") or is_table(text):
            return table_entries(data, path, encoding), []
        if _UNREAD_MARKUP.search(text):
            raise UsageError(f"{path} is reStructuredText or AsciiDoc; convert it to HTML")
        if not is_markdown(whole):
            numbered = enumerate(whole.split("\n"), 1)
            return _document(text_parts((f"{path}, line {n}", each) for n, each in numbered))
    return _document(*markdown_parts(whole, str(path)))


def _document(prose: Iterable[DocumentPart], code: Iterable[DocumentPart] = ()) -> _Content:
    prose, code = [*prose], [*code]
    return document_entries(prose, code), prose + code

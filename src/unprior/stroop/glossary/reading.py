"""`read_glossary`: picks the reader for a file, or for a glossary in memory."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.docx import WordParagraph, word_blocks
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.pdf import pdf_pages
from unprior.inputs.tables.json import is_json, json_values
from unprior.inputs.tables.memory import memory_rows
from unprior.inputs.tables.row import Row
from unprior.inputs.tables.workbook import is_workbook
from unprior.inputs.yaml import yaml_documents
from unprior.runs.tables import TableSource, without_fence
from unprior.stroop.glossary.entries import Found, Glossary, Skipped, collect
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid, Line, Paragraph
from unprior.stroop.glossary.formats.html import html_parts
from unprior.stroop.glossary.formats.markdown import is_markdown, markdown_parts
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.formats.text import text_parts
from unprior.stroop.glossary.nested import nested_entries
from unprior.stroop.glossary.prose.documents import document_entries
from unprior.stroop.glossary.tables import NAMED, entry_in, is_tabbed, table_entries

GlossarySource = TableSource | Mapping[str, str] | Glossary

EXAMPLE = Path(__file__).parents[1] / "data" / "catering-agreement.md"
TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
YAML_SUFFIXES = {".yaml", ".yml"}
MARKDOWN_SUFFIXES = {".md", ".markdown", ".qmd", ".rmd"}
HTML_SUFFIXES = {".html", ".htm", ".xhtml"}
UNREAD_SUFFIXES = {
    *(".doc", ".odt", ".pages", ".rtf", ".epub", ".xml", ".tex", ".org", ".wiki", ".textile"),
    *(".rst", ".rest", ".adoc", ".asciidoc", ".asc"),
}
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|body)\b", re.IGNORECASE)
_UNREAD_MARKUP = re.compile(r"^(?:\.\. [\w-]+::|\[glossary\]$|= \w.*\n:[\w-]+:)", re.MULTILINE)


@dataclass(frozen=True)
class _Document:
    prose: Iterable[DocumentPart]
    code: Iterable[DocumentPart] = ()


def read_glossary(source: GlossarySource, encoding: str | None = None) -> Glossary:
    """Read a glossary's `entries`, and list what was `skipped`.

    `source` is a file's path, `example`, a mapping from terms to definitions, a list of pairs or
    dicts, or a DataFrame.
    """
    if isinstance(source, Glossary):
        return source
    if hasattr(source, "to_dict") and not hasattr(source, "columns"):  # a Series
        source = source.to_dict()
    if isinstance(source, Mapping) and not NAMED.is_header(_lists_in(source)):
        return collect((_pair(*pair) for pair in source.items()), "the glossary")
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, list | tuple):
            source = [*map(_as_record, source)]
        return collect(map(entry_in, memory_rows(source, "the glossary", NAMED)), "the glossary")
    return read_file(source, encoding)[0]


def read_file(
    source: str | os.PathLike[str], encoding: str | None = None
) -> tuple[Glossary, list[DocumentPart]]:
    """Return a file's glossary and, if it is a document and no table, all of its parts."""
    if str(source) == "example" and not Path(source).is_file():
        source, encoding = EXAMPLE, "utf-8"
    content = _content(Path(source), encoding)
    if not isinstance(content, _Document):
        return collect(content, str(source)), []
    prose, code = [*content.prose], [*content.code]
    return collect(document_entries(prose, code), str(source)), prose + code


def _lists_in(mapping: Mapping[Any, Any]) -> list[str]:
    """The keys that would be a table's columns."""
    return [str(key) for key, value in mapping.items() if isinstance(value, list | tuple)]


def _as_record(row: object) -> object:
    if isinstance(row, list | tuple) and len(row) == len(NAMED.required):
        return dict(zip(NAMED.required, row, strict=True))
    return row


def _pair(term: object, definition: object) -> Found:
    place = f"the glossary's entry {term!r:.60}"
    if not all(isinstance(part, str) and part.strip() for part in (term, definition)):
        raise UsageError(f"{place} should have text as its term and as its definition")
    return entry_in(Row(place, {"term": term, "definition": definition}))


def _content(path: Path, encoding: str | None) -> _Document | Iterable[Found | Skipped]:
    data, suffix = read_bytes(path), path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise UsageError(f"{path}: {suffix} files are not read; convert it to DOCX, HTML or PDF")
    if data.startswith(b"%PDF-") or (data and suffix == ".pdf"):
        pages = enumerate(pdf_pages(data, path), 1)
        lines = ((f"{path}, page {n}", line) for n, page in pages for line in [*page, "\f"])
        return _Document(text_parts(lines))
    if data and suffix in (".docx", ".docm"):
        return _Document(_word_parts(data, path))
    if is_workbook(data):
        return table_entries(data, path, encoding)
    whole = decode(data, path, encoding)
    text = without_fence(whole)
    if not text.strip():
        raise UsageError(f"{path} is empty; put terms and their definitions in it")
    if suffix in YAML_SUFFIXES:
        return _in_values(yaml_documents(text, path), path)
    if suffix in HTML_SUFFIXES or _HTML_START.match(text):
        return _Document(html_parts(text, str(path)))
    if suffix not in MARKDOWN_SUFFIXES:
        if is_json(text, path):
            return _in_values([each for _, each in json_values(text, path, repeats=True)], path)
        if suffix in TABLE_SUFFIXES or _opens_with_header(text) or is_tabbed(text):
            return table_entries(data, path, encoding)
        if _UNREAD_MARKUP.search(text):
            raise UsageError(f"{path} is reStructuredText or AsciiDoc; convert it to HTML")
        if not is_markdown(whole):
            numbered = enumerate(whole.split("\n"), 1)
            return _Document(text_parts((f"{path}, line {n}", each) for n, each in numbered))
    return _Document(*markdown_parts(whole, str(path)))


def _word_parts(data: bytes, path: Path) -> Iterator[DocumentPart]:
    paragraphs = tables = 0
    for block in word_blocks(data, path):
        if isinstance(block, WordParagraph):
            paragraphs += 1
            if text := block.text.strip():
                lines = [Line(f"{path}, paragraph {paragraphs}", each) for each in text.split("\n")]
                yield Paragraph(lines, block.list_kind, block.level)
        elif block:
            tables += 1
            rows = enumerate(block, 1)
            yield Grid([(f"{path}, table {tables}, row {n}", [*map(tidy, row)]) for n, row in rows])


def _in_values(values: list[object], path: Path) -> Iterable[Found | Skipped]:
    """Several values are JSON Lines, or YAML documents, and count as one list."""
    return nested_entries(values[0] if len(values) == 1 else values, str(path))


def _opens_with_header(text: str) -> bool:
    return NAMED.is_header(re.split(r'[,;\t"]', text.lstrip()[:1000].partition("\n")[0]))

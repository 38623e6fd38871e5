"""The audited document: its definitions, and its text as a model is given it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from unprior.inputs.docx import WordParagraph, word_blocks
from unprior.inputs.files import decode, read_bytes
from unprior.inputs.pdf import pdf_pages
from unprior.stroop.audit.excerpts import clauses
from unprior.stroop.glossary.entries import Found, Glossary
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid
from unprior.stroop.glossary.formats.html import html_parts
from unprior.stroop.glossary.formats.markdown import markdown_parts
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.formats.text import text_parts
from unprior.stroop.glossary.reading import (
    EXAMPLE,
    HTML_SUFFIXES,
    MARKDOWN_SUFFIXES,
    GlossarySource,
    read_glossary,
)


@dataclass(frozen=True)
class AuditedDocument(Glossary):
    text: str = ""
    """A paragraph to a line, with no markup. For a table of terms, a clause for each row."""


def read_document(source: GlossarySource, encoding: str | None = None) -> AuditedDocument:
    if isinstance(source, AuditedDocument):
        return source
    glossary, text = read_glossary(source, encoding), ""
    if isinstance(source, str | os.PathLike):
        if (path := Path(source)).is_file():  # a pipe cannot be read twice
            text = "\n".join(filter(None, map(tidy, _paragraphs(path, encoding))))
        elif str(source) == "example":
            return read_document(EXAMPLE, "utf-8")
    return AuditedDocument(glossary.entries, glossary.skipped, text or clauses(glossary.entries))


def _paragraphs(path: Path, encoding: str | None) -> Iterable[str]:
    data, suffix = read_bytes(path), path.suffix.lower()
    if data.startswith(b"%PDF-"):
        return _plain(line for page in pdf_pages(data, path) for line in [*page, "\f"])
    if suffix in (".docx", ".docm"):
        return (
            line
            for block in word_blocks(data, path)
            for line in (
                [block.text] if isinstance(block, WordParagraph) else map(" | ".join, block)
            )
        )
    if suffix in HTML_SUFFIXES:
        return _lines(html_parts(decode(data, path, encoding), str(path)))
    if suffix in MARKDOWN_SUFFIXES:
        prose, code = markdown_parts(decode(data, path, encoding), str(path))
        return _lines([*prose, *code])
    return _plain(decode(data, path, encoding).split("\n")) if suffix in (".txt", ".text") else ()


def _plain(lines: Iterable[str]) -> Iterable[str]:
    return _lines(text_parts(("", line) for line in lines))


def _lines(parts: Iterable[DocumentPart]) -> Iterable[str]:
    for part in parts:
        if isinstance(part, Grid):
            yield from (" | ".join(cells) for _, cells in part.rows)
        else:
            yield clauses([part.entry]) if isinstance(part, Found) else part.text

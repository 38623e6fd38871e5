"""The audited document: its definitions, and its text as a model is given it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from unprior.stroop.audit.excerpts import clauses
from unprior.stroop.glossary.entries import Found, Glossary
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid
from unprior.stroop.glossary.formats.markup import tidy
from unprior.stroop.glossary.reading import (
    GlossarySource,
    read_file,
    read_glossary,
)


@dataclass(frozen=True)
class AuditedDocument(Glossary):
    text: str = ""
    """A paragraph to a line, with no markup. For a table of terms, a clause for each row."""


def read_document(source: GlossarySource, encoding: str | None = None) -> AuditedDocument:
    if isinstance(source, AuditedDocument):
        return source
    if isinstance(source, str | os.PathLike):
        glossary, parts = read_file(source, encoding)
    else:
        glossary, parts = read_glossary(source), []
    text = "\n".join(filter(None, map(tidy, _lines(parts))))
    return AuditedDocument(glossary.entries, glossary.skipped, text or clauses(glossary.entries))


def _lines(parts: Iterable[DocumentPart]) -> Iterable[str]:
    for part in parts:
        if isinstance(part, Grid):
            yield from (" | ".join(cells) for _, cells in part.rows)
        else:
            yield clauses([part.entry]) if isinstance(part, Found) else part.text

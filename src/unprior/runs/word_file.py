"""The paragraphs and tables of a Word document, as they read with tracked changes accepted."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.runs.files import MAX_BYTES

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_AS_TEXT = {_W + "tab": "\t", _W + "br": " ", _W + "cr": " ", _W + "noBreakHyphen": "-"}
_NOT_TEXT = {_W + "del", _W + "moveFrom", _W + "pPr", _W + "txbxContent"}

Block = str | list[list[str]]
"""A paragraph, or a table's rows of cells."""


def word_blocks(data: bytes, path: Path) -> list[Block]:
    import docx

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        body = docx.Document(io.BytesIO(data)).element.body if unpacked <= MAX_BYTES else None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, RuntimeError):
        raise UsageError(
            f"{path} is not a readable Word document; save it as DOCX without a password"
        ) from None
    if body is None:
        raise UsageError(
            f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB; "
            "remove its pictures, or save it as text"
        )
    return [
        _text(block) if block.tag == _W + "p" else _rows(block)
        for block in _outermost(body, "p", "tbl")
    ]


def _rows(table: Any) -> list[list[str]]:
    return [
        [" ".join(map(_text, _outermost(cell, "p"))) for cell in _outermost(row, "tc")]
        for row in _outermost(table, "tr")
    ]


def _outermost(element: Any, *names: str) -> Iterator[Any]:
    """python-docx's own lists leave out what is inside content controls and tracked insertions."""
    for child in element:
        if str(child.tag).removeprefix(_W) in names:
            yield child
        elif child.tag not in _NOT_TEXT:
            yield from _outermost(child, *names)


def _text(paragraph: Any) -> str:
    pieces = _outermost(paragraph, "t", *(tag.removeprefix(_W) for tag in _AS_TEXT))
    return "".join(_AS_TEXT.get(piece.tag) or piece.text or "" for piece in pieces)

"""The paragraphs and tables of a Word document, as they read with tracked changes accepted."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unprior.errors import UsageError
from unprior.runs.files import MAX_BYTES

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_AS_TEXT = {_W + "tab": "\t", _W + "br": "\n", _W + "cr": "\n", _W + "noBreakHyphen": "-"}
_LIST_KIND = "w:pPr/w:numPr/*/@w:val | w:pPr/w:pStyle/@w:val[starts-with(., 'List')]"
_NOT_TEXT = {_W + "del", _W + "moveFrom", _W + "pPr", _W + "txbxContent"}


class WordParagraph(NamedTuple):
    text: str
    list_kind: str
    """The same for the items at one level of one list, and empty outside lists."""


Block = WordParagraph | list[list[str]]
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
    return list(_blocks(body))


def _blocks(body: Any) -> Iterator[Block]:
    """A paragraph whose mark was deleted runs on into the next."""
    pieces: list[str] = []
    for block in _outermost(body, "p", "tbl"):
        if block.tag == _W + "p":
            pieces.append(_text(block))
            if block.xpath("w:pPr/w:rPr/w:del | w:pPr/w:rPr/w:moveFrom"):
                continue
        if pieces:
            yield WordParagraph("".join(pieces), " ".join(block.xpath(_LIST_KIND)))
            pieces = []
        if block.tag == _W + "tbl":
            yield _rows(block)
    if pieces:
        yield WordParagraph("".join(pieces), "")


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

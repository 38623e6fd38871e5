"""The paragraphs and tables of a Word document, as they read with tracked changes accepted."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unprior.errors import UsageError
from unprior.inputs.files import DAMAGED_ARCHIVE, open_archive

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_AS_TEXT = {_W + "tab": "\t", _W + "br": "\n", _W + "cr": "\n", _W + "noBreakHyphen": "-"}
_LIST_KIND = "w:pPr/w:numPr/*/@w:val | w:pPr/w:pStyle/@w:val[starts-with(., 'List')]"
_BOLD = "w:r[w:t] and not(w:r[normalize-space(w:t)][not(w:rPr/w:b[not(@w:val=0)])])"
BOLD_LEVEL = 10
_NOT_TEXT = {_W + "del", _W + "moveFrom", _W + "pPr", _W + "txbxContent"}


class WordParagraph(NamedTuple):
    text: str
    list_kind: str
    """The same for the items at one level of one list, and empty outside lists."""
    level: int = 0
    """A heading's level from 1, `BOLD_LEVEL` for a paragraph all in bold, and otherwise 0."""


Block = WordParagraph | list[list[str]]
"""A paragraph, or a table's rows of cells."""


def word_blocks(data: bytes, path: Path) -> list[Block]:
    import docx

    try:
        open_archive(data, path)
        document = docx.Document(io.BytesIO(data))
        # A style's id is in the user's language, and its name in English.
        names = {style.style_id: style.name or "" for style in document.styles}
    except UsageError:
        raise
    except (*DAMAGED_ARCHIVE, KeyError, SyntaxError):
        raise UsageError(
            f"{path} is not a readable Word document; save it as DOCX without a password"
        ) from None
    levels = {
        style: int(heading[1])
        for style, name in names.items()
        if (heading := re.fullmatch(r"[Hh]eading (\d)", name))
    }
    return list(_blocks(document.element.body, levels))


def _blocks(body: Any, levels: dict[str, int]) -> Iterator[Block]:
    """A paragraph whose mark was deleted runs on into the next."""
    pieces: list[str] = []
    for block in _outermost(body, "p", "tbl"):
        if block.tag == _W + "p":
            pieces.append(_text(block))
            if block.xpath("w:pPr/w:rPr/w:del | w:pPr/w:rPr/w:moveFrom"):
                continue
        if pieces:
            level = levels.get("".join(block.xpath("w:pPr/w:pStyle/@w:val")))
            level = level or BOLD_LEVEL * block.xpath(_BOLD)
            yield WordParagraph("".join(pieces), " ".join(block.xpath(_LIST_KIND)), level)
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

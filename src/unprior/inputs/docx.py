"""The paragraphs and tables of a Word document, as they read with tracked changes accepted.

Text that is hidden or struck through is left out.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unprior.errors import UsageError
from unprior.inputs.files import DAMAGED_ARCHIVE, MAX_DEPTH, open_archive

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_AS_TEXT = {_W + "tab": "\t", _W + "br": "\n", _W + "cr": "\n", _W + "noBreakHyphen": "-"}
_LIST_KIND = "w:pPr/w:numPr/*/@w:val | w:pPr/w:pStyle/@w:val[starts-with(., 'List')]"
_BOLD = "w:r[w:t] and not(w:r[normalize-space(w:t)][not(w:rPr/w:b[not(@w:val=0)])])"
BOLD_LEVEL = 10
_NOT_TEXT = {_W + "del", _W + "moveFrom", _W + "pPr", _W + "txbxContent"}
_STYLES = "w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val"
_HIDING = "w:rPr/w:vanish | w:rPr/w:strike | w:rPr/w:dstrike"
_NO_MARK = "w:pPr/w:rPr/*[self::w:del or self::w:moveFrom]"
_EQUATION_PARTS = {
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "rad": "\u221a({})",
}
_EQUATION_PARTS |= {"deg": "degree {}: ", "fName": "{} ", "lim": "_({})", "mr": "[{}]"}
_DELIMITERS = (("begChr", "("), ("sepChr", "|"), ("endChr", ")"))


class WordParagraph(NamedTuple):
    text: str
    list_kind: str
    """The same for the items at one level of one list, and empty outside lists."""
    level: int = 0
    """A heading's level from 1, `BOLD_LEVEL` for a paragraph all in bold, and otherwise 0."""


WordBlock = WordParagraph | list[list[str]]
"""A paragraph, or a table's rows of cells."""


def word_blocks(data: bytes, path: Path) -> list[WordBlock]:
    import docx

    try:
        open_archive(data, path)
        document = docx.Document(io.BytesIO(data))
        # A style's id is in the user's language, and its name in English.
        names = {style.style_id: style.name or "" for style in document.styles}
        hidden = {style.style_id for style in document.styles if _hides(style)}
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
    return list(_blocks(document.element.body, levels, hidden))


def _hides(style: Any) -> bool:
    """Whether a style, or the nearest one that it is based on, makes text hidden."""
    for _ in range(MAX_DEPTH):  # styles can be based on each other in a circle
        if not hasattr(style, "font") or style.font.hidden is not None:
            break
        style = style.base_style
    return hasattr(style, "font") and bool(style.font.hidden)


def _blocks(body: Any, levels: dict[str, int], hidden: set[str]) -> Iterator[WordBlock]:
    """A paragraph whose mark was deleted runs on into the next."""
    pieces: list[str] = []
    for block in _outermost(body, "p", "tbl"):
        if block.tag == _W + "p":
            pieces.append(_text(block, hidden))
            if block.xpath(_NO_MARK):
                continue
        if pieces:
            level = levels.get("".join(block.xpath("w:pPr/w:pStyle/@w:val")))
            level = level or BOLD_LEVEL * block.xpath(_BOLD)
            yield WordParagraph("".join(pieces), " ".join(block.xpath(_LIST_KIND)), level)
            pieces = []
        if block.tag == _W + "tbl":
            yield _rows(block, hidden)
    if pieces:
        yield WordParagraph("".join(pieces), "")


def _rows(table: Any, hidden: set[str]) -> list[list[str]]:
    return [
        [
            " ".join(_text(each, hidden) for each in _outermost(cell, "p"))
            for cell in _outermost(row, "tc")
        ]
        for row in _outermost(table, "tr")
        if row.find(f"{_W}trPr/{_W}del") is None
    ]


def _outermost(element: Any, *names: str) -> Iterator[Any]:
    """python-docx's own lists leave out what is inside content controls and tracked insertions."""
    for child in element:
        if str(child.tag).removeprefix(_W) in names:
            yield child
        elif child.tag not in _NOT_TEXT:
            yield from _outermost(child, *names)


def _text(element: Any, hidden: set[str]) -> str:
    """Return an element's text. An equation is written on one line, as in (a+b)/(2) or x^(2)."""
    name = str(element.tag).removeprefix(_M)
    if name in (_W + "t", "t"):
        return element.text or ""
    if element.tag in _NOT_TEXT or (name == _W + "r" and _is_hidden(element, hidden)):
        return ""
    parts = [_text(child, hidden) for child in element]
    if name == "d":
        start, between, end = (_symbol(element, *each) for each in _DELIMITERS)
        return start + between.join(filter(None, parts)) + end
    text = _AS_TEXT.get(name) or "".join(parts)
    if name == "nary":
        return _symbol(element, "chr", "\u222b") + text
    return text and _EQUATION_PARTS.get(name, "{}").format(text)


def _symbol(element: Any, name: str, default: str) -> str:
    found = element.find(f"*/{_M}{name}")
    return default if found is None else found.get(_M + "val", default)


def _is_hidden(run: Any, styles: set[str]) -> bool:
    """A run's own setting overrides its style and its paragraph's."""
    own = {each.tag.removeprefix(_W): each.get(_W + "val") for each in run.xpath(_HIDING)}
    if any(value not in ("0", "false", "off") for value in own.values()):
        return True
    return "vanish" not in own and not styles.isdisjoint(run.xpath(_STYLES))

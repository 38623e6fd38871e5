"""Cuts a Word document into paragraphs and tables, as it reads with tracked changes accepted."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from unprior.errors import UsageError
from unprior.inputs.files import DAMAGED_ARCHIVE, MAX_DEPTH, open_archive
from unprior.stroop.glossary.formats.blocks import BOLD_LEVEL, DocumentPart, Grid, Line, Paragraph
from unprior.stroop.glossary.formats.markup import Element, tidy

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_AS_TEXT = {_W + "tab": "\t", _W + "br": "\n", _W + "cr": "\n", _W + "noBreakHyphen": "-"}
_LEVELS = {f"heading {n}": n for n in range(1, 10)} | {"definition term": BOLD_LEVEL}
_LIST_KIND = "w:pPr/w:numPr/*/@w:val | w:pPr/w:pStyle/@w:val[starts-with(., 'List')]"
_BOLD = "w:r[w:t] and not(w:r[normalize-space(w:t)][not(w:rPr/w:b[not(@w:val=0)])])"
_WRAPPERS = [_W + name for name in ("sdt", "sdtContent", "customXml", "ins", "moveTo")]
_NOT_TEXT = {_W + "del", _W + "moveFrom", _W + "pPr", _W + "txbxContent"}
_STYLES = "w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val"
_HIDING = "w:rPr/*[self::w:vanish or self::w:strike or self::w:dstrike]"
_IS_ON = "[not(@w:val = '0' or @w:val = 'false' or @w:val = 'off')]"
# A paragraph whose mark was deleted runs on into the next.
_RUNS_ON = "w:pPr/w:rPr/*[self::w:del or self::w:moveFrom] and following-sibling::*[1][self::w:p]"
_FORMS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "\u221a({})"}
_FORMS |= {"deg": "degree {}: ", "fName": "{} ", "lim": "_({})", "mr": "[{}]", _W + "p": "{} "}
_DELIMITERS = (("begChr", "("), ("sepChr", "|"), ("endChr", ")"))


def word_parts(data: bytes, path: Path) -> Iterator[DocumentPart]:
    import docx

    try:
        open_archive(data, path)
        document = docx.Document(io.BytesIO(data))
        # A style's id is in the user's language, and its name in English.
        names = {style.style_id: (style.name or "").lower() for style in document.styles}
        hidden = {style.style_id for style in document.styles if _hides(style)}
    except UsageError:
        raise
    except (*DAMAGED_ARCHIVE, KeyError, SyntaxError):
        raise UsageError(
            f"{path} is not a readable Word document; save it as DOCX without a password"
        ) from None
    body, text = document.element.body, ""
    etree.strip_tags(body, *_WRAPPERS)
    counts = {_W + "p": 0, _W + "tbl": 0}
    for block in body.iterchildren(*counts):
        counts[block.tag] += 1
        if block.tag == _W + "tbl":
            place = f"{path}, table {counts[block.tag]}, row"
            rows = block.xpath("w:tr[not(w:trPr/w:del)]")
            cells = [[tidy(_text(cell, hidden)) for cell in row.tc_lst] for row in rows]
            yield Grid([(f"{place} {number}", each) for number, each in enumerate(cells, 1)])
            continue
        text += _text(block, hidden).removesuffix(" ")
        if text.strip() and not block.xpath(_RUNS_ON):
            place = f"{path}, paragraph {counts[block.tag]}"
            level = _LEVELS.get(names.get(block.style, "")) or BOLD_LEVEL * block.xpath(_BOLD)
            lines, text = [Line(place, each) for each in text.strip().split("\n")], ""
            yield Paragraph(lines, " ".join(block.xpath(_LIST_KIND)), level)


def _hides(style: Any) -> bool:
    """Whether a style, or the nearest one that it is based on, makes text hidden."""
    for _ in range(MAX_DEPTH):  # styles can be based on each other in a circle
        if not hasattr(style, "font") or style.font.hidden is not None:
            break
        style = style.base_style
    return hasattr(style, "font") and bool(style.font.hidden)


def _text(element: Element, hidden: set[str]) -> str:
    """Return the text that is shown. An equation is put on one line, as in (a+b)/(2) or x^(2)."""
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
    return text and _FORMS.get(name, "{}").format(text)


def _symbol(element: Element, name: str, default: str) -> str:
    found = element.find(f"*/{_M}{name}")
    return default if found is None else found.get(_M + "val", default)


def _is_hidden(run: Element, styles: set[str]) -> bool:
    """Whether it is hidden or struck through. A run's own setting overrides its styles."""
    by_style = not run.xpath("w:rPr/w:vanish") and not styles.isdisjoint(run.xpath(_STYLES))
    return by_style or bool(run.xpath(_HIDING + _IS_ON))

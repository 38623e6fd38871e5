"""The lines of a PDF file's pages, read with PDFium."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unprior.errors import UsageError
from unprior.inputs.files import MAX_FIELD

MAX_PAGES = 2_000
PARAGRAPH_GAP = 1.2  # times the usual distance between lines
FULL_LINE = 0.85  # of the page's widest
_BROKEN_WORD = re.compile("(\\w*)[\ufffe\x02](\\w*)")  # PDFium's mark for a hyphen at a line's end


class _PdfLine(NamedTuple):
    text: str
    right: float
    gap: float
    """How far below it the page's next line is."""


def pdf_pages(data: bytes, path: Path) -> list[list[str]]:
    """Return each page's lines, with an empty one between paragraphs."""
    import pypdfium2

    pages, size = [], 0
    try:
        with pypdfium2.PdfDocument(data) as document:
            if len(document) > MAX_PAGES:
                raise UsageError(f"{path} is over the limit of {MAX_PAGES:,} pages; split the file")
            for page in document:
                text = page.get_textpage()
                if (size := size + text.count_chars()) > MAX_FIELD:
                    raise UsageError(f"{path} holds over {MAX_FIELD:,} characters; split the file")
                pages.append(_lines(text))
                page.close()
    except pypdfium2.PdfiumError:
        raise UsageError(f"{path} is not a readable PDF; save it without a password") from None
    if not any(pages):
        raise UsageError(f"{path} holds no text; if it is a scan, run OCR on it first")
    steps = sorted(line.gap for page in pages for line in page if line.gap > 1)
    usual = steps[len(steps) // 5] if steps else 0
    words = {word for page in pages for line in page for word in re.findall(r"\w+", line.text)}

    def mended(broken: re.Match[str]) -> str:
        """Rejoin a word. It keeps its hyphen unless the document also spells it without."""
        whole = broken[1] + broken[2]
        return whole if whole in words else f"{broken[1]}-{broken[2]}"

    return [[_BROKEN_WORD.sub(mended, line) for line in _spaced(page, usual)] for page in pages]


def _lines(text_page: Any) -> list[_PdfLine]:
    from pypdfium2.raw import FPDFText_GetCharIndexFromTextIndex as char_index

    def box(index: int) -> tuple[float, float, float, float]:
        return text_page.get_charbox(max(0, char_index(text_page, index)), loose=True)

    lines = [*re.finditer(r"\S(?:[^\r\n]*\S)?", text_page.get_text_range())]
    ends = [box(line.end() - 1) for line in lines]  # a hyphenated line holds the next
    gaps = [end[1] - box(below.start())[1] for end, below in zip(ends, lines[1:], strict=False)]
    return [*map(_PdfLine, (line[0] for line in lines), (end[2] for end in ends), [*gaps, 0])]


def _spaced(lines: list[_PdfLine], usual: float) -> Iterator[str]:
    """A paragraph ends at a wider gap, or with a short line that ends a sentence."""
    widest = max((line.right for line in lines), default=0)
    for text, right, gap in lines:
        is_short = right < FULL_LINE * widest and text.endswith((".", ";", ":"))
        yield from [text, ""] if gap > PARAGRAPH_GAP * usual or is_short else [text]

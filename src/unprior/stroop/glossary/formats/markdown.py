"""Cuts Markdown into paragraphs and tables, from markdown-it's tokens."""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise

from markdown_it import MarkdownIt

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.stroop.glossary.formats.blocks import DocumentPart, Grid, Paragraph, styled_paragraph
from unprior.stroop.glossary.formats.html import html_parts
from unprior.stroop.glossary.formats.markup import StyledText, plain_text, styled_runs, visible
from unprior.stroop.glossary.formats.text import PAGE_LABEL, with_definition_lists

# Indented text is prose in a glossary, not code. `styled_runs` parses what is inline.
_PARSER = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2}).enable("table")
_PARSER.disable(["code", "inline"])
_NOT_TEXT = re.compile(rf"\A---\n(?s:.*?)\n---\n|^{PAGE_LABEL}$", re.MULTILINE)
_FRAME = re.compile(r"\s*<(dl|table)[\s>]", re.IGNORECASE)
_NOT_SHOWN = re.compile(r"\s*<(?:script|style)", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`[^`\s]*`")
_HIDDEN_PIPE = "\ufdd1"  # not a character: it keeps `a|b` in one cell
_MARKED_LINE = re.compile(
    r"^(?:#{1,6} \S|(?:[-*] |\d+\. )?(\*\*|`)\w[^\n]{0,120}?\1|\|.*\||-+ ?\| ?-|<d[lt]>)", re.M
)


def is_markdown(text: str) -> bool:
    """Whether a file with another suffix has a fence, or Markdown's marks on one line in ten."""
    return "\n```" in f"\n{text}" or 10 * len(_MARKED_LINE.findall(text)) > text.count("\n")


def markdown_parts(text: str, source: str) -> tuple[list[DocumentPart], list[DocumentPart]]:
    """Return the parts outside fenced code, and those within it."""
    text = _NOT_TEXT.sub(lambda match: "\n" * match[0].count("\n"), visible(text))
    fences: list[tuple[int, str]] = []
    prose = with_definition_lists(_parts(text, source, 1, fences))
    code = [part for first, content in fences for part in _parts(content, source, first, [])]
    return prose, with_definition_lists(code)


def _parts(
    text: str, source: str, first: int, fences: list[tuple[int, str]]
) -> Iterator[DocumentPart]:
    """`first` is the number of the text's first line. Fenced code is added to `fences`."""
    lines = text.split("\n")
    text = _CODE_SPAN.sub(lambda code: re.sub(r"\\?\|", _HIDDEN_PIPE, code[0]), text)
    tokens = _PARSER.parse(text)
    grid, marker, done = Grid([]), "", 0
    for before, token in pairwise([*tokens[:1], *tokens]):
        start = token.map[0] if token.map else done
        content = token.content.replace(_HIDDEN_PIPE, "|")
        if token.level > MAX_DEPTH:
            raise UsageError(f"{source} is nested over {MAX_DEPTH} levels deep; flatten it")
        if start < done:
            continue
        if token.type == "html_block" and (frame := _FRAME.match(content)):
            done = _after_element(frame[1].lower(), lines, start)
            yield from html_parts(_as_html(lines[start:done]), source, first + start)
        elif token.type == "fence":
            fences.append((first + start + 1, content))
        elif token.type == "list_item_open":
            marker += f"{token.info}{token.markup} "
        elif token.type == "table_open":
            grid = Grid([])
        elif token.type == "tr_open":
            grid.rows.append((f"{source}, line {first + start}", []))
        elif token.type == "table_close" and grid.rows:
            yield grid
        elif token.type == "inline" and before.tag in ("th", "td"):
            grid.rows[-1][1].append(plain_text(content))
        elif token.type in ("inline", "html_block") and not _NOT_SHOWN.match(content):
            level = int(before.tag[1]) if before.type == "heading_open" else 0
            yield from _paragraph(content, marker, level, lines, start, source, first)
            marker = ""


def _paragraph(
    content: str, marker: str, level: int, lines: list[str], start: int, source: str, first: int
) -> Iterator[Paragraph]:
    """Each line keeps its indentation, and a list's item its marker, as in plain text."""
    rows = [[StyledText(marker)]]
    for run in styled_runs(content):
        if run.text == "\n":
            rows.append([])
        else:
            rows[-1].append(run)
    placed = [
        (f"{source}, line {first + number}", [StyledText(line[: -len(line.lstrip())]), *runs])
        for number, runs in enumerate(rows, start)
        if (line := lines[min(number, len(lines) - 1)]) and any(run.text.strip() for run in runs)
    ]
    if placed:
        yield styled_paragraph(placed, "", level, wrapped=True)


def _after_element(tag: str, lines: list[str], start: int) -> int:
    """Where an HTML list or table ends. Markdown's own block ends at the first blank line."""
    depth = 0
    for number in range(start, len(lines)):
        line = lines[number].lower()
        depth += line.count(f"<{tag}") - line.count(f"</{tag}")
        if depth <= 0:
            return number + 1
    return len(lines)


def _as_html(lines: list[str]) -> str:
    """Take the Markdown off the paragraphs between tags. Line numbers stay as they are."""
    for token in _PARSER.parse("\n".join(lines)):
        if token.type == "inline" and token.map and "<" not in token.content:
            start, end = token.map
            lines[start:end] = [escape(plain_text(token.content)), *[""] * (end - start - 1)]
    return "\n".join(lines)

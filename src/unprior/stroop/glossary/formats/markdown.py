"""Reads Markdown as the HTML that it stands for, with every block on its own source line."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from markdown_it import MarkdownIt

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH
from unprior.stroop.glossary.formats.blocks import DocumentPart
from unprior.stroop.glossary.formats.html import html_parts
from unprior.stroop.glossary.formats.markup import inline_html, plain_text, visible
from unprior.stroop.glossary.formats.text import PAGE_LABEL, with_definition_lists

# Indented text is prose in a glossary, not code. `inline_html` parses what is inline.
_PARSER = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2}).enable("table")
_PARSER.disable(["code", "inline"])
_NOT_TEXT = re.compile(rf"\A---\n(?s:.*?)\n---\n|^{PAGE_LABEL}$", re.MULTILINE)
_LIST_OR_TABLE = re.compile(r"\s*</?(?:d[ltd]|table|t[rdh]|thead|tbody)[\s>]", re.IGNORECASE)
_BLOCK_TAG = re.compile(r"</?(?:p|ul|ol|li|h[1-6r]|blockquote)(?:\s[^>]*)?>|<div>", re.IGNORECASE)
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
    text = _CODE_SPAN.sub(lambda code: re.sub(r"\\?\|", _HIDDEN_PIPE, code[0]), text)
    fences: list[tuple[int, str]] = []

    def parts(markdown: str) -> list[DocumentPart]:
        html = _on_their_lines(_blocks(markdown, source, fences)).replace(_HIDDEN_PIPE, "|")
        return with_definition_lists(html_parts(html, source, may_be_wrapped=True))

    return parts(text), parts(_on_their_lines(fences))


def _blocks(text: str, source: str, fences: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield each block's line and HTML. Fenced code is added to `fences`.

    Lines keep their indentation, and a list's items their markers, as in plain text.
    """
    lines, marker, before = text.split("\n"), "", ""
    for token in _PARSER.parse(text):
        start, end = token.map or (0, 0)
        if token.level > MAX_DEPTH:
            raise UsageError(f"{source} is nested over {MAX_DEPTH} levels deep; flatten it")
        if token.type == "fence":
            fences.append((start + 1, token.content))
        elif token.type == "list_item_open":
            marker += f"{token.info}{token.markup} "
        elif token.type == "html_block" and _LIST_OR_TABLE.match(token.content):
            yield start, token.content
        elif token.type == "inline" and before in ("th", "td"):  # whose tags must not end the table
            yield start, escape(plain_text(token.content))
        elif token.type in ("inline", "html_block"):
            html = inline_html(token.content)
            if token.type == "inline":  # a tag within a paragraph does not end it
                html = _BLOCK_TAG.sub(" ", html)
            indents = (line[: -len(line.lstrip())] for line in lines[start:end])
            rows = (marker + html).split("\n")
            yield start, "\n<br>".join(next(indents, "") + row for row in rows)
            marker = ""
        elif re.fullmatch(r"p|h\d|table|t[rhd]", token.tag):
            yield start, f"<{'/' * (token.nesting < 0)}{token.tag}>"
        before = token.tag


def _on_their_lines(pieces: Iterable[tuple[int, str]]) -> str:
    joined, line = [], 0
    for start, piece in pieces:
        joined.append("\n" * (start - line) + piece)
        line += joined[-1].count("\n")
    return "".join(joined)

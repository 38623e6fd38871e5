"""Takes inline Markdown and HTML off a piece of text, and leaves its words."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from unicodedata import normalize

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark")
# The parser's time grows with the square of a text's length.
_PIECE = re.compile(r".{1,50000}(?:\Z|(?<=\w)(?= \w))|.{50000}", re.DOTALL)
_MARKS = re.compile(r"[*_`\[<&\\~{]")
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]|\0|\x1b\\[[0-9;]*m")
_BRACKETED_SPAN = re.compile(r"(?<!\w)\[([^\[\]]{1,300})\](?:\{[^{}]{0,200}\}|\[[^\[\]]{0,100}\])")
_ANNOTATION = re.compile(r"\{(?:#|: ?[#.])[^{}]{1,200}\}|\[\^[\w-]{1,40}\]")
_STRUCK = re.compile(r"~~[^~\s][^~]{0,2000}~~|<(?:del|s)>[^<]{0,2000}</(?:del|s)>")
_TIMES = re.compile(r"(?<=[^\W_])\*(?=[^\W_])")  # as in 2*3
_HIDDEN_STAR = "\ufdd0"  # not a character, and unlike a backslash it works in code spans too
_BREAKING_TAG = re.compile(r"</?(?:br|hr|p|div|ul|ol|li|h[1-6]|blockquote)(?:\s*/?>|\s[^=]*=)")
_SURE_TAG = re.compile(r"<!--|</|<details|<[^=]*=\s*[\"']")


class StyledText(NamedTuple):
    text: str
    style: Literal["", "bold", "italic or code"] = ""


def styled_runs(text: str) -> Iterator[StyledText]:
    """Parse inline Markdown. A line break is a run of its own, "\\n"."""
    text = _ANNOTATION.sub("", _BRACKETED_SPAN.sub(r"\1", text))
    text = _TIMES.sub(_HIDDEN_STAR, _STRUCK.sub("", text))
    closed = set(re.findall(r"</(\w+)", text.lower()))
    depth = {"strong": 0, "em": 0}
    for piece in _PIECE.findall(text):
        for token in _PARSER.parseInline(piece)[0].children or ():
            shown = token.content.replace(_HIDDEN_STAR, "*")
            if token.tag in depth:
                depth[token.tag] += token.nesting
            elif token.tag == "br":
                shown = "\n"
            elif token.type == "html_inline":
                shown = _instead_of_tag(shown, closed)
            is_other = depth["em"] or token.type == "code_inline"
            if shown:
                yield StyledText(
                    shown, "bold" if depth["strong"] else "italic or code" if is_other else ""
                )


def plain_text(text: str) -> str:
    """Return the words of inline Markdown, on one line."""
    return tidy("".join(run.text for run in styled_runs(text)) if _MARKS.search(text) else text)


def tidy(text: str) -> str:
    return " ".join(visible(normalize("NFC", text)).split())


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def _instead_of_tag(tag: str, closed: set[str]) -> str:
    """Angle brackets that nothing closes are text, as in List<String> and a<b and c>d."""
    lower = tag.lower()
    if _BREAKING_TAG.match(lower):
        return " "
    return "" if _SURE_TAG.match(lower) or re.split(r"\W", lower)[1] in closed else tag

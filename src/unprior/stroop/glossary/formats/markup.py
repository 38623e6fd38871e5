"""Takes Markdown and HTML off a piece of text, and leaves its words."""

import re
from unicodedata import normalize

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark").enable("strikethrough")
# The parser's time grows with the square of a text's length.
_PIECE = re.compile(r".{1,50000}(?:\Z|(?<=\w)(?= \w))|.{50000}", re.DOTALL)
_MARKS = re.compile(r"[*_`\[<&\\~{]")
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]|\0|\x1b\\[[0-9;]*m")
_BRACKETED_SPAN = re.compile(r"(?<!\w)\[([^\[\]]{1,300})\](?:\{[^{}]{0,200}\}|\[[^\[\]]{0,100}\])")
_ANNOTATION = re.compile(r"\{(?:#|: ?[#.])[^{}]{1,200}\}|\[\^[\w-]{1,40}\]")
_STRUCK = re.compile(r"~~[^~\s][^~]{0,2000}~~|<(?:del|s)>[^<]{0,2000}</(?:del|s)>")
_TIMES = re.compile(r"(?<=[^\W_])\*(?=[^\W_])")  # as in 2*3
_HIDDEN_STAR = "\ufdd0"  # not a character, and unlike a backslash it works in code spans too
# Other angle brackets are text, as in List<String>.
_INLINE_TAG = re.compile(
    r"<!--|</?(?:a|abbr|b|cite|code|del|dfn|em|font|i|img|ins|kbd|mark|q|s|small|span|strong|sub"
    r"|sup|tt|u|var)[\s/>]",
    re.IGNORECASE,
)
_BREAKING_TAG = re.compile(r"</?(?:br|p|div|ul|ol|li|h[1-6]|blockquote)[\s/>]", re.IGNORECASE)


def plain_text(text: str) -> str:
    """On one line, with single spaces."""
    if _MARKS.search(text):
        text = _ANNOTATION.sub("", _BRACKETED_SPAN.sub(r"\1", text))
        text = _STRUCK.sub("", text)
        text = _TIMES.sub(_HIDDEN_STAR, text)
        parsed = (_PARSER.parseInline(piece)[0] for piece in _PIECE.findall(text))
        text = "".join(_shown(token) for each in parsed for token in each.children or ())
        text = text.replace(_HIDDEN_STAR, "*")
    return tidy(text)


def tidy(text: str) -> str:
    return " ".join(visible(normalize("NFC", text)).split())


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def _shown(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return " "
    if token.type == "html_inline" and _BREAKING_TAG.match(token.content):
        return " "
    if token.type == "html_inline" and _INLINE_TAG.match(token.content):
        return ""
    return token.content

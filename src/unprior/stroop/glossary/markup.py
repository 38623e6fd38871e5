"""Takes Markdown and HTML off a piece of text, and leaves its words."""

import re
from unicodedata import normalize

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark").enable("strikethrough")
_MARKS = re.compile(r"[*_`\[<&\\~{]")
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]|\x1b\\[[0-9;]*m")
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
        text = "".join(map(_shown, _PARSER.parseInline(text)[0].children or ()))
        text = text.replace(_HIDDEN_STAR, "*")
    return tidy(text)


def tidy(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", normalize("NFC", text)).split())


def _shown(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return " "
    if token.type == "html_inline" and _BREAKING_TAG.match(token.content):
        return " "
    if token.type == "html_inline" and _INLINE_TAG.match(token.content):
        return ""
    return token.content

"""HTML as a tree of what it shows, and inline Markdown as HTML or as plain words."""

import re
from html import escape
from typing import Any
from unicodedata import normalize

from lxml import etree
from markdown_it import MarkdownIt

from unprior.errors import UsageError
from unprior.inputs.files import MAX_DEPTH

BLOCK_TAGS = {
    *("p", "div", "li", "ul", "ol", "blockquote", "pre", "section", "article", "caption", "hr"),
    *("dl", "dt", "dd", "table", "tr", "td", "th", "h1", "h2", "h3", "h4", "h5", "h6"),
}
_HIDDEN = ("script", "style", "title", "del", "s", "strike", "nav", "footer", "template")
_HIDING_STYLE = re.compile(
    r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden"
    r"|text-decoration(?:-line)?\s*:[^;]*line-through)",
    re.IGNORECASE,
)
_PERMALINKS = {"#", "\xb6", "\xa7", "\uf0c1", "\U0001f517"}
_TOO_DEEP = f"(//table | //dl)[count(ancestor::table | ancestor::dl) >= {MAX_DEPTH}]"
_MARKDOWN = MarkdownIt("commonmark").enable("strikethrough")
# The parser's time grows with the square of a text's length.
_PIECE = re.compile(r".{1,50000}(?:\Z|(?<=\w)(?= \w))|.{50000}", re.DOTALL)
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]|\0|\x1b\\[[0-9;]*m")
_BRACKETED_SPAN = re.compile(r"(?<!\w)\[([^\[\]]{1,300})\](?:\{[^{}]{0,200}\}|\[[^\[\]]{0,100}\])")
_ANNOTATION = re.compile(r"\{(?:#|: ?[#.])[^{}]{1,200}\}|\[\^[\w-]{1,40}\]")
_TIMES = re.compile(r"(?<=[^\W_])\*(?=[^\W_])")  # as in 2*3
_HIDDEN_STAR = "\ufdd0"  # not a character, and unlike a backslash it works in code spans too
_OPEN_ENDED_TAG = re.compile(r"</|<(?:br|hr|p|div|ul|ol|li|h[1-6]|blockquote)(?:\s*/?>|\s[^=]*=)")
_SURE_TAG = re.compile(r"<!--|<details|<[^=]*=\s*[\"']")

Element = Any


def shown_tree(html: str, source: str) -> Element:
    """Parse HTML, and drop what it hides."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    html = re.sub(r"(?i)</(?:body|html)>", "", html)  # browsers show what follows them too
    root = etree.fromstring(f"<html>{html}".encode(errors="replace"), parser)
    if any(e.type_name == "ERR_RESOURCE_LIMIT" for e in parser.error_log) or root.xpath(_TOO_DEEP):
        raise UsageError(f"{source} is nested too deeply; close its tags, or save it as text")
    for element in filter(_is_hidden, root.xpath(".//*[@hidden or @style or self::a]")):
        element.tag = "del"
    etree.strip_elements(root, *_HIDDEN, with_tail=False)
    return root


def _is_hidden(element: Element) -> bool:
    """A hidden body is only waiting for a script, and `until-found` marks a folded section."""
    is_marked = element.get("hidden") not in (None, "until-found")
    is_styled = _HIDING_STYLE.search(element.get("style", "")) is not None
    is_permalink = element.tag == "a" and element.text in _PERMALINKS
    return element.tag != "body" and (is_marked or is_styled or is_permalink)


def words_in(element: Element) -> str:
    """Return an element's text on one line, with a space at each break."""
    return tidy(
        "".join(
            " " * (each.tag in BLOCK_TAGS or each.tag == "br")
            + ((each.text if event == "start" else each is not element and each.tail) or "")
            for event, each in etree.iterwalk(element, events=("start", "end"))
        )
    )


def inline_html(text: str) -> str:
    """Render inline Markdown. Angle brackets that nothing closes are text, as in a<b and c>d."""
    text = _TIMES.sub(_HIDDEN_STAR, _ANNOTATION.sub("", _BRACKETED_SPAN.sub(r"\1", text)))
    pieces = (_MARKDOWN.parseInline(piece)[0].children for piece in _PIECE.findall(text))
    tokens = [token for piece in pieces for token in piece or ()]
    closed: set[str] = set()  # further on, and not in code
    for token in reversed(tokens):
        if token.type == "image":
            token.type = "text"
        elif token.type == "html_inline":
            token.content = token.content.replace("\n", " ")  # lines are parted by <br> later
            tag = token.content.lower()
            closed.update(re.findall(r"^</(\w+)", tag))
            if not (_OPEN_ENDED_TAG.match(tag) or re.split(r"\W", tag)[1] in closed):
                token.content = "" if _SURE_TAG.match(tag) else escape(token.content)
    return _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}).replace(_HIDDEN_STAR, "*")


def plain_text(text: str) -> str:
    """Return the words of inline Markdown, on one line."""
    has_marks = re.search(r"[*_`\[<&\\~{]", text)
    return words_in(shown_tree(inline_html(text), repr(text[:40]))) if has_marks else tidy(text)


def tidy(text: str) -> str:
    return " ".join(visible(normalize("NFC", text)).split())


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)

"""Follows Markdown as it is written, to know when the next token is in a fenced code block."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unprior.sampling.vocabulary import Vocabulary

QUOTE = re.compile(r"(?: *+> ?)*+")
LIST_MARKER = re.compile(r" *+(?:[-+*]|\d{1,9}[.)]) {1,4}(?! )")
OPENING = re.compile(r" *+(`{3,}+(?!.*`)|~{3,})")  # with a later backtick, it is inline code
SLACK = 3  # indented further than this, a line is no fence


class Fence(NamedTuple):
    """The opening line of a code block."""

    marks: str
    margin: int
    quoted: bool


class Fences:
    """Tracks whether one row is in a fenced code block.

    The rules are CommonMark's, but for one: code that falls out of its list's indent stays code.
    """

    def __init__(self, start: int = 0) -> None:
        self._read = self._seen = start
        self._open = False
        self._restart()

    def _restart(self) -> None:
        self._line = ""
        self._fence: Fence | None = None
        self._margins: list[int] = []  # where the text of each open list item starts

    def open_after(self, history: Sequence[int], vocabulary: Vocabulary) -> bool:
        """Whether a block is open. Looks only at the tokens gained since the last call."""
        gained, self._seen = history[self._seen :], len(history)
        if not vocabulary.fence_tokens.isdisjoint(gained):
            self._open = self._catch_up(history, vocabulary)
        return self._open

    def _catch_up(self, history: Sequence[int], vocabulary: Vocabulary) -> bool:
        start = vocabulary.turn_start(history, min(self._read, len(history)))
        if start > self._read:
            self._restart()
        self._read = len(history)

        *lines, self._line = (self._line + "".join(vocabulary.spell(history[start:]))).split("\n")
        for line in lines:
            self._fence, self._margins = self._after(line)
        # The name of the language, and the closing marks, are part of the block.
        return self._fence is not None or self._after(self._line)[0] is not None

    def _after(self, line: str) -> tuple[Fence | None, list[int]]:
        fence, line = self._fence, line.rstrip("\r").expandtabs(4)
        unquoted = QUOTE.sub("", line, count=1)
        quoted = len(unquoted) < len(line)
        if fence is None or (fence.quoted and not quoted):
            return _opening(unquoted, quoted, self._margins)
        return None if _closes(unquoted if fence.quoted else line, fence) else fence, self._margins


def _opening(line: str, quoted: bool, margins: list[int]) -> tuple[Fence | None, list[int]]:
    if not line.strip():
        return None, margins
    indent, at = _indent(line), 0
    margins = [margin for margin in margins if margin <= indent]
    if indent > max(margins, default=0) + SLACK:
        return None, margins
    while marker := LIST_MARKER.match(line, at):
        margins.append(at := marker.end())
    marks = OPENING.match(line, at)
    return Fence(marks[1], max(margins, default=0), quoted) if marks else None, margins


def _closes(line: str, fence: Fence) -> bool:
    marks = line.strip(" ")
    return (
        marks.startswith(fence.marks)
        and not marks.strip(fence.marks[0])
        and _indent(line) <= fence.margin + SLACK
    )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))

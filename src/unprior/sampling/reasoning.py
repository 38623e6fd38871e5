"""How a model's reply divides into reasoning, answer and tool calls.

This is the only place that knows the marks. The engine, XTC's pause and the studies all read
replies through it. It needs no torch.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

HIDDEN = "\ud800"  # stands for a special token's characters; decoded text never holds a surrogate
MOST_LEADING_SPACE = 8  # after more, a reply has begun its answer


class Section(NamedTuple):
    """A stretch of a reply. At its `closing` mark comes `then`, or else any section."""

    kind: Literal["start", "reasoning", "header", "answer", "calls", "stopped"]
    closing: str = ""
    then: "Section | None" = None


START, ANSWER, CALLS, STOPPED = (
    Section("start"),
    Section("answer"),
    Section("calls"),
    Section("stopped"),
)
_CHANNEL = Section("answer", "<|end|>")

OPENINGS = {
    "<think>": Section("reasoning", "</think>"),
    "<seed:think>": Section("reasoning", "</seed:think>"),
    "[THINK]": Section("reasoning", "[/THINK]"),  # Mistral
    "<|channel>thought": Section("reasoning", "<channel|>"),  # Gemma 4
    # gpt-oss writes each channel as a message of its own.
    "<|start|>assistant": START,
    "<|channel|>analysis<|message|>": Section("reasoning", "<|end|>"),
    "<|channel|>commentary<|message|>": _CHANNEL,
    "<|channel|>final": Section("header", "<|message|>", _CHANNEL),
    # So does Inkling.
    "<|message_model|>": START,
    "<|content_thinking|>": Section("reasoning", "<|end_message|>"),
    "<|content_text|>": Section("answer", "<|end_message|>"),
}
"""The marks that open a section. They count only before the answer, which may well quote one."""

# Muse addresses each message. These begin as a word does, so they count only for its templates.
_RECIPIENTS = {
    "to=self<|message|>": Section("reasoning", "<|eom|>"),
    "to=commentary<|message|>": Section("answer", "<|eom|>"),
    "to=user<|message|>": Section("answer", "<|eom|>"),
}
# How a prompt ends, a sign in its template, and what must follow for the answer to start.
_ANSWER_HEADERS = (
    ("<|start|>assistant", "<|channel|>final", "<|channel|>final<|message|>"),
    ("<|start|>assistant", "to=self<|message|>", " to=user<|message|>"),
    ("<|message_model|>", "<|content_text|>", "<|content_text|>"),
)


class ReplyFormat(NamedTuple):
    """The marks to look for in one reply, and the section in which its prompt leaves it."""

    start: Section = START
    openings: Mapping[str, Section] = OPENINGS
    calls: Sequence[str] = ()
    """Marks that begin tool calls even in the middle of an answer."""
    headed: bool = False
    """Whether the prompt ends within a message's header, which the reply first completes."""


UNDIVIDED = ReplyFormat(ANSWER, {})


class Reply(NamedTuple):
    text: str
    reasoning: str
    unanswered: bool
    """Whether it ended after thinking had begun, and before any answer."""


def openings_of(tokenizer: Any) -> Mapping[str, Section]:
    """The known marks, and any that the tokenizer's `response_template` spells out."""
    fields = (getattr(tokenizer, "response_template", None) or {}).get("fields", {})
    field = fields.get("reasoning_content") or fields.get("thinking") or {}
    opening, closing = field.get("open"), field.get("close")
    addressed = "to=self<|message|>" in str(getattr(tokenizer, "chat_template", ""))
    known = OPENINGS | _RECIPIENTS if addressed else OPENINGS
    if isinstance(opening, str) and isinstance(closing, str):
        return {opening.strip(): Section("reasoning", closing.strip())} | known
    return known


def section_after(prompt: str, openings: Mapping[str, Section]) -> Section:
    """The section that a rendered conversation opens with its last mark, or else `START`."""
    end = prompt.rstrip()
    return next((section for mark, section in openings.items() if end.endswith(mark)), START)


def ends_in_header(prompt: str) -> bool:
    return prompt.endswith(tuple(ending for ending, _, _ in _ANSWER_HEADERS))


def closed(prompt: str, openings: Mapping[str, Section], template: str) -> str:
    """A rendered conversation, extended to where the answer starts if it stops short of that."""
    for ending, sign, header in _ANSWER_HEADERS:
        if prompt.endswith(ending) and sign in template:
            return prompt + header
    if prompt.endswith("<\uff5cAssistant\uff5c>") and "</think>" in template:
        prompt += "<think>\n"  # DeepSeek-R1 always thinks, even if its template leaves it the tag
    section = section_after(prompt, openings)
    if section.kind != "reasoning":
        return prompt
    on_lines = prompt.endswith("\n") and section.closing == "</think>"
    return prompt + (f"\n{section.closing}\n\n" if on_lines else section.closing)


def opened_by_template(text: str) -> bool:
    """Whether a reply began in reasoning. Its only sign is a closing tag that is not quoted."""
    before, closing, after = text.partition("</think>")
    quoted = before.endswith((" ", "`", '"', "'")) and after[:1] not in ("\n", "")
    return bool(closing) and "<think>" not in before and not quoted


def split_reply(text: str) -> Reply:
    """Divide a whole reply whose prompt is not known, such as one from a file or a server."""
    start = OPENINGS["<think>"] if opened_by_template(text) else START
    splitter = ReplySplitter(ReplyFormat(start))
    answer = splitter.add(text) + splitter.finish()
    return Reply(answer, "".join(splitter.reasoning), splitter.thought and not answer)


class ReplySplitter:
    """Divides a reply as it is written, and ends its answer at a stop string.

    It keeps only the end of the text in view, so that a step costs the same at any length.
    """

    def __init__(self, reply_format: ReplyFormat, stops: Sequence[str] = ()) -> None:
        self._format, self._stops = reply_format, stops
        self.reasoning: list[str] = []
        """The pieces of reasoning so far, without the space around the whole."""
        self.calls: list[str] = []
        """The pieces of everything from the first tool call on, marks included."""
        self.thought = False
        self._held = ""  # text that may turn out to begin a mark or a stop string
        self._shown = ""  # the same, with `HIDDEN` for special tokens
        self._space = ""  # what ends the reasoning so far
        self._marked = reply_format.headed
        self._enter(reply_format.start)

    def _enter(self, section: Section) -> None:
        self.section = section
        self._ends: dict[str, Section | None] = {}
        if section.kind == "answer" or (section is START and not self._marked):
            self._ends = dict.fromkeys(self._stops)
        if section.kind == "answer":
            self._ends |= dict.fromkeys(self._format.calls, CALLS)
        if section.closing:
            self._ends[section.closing] = section.then or START
            self._marked = True
        self._firsts = frozenset(mark[0] for mark in self._ends)
        self._answering = section.kind == "answer"
        self.thought |= section.kind == "reasoning"

    @property
    def in_answer(self) -> bool:
        """Whether the next token may be the answer's. One character is no sign of a mark yet."""
        return self._answering or (self.section is START and len(self._held.strip()) < 2)

    @property
    def within_mark(self) -> bool:
        """Whether the text so far ends in what may be the beginning of an opening mark."""
        return self.section is START and bool(self._held.strip())

    @property
    def held(self) -> int:
        """How many characters of what may be the answer have not been returned yet."""
        return len(self._shown.replace(HIDDEN, "")) if self.in_answer else 0

    def add(self, text: str, may_stop: bool = True, special: bool = False) -> str:
        """Read more text, and return the answer's new text. A `special` token is never shown."""
        if not (self._held or special) and self._firsts.isdisjoint(text):
            if self._answering:
                return text
            if self.section is not START:
                return self._keep(text)
        searched = len(self._held)
        self._held += text
        self._shown += HIDDEN * len(text) if special else text
        answer = ""
        while True:
            if self.section is START and (entered := self._open()) is not None:
                searched = 0 if self._marked else searched
                self._enter(entered)
            elif found := self._find(searched, may_stop):
                at, mark, following = found
                answer += self._release(at)
                self._take(0 if following is CALLS else len(mark))
                searched = 0
                self._enter(following)
            elif self.section is START:
                return answer
            else:
                unsure = max((_overlap(self._held, mark) for mark in self._ends), default=0)
                return answer + self._release(len(self._held) - unsure)

    def finish(self) -> str:
        """End the reply, and return the rest of the answer."""
        if self.section is START and (self.thought or self._format.headed or HIDDEN in self._shown):
            self.thought = True  # cut off within a mark
            self._take(len(self._held))
        return self._release(len(self._held))

    def _open(self) -> Section | None:
        """The section that the held text begins, or None if it is too early to say."""
        text = self._held.lstrip()
        space = len(self._held) - len(text)
        if self._marked:
            self._take(space)
            space = 0
        if space > MOST_LEADING_SPACE:
            return ANSWER
        for mark, section in self._format.openings.items():
            if text.startswith(mark):
                self._take(space + (0 if section is CALLS else len(mark)))
                self._marked = True
                return section
        return None if any(mark.startswith(text) for mark in self._format.openings) else ANSWER

    def _find(self, searched: int, may_stop: bool) -> tuple[int, str, Section] | None:
        """The first mark or stop string that reaches past `searched` characters."""
        first = None
        for mark, following in self._ends.items():
            at = self._held.find(mark, max(0, searched - len(mark) + 1))
            if at >= 0 and (first is None or at < first[0]):
                if may_stop and mark in self._stops:
                    first = at, mark, STOPPED
                elif following:
                    first = at, mark, following
        return first

    def _take(self, length: int) -> str:
        taken = self._held[:length] if self.section is CALLS else self._shown[:length]
        self._held, self._shown = self._held[length:], self._shown[length:]
        return taken.replace(HIDDEN, "")

    def _release(self, length: int) -> str:
        text = self._take(length)
        return text if self._answering or self.section is START else self._keep(text)

    def _keep(self, text: str) -> str:
        """File text that is not the answer's."""
        if self.section is CALLS:
            self.calls.append(text)
        elif self.section.kind == "reasoning":
            if words := text.rstrip():
                self.reasoning.append(self._space + words if self.reasoning else words.lstrip())
                self._space = ""
            self._space += text[len(words) :]
        return ""


def _overlap(text: str, mark: str) -> int:
    """The length of the longest end of `text` that is an unfinished `mark`."""
    at = text.find(mark[0], max(0, len(text) - len(mark) + 1))
    while at >= 0 and not mark.startswith(text[at:]):
        at = text.find(mark[0], at + 1)
    return 0 if at < 0 else len(text) - at

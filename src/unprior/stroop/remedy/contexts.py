"""A prompt with the definitions of the terms that it uses, and the same prompt without them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from unprior.engine import Conversation
from unprior.stroop.glossary.entries import Entry, Glossary
from unprior.stroop.glossary.mentions import Mention, TermIndex, TermKey, key_of
from unprior.stroop.glossary.prose.clauses import MEANS
from unprior.stroop.prompts import Span

# Tags and the addresses of links, which a pasted document has and its parsed entries lack.
_MARKUP = re.compile(r"</?[a-zA-Z]+(?:\s[^<>]{0,200})?/?>|(?<=\])(?:\([^()\s]*\)|\{[^{}\s]*\})")
_DEFINES = re.compile(
    rf"[\"'\u201d\u2019*_`\]\s]*(?:\([^()]{{1,60}}\)\W{{0,3}})?(?:now )?"
    rf"(?:(?i:{MEANS})|stands for\b|as\b|[:=|\t\u2013\u2014]|- )"
)
_WORD = re.compile(r"[^\W_]+")
_CLOSING = re.compile(r"[\"'\u201d\u2019*_`\]).;| ]*\n?")
_SENTENCE_START = re.compile(r".*(?:\n|[.!?;] )", re.DOTALL)
_NEAR, _LONGEST_REQUEST = 300, 600  # characters
_LEAD_IN = 80  # characters, such as: For this agreement, the term "


class Definitions:
    def __init__(self, glossary: Glossary) -> None:
        self._index = TermIndex(entry.name for entry in glossary.entries)
        self._entries: dict[TermKey, list[Entry]] = {}
        for entry in glossary.entries:
            self._entries.setdefault(key_of(entry.name), []).append(entry)

    def with_and_without(self, prompt: str | Conversation) -> list[str | Conversation]:
        """Two prompts, or the one given if it uses no term.

        A definition that the prompt lacks goes in front of it, or of the first user's message.
        One that the closing request uses, and that stands far from it, is repeated before it.
        """
        if isinstance(prompt, str):
            return [texts[0] for texts in self._versions([prompt], [0])]
        users = [n for n, message in enumerate(prompt) if message["role"] == "user"] or [0]
        return [
            [{**message, "content": text} for message, text in zip(prompt, texts, strict=True)]
            for texts in self._versions([message["content"] for message in prompt], users)
        ]

    def _versions(self, texts: list[str], users: list[int]) -> list[list[str]]:
        uses = [list(self._uses(text)) for text in texts]
        used = list(dict.fromkeys(entry for each in uses for entry, _ in each))
        if not used:
            return [texts]
        stated = {entry for each in uses for entry, span in each if span}
        bare = [
            _cut(text, [span for _, span in each if span])
            for text, each in zip(texts, uses, strict=True)
        ]
        missing = [entry for entry in used if entry not in stated]
        defined, first, last = list(texts), users[0], users[-1]
        defined[last] = self.reminded(texts[last], texts[:last])
        defined[first] = _preface(map(clause_of, missing)) + defined[first]
        # With no preface at all, the contrast would favour talk about the text over an answer.
        bare[first] = (
            _preface(f'"{each.term}" has its usual meaning' for each in used) + bare[first]
        )
        return [defined, bare]

    def reminded(self, text: str, earlier: Sequence[str] = ()) -> str:
        """The text, with the definitions that its last paragraph needs just before that.

        `earlier` are the messages before it.
        """
        body, gap, request = text.rstrip().rpartition("\n\n")
        if not body or len(request) > _LONGEST_REQUEST:
            body, gap, request = text.rstrip().rpartition("\n")
        before = "\n".join([*earlier, body])
        if len(request) > _LONGEST_REQUEST or len(before) <= _NEAR:
            return text
        near = {entry for entry, span in self._uses(before[-_NEAR:] + "\n" + request) if span}
        uses = dict.fromkeys(entry for entry, _ in self._uses(request))
        reminder = _preface(clause_of(entry) for entry in uses if entry not in near)
        return body + gap + reminder + text[len(body + gap) :]

    def _uses(self, text: str) -> Iterator[tuple[Entry, Span | None]]:
        """Each mention's entry, with the span of its definition if that is what follows."""
        visible = _MARKUP.sub(lambda markup: " " * len(markup[0]), text)
        for mention in self._index.find(visible):
            for entry in self._entries[mention.key]:
                # The pronoun "it" is no use of the term IT.
                if not (entry.name.isupper() and visible[mention.start : mention.end].islower()):
                    yield entry, _definition_at(visible, mention, entry)


def clause_of(entry: Entry) -> str:
    """The entry as a contract would state it, with no full stop."""
    verb = "has" if entry.definition.startswith("the meaning") else "means"
    return f'"{entry.term}" {verb} {entry.definition.rstrip(".")}'


def _preface(statements: Iterable[str]) -> str:
    lines = "".join(f"{statement}.\n" for statement in statements)
    return lines and f"In this text, {lines}\n"


def _definition_at(text: str, mention: Mention, entry: Entry) -> Span | None:
    link = _DEFINES.match(text, mention.end)
    last = _end_of_words(entry.definition, text, link.end()) if link else None
    if last is None:
        return None
    closing = _CLOSING.match(text, last)
    end = closing.end() if closing else last
    if not re.search("[.;\n]", text[last:end]) and end < len(text):
        return None  # the sentence goes on, so it says or asks something more
    lead_in = max(0, mention.start - _LEAD_IN)
    sentence = _SENTENCE_START.match(text, lead_in, mention.start)
    return (sentence.end() if sentence else mention.start if lead_in else 0), end


def _end_of_words(wanted: str, text: str, start: int) -> int | None:
    """Where they end, if the text has them at `start`. Stops at the first that differs."""
    words, end = _WORD.finditer(text, start), None
    for expected in _WORD.finditer(wanted):
        word = next(words, None)
        if word is None or word[0].casefold() != expected[0].casefold():
            return None
        end = word.end()
    return end


def _cut(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        parts.append(text[done:start])
        done = max(done, end)
    kept = "".join(parts) + text[done:]
    return kept.lstrip("\n") if spans else kept

"""Where XTC rests: in reasoning, in tool calls and, if asked, in fenced code."""

from collections.abc import Sequence
from copy import copy

from unprior.sampling.fences import Fences
from unprior.sampling.reasoning import ANSWER, START, ReplyFormat, ReplySplitter
from unprior.sampling.vocabulary import Vocabulary

MARK_TOKENS = 3  # the most tokens in a mark that ends with a special one


class Pause:
    """Follows one row. Each call reads only the tokens gained since the last."""

    def __init__(self, start: int = 0, reply_format: ReplyFormat | None = None) -> None:
        """Code is looked for from `start` on. With no `reply_format`, the prompt's end tells it."""
        self._fences, self._format = Fences(start), reply_format
        self._splitter: ReplySplitter | None = None
        self._read = 0
        self._settled = False  # the rest is all answer

    def __copy__(self) -> "Pause":
        other = Pause()
        vars(other).update(vars(self), _fences=copy(self._fences), _splitter=copy(self._splitter))
        return other

    def holds(
        self, history: Sequence[int], prompt_length: int, vocabulary: Vocabulary, in_code: bool
    ) -> bool:
        """Whether XTC rests for the token after `history`."""
        if not (self._settled or self._in_answer(history, prompt_length, vocabulary)):
            return True
        return in_code and self._fences.open_after(history, vocabulary)

    def _in_answer(
        self, history: Sequence[int], prompt_length: int, vocabulary: Vocabulary
    ) -> bool:
        if self._splitter is None:
            self._format = self._format or _format_after(history[:prompt_length], vocabulary)
            self._splitter, self._read = ReplySplitter(self._format), prompt_length
        splitter = self._splitter
        for text in vocabulary.spell(history[self._read :]):
            section = splitter.section
            splitter.add(text)
            self._read += 1
            if splitter.section is not section and section.kind == "reasoning":
                self._fences = Fences(self._read)  # a block left open there ends with it
        if splitter.section is ANSWER:
            self._settled = not (self._format and self._format.calls)
        in_header = splitter.section is START and self._format and self._format.headed
        return splitter.in_answer and not in_header


def _format_after(prompt: Sequence[int], vocabulary: Vocabulary) -> ReplyFormat:
    """For a prompt that its caller formatted: it may end within reasoning."""
    start = vocabulary.turn_start(prompt)
    text = "".join(vocabulary.spell(prompt[max(0, start - MARK_TOKENS) :]))
    last_boundary = vocabulary.spell(prompt[max(0, start - 1) : start])
    for mark, section in vocabulary.openings.items():
        before, found, after = text.rpartition(mark)
        if found and section.kind == "reasoning" and section.closing not in after:
            quoted = before and not before.endswith(("\n", "assistant", *last_boundary))
            if not quoted:
                return ReplyFormat(section, vocabulary.openings)
    return ReplyFormat(START, vocabulary.openings)

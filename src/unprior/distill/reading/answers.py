"""Which choice an answer cell means: its text, its letter, or a plain yes or true."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from unprior.distill.questions import TRUE_FALSE, YES_NO, folded
from unprior.distill.reading.choices import LABELLED
from unprior.errors import UsageError

SAME_MEANING = dict(zip(TRUE_FALSE + YES_NO, YES_NO + TRUE_FALSE, strict=True))
INITIALS = {word[0]: word for word in SAME_MEANING}
LABEL = re.compile(r"\(?(\w)[.)]?")


@dataclass(frozen=True)
class RawAnswer:
    """One row's cells, before its answer is matched to a choice."""

    place: str
    text: str
    choices: Mapping[str, str]
    """By label."""
    answer: str
    form: Literal["text", "label"] | None = None
    """How the file gives its answers, if that is known."""
    asks_yes_or_no: bool = False

    @property
    def offered(self) -> tuple[str, ...]:
        """The choices or, where the row lists none, the two that its answer is one of."""
        if self.choices:
            return tuple(self.choices.values())
        if self._word in SAME_MEANING:
            return YES_NO if self.asks_yes_or_no or self._word in YES_NO else TRUE_FALSE
        raise UsageError(
            f"{self.place} has no choices; add a column choices, as in red|green|blue, "
            "or give yes, no, true or false as the answer"
        )

    @property
    def by_text(self) -> str | None:
        if self.answer in self.offered:
            return self.answer
        for word in (folded(self.answer), self._word, SAME_MEANING.get(self._word)):
            if alike := {choice for choice in self.offered if folded(choice) == word}:
                return None if len(alike) > 1 else alike.pop()
        return None

    @property
    def by_label(self) -> str | None:
        by_label = {folded(label): choice for label, choice in self.choices.items()}
        if both := LABELLED.fullmatch(self.answer):  # "B) green"
            choice = by_label.get(folded(both[1]), "")
            return choice if folded(choice) == folded(both[2]) else None
        match = LABEL.fullmatch(self.answer)
        return by_label.get(folded(match[1] if match else self.answer))

    @property
    def _word(self) -> str:
        word = folded(self.answer).removesuffix(".")
        return word if self.choices else INITIALS.get(word, word)


def resolve_answers(rows: Sequence[RawAnswer]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each row's choices and answer. "B" may be a letter or a blood type: the other rows decide."""
    readings = [(row.by_text, row.by_label) for row in rows]
    uses_text = any(text and not label for text, label in readings)
    uses_labels = any(label and not text for text, label in readings)
    for row, (text, label) in zip(rows, readings, strict=True):
        if text and label and text != label:
            if not row.form and uses_text == uses_labels:
                raise UsageError(
                    f"{row.place}: the answer {row.answer!r} is both a choice and the letter of "
                    f"{label!r}; give all answers as text or all as letters, or name a column of "
                    "letters answerKey"
                )
            is_label = row.form == "label" if row.form else uses_labels
            text = label if is_label else text
        if row.answer and not (text or label):
            raise UsageError(
                f"{row.place}: the answer {row.answer!r} is not among the choices "
                f"{list(row.offered)}; give a choice's text or its letter, and separate "
                "choices with |"
            )
        yield row.offered, text or label or ""

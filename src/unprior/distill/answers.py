"""Which choice an answer cell means: its text, its letter, or a plain yes or true."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unprior.distill.questions import TRUE_FALSE, YES_NO, folded
from unprior.errors import UsageError

SAME_MEANING = dict(zip(TRUE_FALSE + YES_NO, YES_NO + TRUE_FALSE, strict=True))
LABEL = re.compile(r"\(?(\w)[.)]?")


@dataclass(frozen=True)
class Given:
    """One row's cells, before its answer is matched to a choice."""

    place: str
    text: str
    choices: tuple[str, ...]
    labels: Sequence[str]
    answer: str
    is_label: bool = False
    asks_yes_or_no: bool = False

    @property
    def offered(self) -> tuple[str, ...]:
        """The choices or, where the row lists none, the two that its answer is one of."""
        if self.choices:
            return self.choices
        if folded(self.answer) in SAME_MEANING:
            return YES_NO if self.asks_yes_or_no or folded(self.answer) in YES_NO else TRUE_FALSE
        raise UsageError(
            f"{self.place} has no choices; add a column choices, as in red|green|blue, "
            "or give yes, no, true or false as the answer"
        )

    @property
    def by_text(self) -> str | None:
        if self.answer in self.offered:
            return self.answer
        spelled = {folded(choice): choice for choice in self.offered}
        answer = folded(self.answer)
        return spelled.get(answer) or spelled.get(SAME_MEANING.get(answer, ""))

    @property
    def by_label(self) -> str | None:
        label = folded(match[1] if (match := LABEL.fullmatch(self.answer)) else self.answer)
        return dict(zip(map(folded, self.labels), self.choices, strict=False)).get(label)


def resolve_answers(rows: Sequence[Given]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each row's choices and answer. "B" may be a letter or a blood type: the other rows decide."""
    readings = [(row.by_text, row.by_label) for row in rows]
    uses_text = any(text and not label for text, label in readings)
    uses_labels = any(label and not text for text, label in readings)
    for row, (text, label) in zip(rows, readings, strict=True):
        if text and label and text != label:
            if not row.is_label and uses_text == uses_labels:
                raise UsageError(
                    f"{row.place}: the answer {row.answer!r} is both a choice and the letter of "
                    f"{label!r}; give all answers as text or all as letters, or name a column of "
                    "letters answerKey"
                )
            text = label if row.is_label or uses_labels else text
        if row.answer and not (text or label):
            raise UsageError(
                f"{row.place}: the answer {row.answer!r} is not among the choices "
                f"{list(row.offered)}; give a choice's text or its letter"
            )
        yield row.offered, text or label or ""

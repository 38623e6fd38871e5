"""Which choice an answer cell means: its text, its letter, its position, or a plain yes or true."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from unprior.distill.questions import LETTERS, TRUE_FALSE, YES_NO, folded
from unprior.distill.reading.choices import LABELLED
from unprior.distill.settings import AnswerForm
from unprior.errors import UsageError
from unprior.inputs.tables.row import plain_number

SAME_MEANING = dict(zip(TRUE_FALSE + YES_NO, YES_NO + TRUE_FALSE, strict=True))
INITIALS = {word[0]: word for word in SAME_MEANING}
LABEL = re.compile(r"\(?(\w)[.)]?")
POSITION = re.compile(r"\d{1,3}")
FIRST_POSITION = {"from-0": 0, "from-1": 1}


@dataclass(frozen=True)
class RawAnswer:
    """One row's cells, before its answer is matched to a choice."""

    place: str
    text: str
    choices: Mapping[str, str]
    """By label."""
    answer: str
    form: AnswerForm | None = None
    """How the file gives its answers, if that is known."""
    asks_yes_or_no: bool = False

    @property
    def offered(self) -> tuple[str, ...]:
        """The choices or, where the row lists none, the two that its answer is one of."""
        if self.choices:
            return tuple(self.choices.values())
        if self.form == "free-form":
            return ()
        if self.is_yes_or_no:
            return YES_NO if self.asks_yes_or_no or self._word in YES_NO else TRUE_FALSE
        raise UsageError(
            f"{self.place} has no choices; add a column choices, as in red|green|blue, "
            "or give yes, no, true or false as the answer"
        )

    @property
    def is_yes_or_no(self) -> bool:
        return self._word in SAME_MEANING

    @property
    def by_text(self) -> str | None:
        if self.answer in self.offered or not self.offered:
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

    def by_position(self, first: int) -> str | None:
        """The choice at that place, where the first is numbered `first`. Empty places count."""
        number = plain_number(self.answer)
        index = int(number) - first if POSITION.fullmatch(number) else -1
        keys = LETTERS if self.choices.keys() <= {*LETTERS} else [*self.choices]
        return self.choices.get(keys[index]) if 0 <= index < len(keys) else None

    @property
    def _word(self) -> str:
        word = folded(self.answer).removesuffix(".")
        return word if self.choices else INITIALS.get(word, word)


def resolve_answers(rows: Sequence[RawAnswer]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each row's choices and answer. "B" may be a letter or a blood type: the other rows decide."""
    counted_from = _first_position(rows)
    readings = [_readings(row, FIRST_POSITION.get(row.form or "", counted_from)) for row in rows]
    uses_text = any(text and not label for text, label in readings)
    uses_labels = any(label and not text for text, label in readings)
    for row, (text, label) in zip(rows, readings, strict=True):
        if text and label and text != label:
            if not row.form and uses_text == uses_labels:
                raise UsageError(
                    f"{row.place}: the answer {row.answer!r} is both a choice and the letter of "
                    f"{label!r}; say which with --answers text or --answers letters"
                )
            is_label = row.form == "letters" if row.form else uses_labels
            text = label if is_label else text
        if row.answer and not (text or label):
            advice = (
                "use the labels that the student is trained on"
                if row.form == "labels"
                else "give a choice's text, letter or position, and separate choices with |"
            )
            raise UsageError(
                f"{row.place}: the answer {row.answer!r} is not among the choices "
                f"{list(row.offered)}; {advice}"
            )
        yield row.offered, text or label or ""


def _readings(row: RawAnswer, first: int | None) -> tuple[str | None, str | None]:
    """Return the choice that the answer names by its text, and the one by its letter or place."""
    if row.choices and first is not None:
        return None, row.by_position(first)
    return row.by_text, None if row.form == "labels" else row.by_label


def _first_position(rows: Sequence[RawAnswer]) -> int | None:
    """Return 0 or 1 if the answers are positions counted from it. One reading must fit all rows."""
    rows = [row for row in rows if row.choices and row.answer and not row.form]
    if all(row.by_label for row in rows):  # the file numbers its choices itself
        return None
    readings = {"text": [row.by_text for row in rows]} | {
        form: [row.by_position(first) for row in rows] for form, first in FIRST_POSITION.items()
    }
    fitting = {form: answers for form, answers in readings.items() if all(answers)}
    for row, meant in zip(rows, zip(*fitting.values(), strict=True), strict=False):
        if len(set(meant)) > 1:
            options = map("{!r} (--answers {})".format, meant, fitting)
            raise UsageError(
                f"{row.place}: the answer {row.answer} may mean {' or '.join(options)}, "
                "and no other row decides; say which"
            )
    return FIRST_POSITION.get(next(iter(fitting), ""))

"""What a file that lists no choices asks for: yes or no, one of its labels, or a free answer."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unprior.distill.questions import (
    MOST_CHOICES,
    TRUE_FALSE,
    YES_NO,
    Question,
    by_letter,
    one_line,
    shared_choices,
)
from unprior.distill.reading.answers import RawAnswer
from unprior.distill.settings import AnswerForm
from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, plain_number

ROWS_PER_LABEL = 5  # answers that repeat this often, on average, are labels
_SOLVED = re.compile(r"(?P<steps>.*)(?<!#)#### *(?P<answer>[^\n#]+)", re.DOTALL)
_CALCULATION = re.compile(r"<<[^<>]*>>")
_NUMBER = re.compile(r"-?[\d.,]+")
_MISSING = ("nan", "n/a", "<na>", "null")  # as pandas and databases write it


def with_unlisted_choices(
    rows: Sequence[RawAnswer],
    name: str,
    form: AnswerForm | None,
    named_labels: bool,
    like: Sequence[Question],
) -> list[RawAnswer]:
    """Give labels to the rows that list no choices, or mark them as free-form.

    Rows that are returned unchanged are yes/no or true/false questions, or are refused later.
    """
    bare = [row for row in rows if not row.choices and row.form != "free-form"]
    labels = shared_choices(like)
    if form == "free-form" or (like and all(each.is_free_form for each in like)):
        return [row if row.choices else replace(row, form="free-form") for row in rows]
    has_labels = form == "labels" or labels not in ((), YES_NO, TRUE_FALSE)
    if len(bare) < len(rows) or (not has_labels and _are_yes_or_no(rows)):
        return list(rows)
    answers = [one_line(plain_number(row.answer)) for row in rows]
    if not labels:
        if form != "labels" and not _are_labels(rows, name, named_labels):
            return [replace(row, form="free-form") for row in rows]
        if form != "labels":
            _refuse_missing(rows)
        answers = as_first_spelled(answers)
        labels = _labels(answers, name)
    choices = by_letter(labels)
    return [
        replace(row, choices=choices, answer=answer, form="labels")
        for row, answer in zip(rows, answers, strict=True)
    ]


def worked_solution(answer: str) -> tuple[str, str]:
    """Split an answer such as GSM8K's into its steps and the result after `####`."""
    if not (found := _SOLVED.fullmatch(answer)):
        return "", one_line(answer)
    lines = filter(None, map(one_line, _CALCULATION.sub("", found["steps"]).splitlines()))
    steps = " ".join(line if line[-1] in ".!?:," else line + "." for line in lines)
    return steps, one_line(found["answer"])


def _are_yes_or_no(rows: Sequence[RawAnswer]) -> bool:
    """Whether they are, but for stray words. Those are typing slips to refuse, not labels."""
    others = Counter(row.answer for row in rows if not row.is_yes_or_no)
    return 2 * others.total() <= len(rows) and all(count == 1 for count in others.values())


def _are_labels(rows: Sequence[RawAnswer], name: str, named_labels: bool) -> bool:
    answers = {row.answer for row in rows}
    if named_labels:
        return True
    if all(len(answer) == 1 and answer.isalpha() for answer in answers):
        raise UsageError(
            f"{name} has letters as answers, and no choices; name their column with "
            "--column choices=NAME, or give --answers labels if the letters are the labels"
        )
    if all(_NUMBER.fullmatch(answer) or _SOLVED.fullmatch(answer) for answer in answers):
        return False
    return 2 <= len(answers) <= min(len(rows) / ROWS_PER_LABEL, MOST_CHOICES)


def _refuse_missing(rows: Sequence[RawAnswer]) -> None:
    for row in rows:
        if row.answer.casefold() in _MISSING:
            raise UsageError(
                f"{row.place} has the label {row.answer!r}, which may mean that it has none; "
                "remove the row, or give --answers labels if that is a class"
            )


def _labels(answers: Sequence[str], name: str) -> tuple[str, ...]:
    """Sort the labels, so that their order does not depend on that of the rows."""
    labels = sorted(set(answers), key=lambda each: (each.isdigit() * len(each), each.casefold()))
    if not 2 <= len(labels) <= MOST_CHOICES:
        raise UsageError(
            f"{name} needs 2 to {MOST_CHOICES} different labels, and has {len(labels):,}; "
            "if its answers are not labels, give --answers free-form"
        )
    return tuple(labels)

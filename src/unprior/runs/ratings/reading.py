"""Reads filled sheets back: a spreadsheet for each rater, or Mechanical Turk's batch results."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, cell_text, folded, plain_number
from unprior.options import one_or_more
from unprior.runs.ratings.sheets import Key, RatingQuestion, Sheets, read_key
from unprior.runs.storage import Record
from unprior.runs.tables import Row, TableSource, read_table

_IDS = ("Input.id", "id")
_RATERS = ("WorkerId", "rater")
_PACKED = "Answer.taskAnswers"  # some batches hold all of an assignment's answers as JSON
_STATUS, _REJECT = "AssignmentStatus", "Reject"
_SPELLINGS = {"y": "yes", "true": "yes", "1": "yes", "n": "no", "false": "no", "0": "no"}


@dataclass(frozen=True)
class Rating:
    """One rater's answer to one question about one item."""

    item: str
    rater: str
    question: str
    answer: str
    """One of the question's answers, spelled as the question spells it."""
    hidden: Record


@dataclass
class Ratings:
    """All the ratings of a study, and counts of what was left out."""

    key: Key
    ratings: list[Rating] = field(default_factory=list)
    blank: int = 0
    """Answers left empty."""
    rejected: int = 0
    """Mechanical Turk assignments that were rejected, and are left out."""

    def of(self, question: str) -> list[Rating]:
        return [rating for rating in self.ratings if rating.question == question]

    @property
    def counts(self) -> dict[str, int]:
        rated = len({rating.item for rating in self.ratings})
        return {
            "raters": len({rating.rater for rating in self.ratings}),
            "ratings": len(self.ratings),
            "rated_items": rated,
            "unrated_items": len(self.key.items) - rated,
            "blank": self.blank,
            "rejected": self.rejected,
        }


def read_ratings(
    key: str | Path | Sheets,
    files: TableSource,
    *,
    study: str = "ratings",
    encoding: str | None = None,
) -> Ratings:
    """Read the ratings in `files`, with their hidden data.

    `key` is an export, its folder or its key file. `files` is one or more paths or DataFrames.
    Each is one rater's, unless it has a column `WorkerId` or `rater`.
    """
    key = key.key if isinstance(key, Sheets) else key
    if not isinstance(key, str | os.PathLike):
        raise UsageError(f"the key should be an export or its path, got {type(key).__name__}")
    result = Ratings(read_key(Path(key), study))
    rows = [
        (label, row)
        for label, sheet in _labelled(one_or_more(files))
        for row in _read_rows(label, sheet, result.key, encoding)
    ]
    names = as_first_spelled([_first(row, _RATERS) for _, row in rows])
    with_names = {label for (label, _), name in zip(rows, names, strict=True) if name}
    places: dict[tuple[str, str, str], str] = {}
    for (label, row), name in zip(rows, names, strict=True):
        _add_row(result, row, name if label in with_names else label, places)
    if not result.ratings:
        raise UsageError(
            f"no ratings found ({result.blank} blank, {result.rejected} rejected): "
            "name the sheets that raters filled in"
        )
    return result


def _labelled(sheets: Sequence[Any]) -> list[tuple[str, TableSource]]:
    """Return each sheet with what messages call it, which also stands for its rater."""
    if not sheets:
        raise UsageError("name at least one filled sheet")
    paths = {
        at: Path(each) for at, each in enumerate(sheets) if isinstance(each, str | os.PathLike)
    }
    distinct = {paths[at].resolve() if at in paths else id(each) for at, each in enumerate(sheets)}
    if len(distinct) < len(sheets):
        raise UsageError("one sheet is named twice: name each once")
    return [(str(paths.get(at, f"sheet {at + 1}")), each) for at, each in enumerate(sheets)]


def _add_row(
    result: Ratings, row: Row, rater: str, places: dict[tuple[str, str, str], str]
) -> None:
    """Add a row's ratings to `result`. `places` records where each was met, to find repeats."""
    if row[_STATUS].casefold() == "rejected" or row[_REJECT]:
        result.rejected += 1
        return
    item = _item(row, result.key)
    for question in result.key.questions:
        answer = _answer(row, question)
        if answer is None:
            result.blank += 1
            continue
        if not rater:
            raise UsageError(f"{row.place} names no rater, though other rows do; fill it in")
        if (rating := (item, rater, question.name)) in places:
            raise UsageError(
                f"{row.place}: {rater} already rated {item}, at {places[rating]}; remove one "
                "of the two, or tell raters apart in a column named rater"
            )
        places[rating] = row.place
        result.ratings.append(Rating(*rating, answer, result.key.items[item]))


def _read_rows(label: str, sheet: TableSource, key: Key, encoding: str | None) -> list[Row]:
    answer_columns = [column for each in key.questions for column in _columns(each)]
    columns = [*_IDS, *_RATERS, *answer_columns, _PACKED, _STATUS, _REJECT]
    rows = read_table(sheet, [], columns, encoding, name=label)
    ids = {_first(row, _IDS).casefold() for row in rows} - {""}
    if not ids:
        raise UsageError(f"{label} has no column id or Input.id; keep the ids that were exported")
    if ids.isdisjoint(key.items):
        raise UsageError(
            f"none of the ids in {label} is in the key: name the key that was exported with it"
        )
    for question in key.questions:
        if all(row.raw(name) is None for row in rows for name in (*_columns(question), _PACKED)):
            raise UsageError(
                f"{label} has no answers under {' or '.join(_columns(question))}; "
                "name a filled sheet, with the columns that were exported"
            )
    return rows


def _item(row: Row, key: Key) -> str:
    item = _first(row, _IDS).casefold()
    if item not in key.items:
        raise UsageError(
            f"{row.place}: the id {item[:30]!r} is not in the key; restore it or remove the row"
        )
    return item


def _answer(row: Row, question: RatingQuestion) -> str | None:
    given = _first(row, _columns(question)) or _packed_answer(row, question)
    if not given:
        return None
    answers = {folded(answer): answer for answer in question.answers}
    word = re.sub(r"^text[ _]", "", folded(plain_number(given)))  # as the columns are headed
    answer = answers.get(word) or answers.get(_SPELLINGS.get(word, ""))
    if answer is None:
        raise UsageError(
            f"{row.where(question.name)}: {given[:30]!r} is not a rating; "
            f"write {' or '.join(question.answers)}, or leave it empty"
        )
    return answer


def _packed_answer(row: Row, question: RatingQuestion) -> str:
    match row.nested(_PACKED):
        case [dict(answers), *_]:
            return cell_text(answers.get(question.name))
        case None if not row[_PACKED]:
            return ""
    raise UsageError(f"{row.where(_PACKED)} is not readable; download the batch's results again")


def _columns(question: RatingQuestion) -> tuple[str, str]:
    return question.name, f"Answer.{question.name}"


def _first(row: Row, columns: Sequence[str]) -> str:
    return next((text for column in columns if (text := row[column])), "")

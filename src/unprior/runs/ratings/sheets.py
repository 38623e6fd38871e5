"""Writes the sheets that raters see, and the key that they must not."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unprior.errors import UsageError
from unprior.inputs.files import read_text
from unprior.runs.hashing import fingerprint
from unprior.runs.report import render
from unprior.runs.storage import (
    HARMLESS,
    PARTIAL_SUFFIX,
    Record,
    has_text,
    locked,
    to_csv,
    to_json,
    write_atomically,
    writing,
)

KEY = "key.json"
FOR_RATERS = "for-raters"
# No digit, no vowel: a spreadsheet takes such an id for neither a number, a date nor a word.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID_LENGTH = 12


@dataclass(frozen=True)
class RatingQuestion:
    """What raters are asked about each item."""

    name: str
    """Its column: lower-case letters and underscores."""
    text: str
    answers: tuple[str, ...]


@dataclass(frozen=True)
class RatedItem:
    """One thing to rate."""

    shown: Mapping[str, str]
    """What the rater reads, by column: lower-case letters and underscores."""
    hidden: Mapping[str, Any]
    """Plain data that goes into the key alone."""


@dataclass(frozen=True)
class Key:
    """The content of `key.json`, which joins the ids on a sheet to what raters must not see."""

    study: str
    questions: Sequence[RatingQuestion]
    items: dict[str, Record]
    """Each id's hidden data."""
    about: Record = field(default_factory=dict)


@dataclass(frozen=True)
class Sheets:
    """The files of an export, and its number of rows."""

    key: Path
    sheet: Path
    instructions: Path
    mturk_batch: Path
    mturk_template: Path
    rows: int


def write_sheets(
    out: str | Path,
    items: Sequence[RatedItem],
    questions: Sequence[RatingQuestion],
    instructions: str,
    *,
    study: str = "ratings",
    about: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Sheets:
    """Shuffle the items into a new or empty folder: `key.json`, and the rest in `for-raters`.

    `study` names the kind of study, so that another kind's key is refused. `about` is kept in the
    key. Ids follow from all the content, so no other export shares them.
    """
    if not items:
        raise UsageError("there is nothing to rate: give at least one text")
    rng = random.Random(fingerprint([seed, items, questions]))
    by_id = {_new_id(rng): item for item in rng.sample(items, len(items))}
    hidden = {name: dict(item.hidden) for name, item in by_id.items()}
    folder = Path(out) / FOR_RATERS
    sheets = Sheets(
        key=Path(out) / KEY,
        sheet=folder / "sheet.csv",
        instructions=folder / "instructions.txt",
        mturk_batch=folder / "mturk.csv",
        mturk_template=folder / "mturk.html",
        rows=len(by_id),
    )
    files = {
        sheets.key: to_json(Key(study, questions, hidden, dict(about or {}))) + "\n",
        sheets.sheet: _spreadsheet(by_id, questions),
        sheets.instructions: _instructions(instructions, questions),
        sheets.mturk_batch: _mturk_batch(by_id),
        sheets.mturk_template: _mturk_template(list(items[0].shown), questions, instructions),
    }
    _export(Path(out), files)
    return sheets


def read_key(path: Path, study: str) -> Key:
    """Read a key, from its file or the folder that holds it."""
    path = path / KEY if path.is_dir() else path
    try:
        key = TypeAdapter(Key).validate_json(read_text(path))
    except ValidationError:
        raise UsageError(f"{path} is not a key: name the {KEY} that the export wrote") from None
    if key.study != study:
        raise UsageError(
            f"{path} is a key for `{key.study}`, not `{study}`: name the key of these sheets"
        )
    return key


def _export(out: Path, files: Mapping[Path, str]) -> None:
    """Write the files that are missing, so that repeating a stopped export finishes it."""
    _refuse_other_files(out, files)  # before a lock is put among them
    with locked(out):
        _refuse_other_files(out, files)
        for path, text in files.items():
            if not path.exists():
                with writing(path):
                    path.parent.mkdir(exist_ok=True)
                write_atomically(path, text)


def _refuse_other_files(out: Path, files: Mapping[Path, str]) -> None:
    ours = {out / FOR_RATERS, *(Path(f"{path}{PARTIAL_SUFFIX}") for path in files)}
    ours |= {path for path, text in files.items() if has_text(path, text)}
    if any(path not in ours and path.name not in HARMLESS for path in out.rglob("*")):
        raise UsageError(
            f"{out} holds files, perhaps a key or ratings, and an export overwrites nothing: "
            "give a new or empty --out"
        )


def _new_id(rng: random.Random) -> str:
    return "".join(rng.choices(_ID_LETTERS, k=_ID_LENGTH))


def _spreadsheet(items: Mapping[str, RatedItem], questions: Sequence[RatingQuestion]) -> str:
    blanks = {question.name: "" for question in questions}
    rows = [{"id": name, **_readable(item), **blanks} for name, item in items.items()]
    return "\ufeff" + to_csv(rows)  # without the mark, Excel does not read UTF-8


def _readable(item: RatedItem) -> dict[str, str]:
    """Replace control characters: a sheet with a NUL could not be read back."""
    return {
        column: re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd", text)
        for column, text in item.shown.items()
    }


def _instructions(instructions: str, questions: Sequence[RatingQuestion]) -> str:
    lines = [f"{each.name} ({' / '.join(each.answers)}): {each.text}" for each in questions]
    lead = "Fill in these columns of your own copy of sheet.csv, and leave the ids as they are."
    return "\n\n".join([instructions, lead, "\n".join(lines)]) + "\n"


def _mturk_batch(items: Mapping[str, RatedItem]) -> str:
    """The batch file. Its own column names keep the template from taking the plain sheet."""
    rows = [
        {"id": name} | {f"{column}_html": _html(text) for column, text in _readable(item).items()}
        for name, item in items.items()
    ]
    return to_csv(rows)


def _html(text: str) -> str:
    """Escape a cell. Mechanical Turk pastes it into the page as it is, and refuses emoji."""
    return re.sub(r"[^A-Za-z0-9 .,;:!?()]", lambda match: f"&#{ord(match[0])};", text)


def _mturk_template(
    columns: Sequence[str], questions: Sequence[RatingQuestion], instructions: str
) -> str:
    values = {"columns": columns, "questions": questions, "instructions": instructions}
    return render("ratings/mturk.html.jinja", **values) + "\n"

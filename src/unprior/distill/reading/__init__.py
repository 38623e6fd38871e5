"""Reads questions from users' tables, and from the published data sets as they are."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeGuard, cast

from unprior.distill.questions import LETTERS, Question, by_letter, folded, one_line
from unprior.distill.reading.answers import RawAnswer, resolve_answers
from unprior.distill.reading.choices import (
    LETTER_COLUMNS,
    choices_in_cell,
    choices_in_columns,
    lettered_columns,
)
from unprior.distill.reading.unlisted import with_unlisted_choices, worked_solution
from unprior.distill.settings import Reading
from unprior.errors import UsageError
from unprior.inputs.hub import hub_rows, is_hub_id
from unprior.inputs.tables.columns import column_key
from unprior.inputs.tables.row import is_empty, located, plain_number
from unprior.options import merge_options
from unprior.runs.tables import Row, TableSource, read_table

DATA = Path(__file__).parents[1] / "data"
BUNDLED = ("tickets", "example")
IN_MEMORY = "the table of questions"

NAMED_LABELS = ["label_text", "label_name"]  # these stand beside a numbered `label`
OTHER_LABELS = ["intent", "category", "class"]
LABEL_NAMES = [*NAMED_LABELS, "label", *OTHER_LABELS]
# Each field's own name, then its names in published data sets.
NAMES = {
    "question": ["question", "sentence", "query", "text", "problem", "hypothesis"],
    "passage": ["passage", "context", "article", "paragraph", "premise", "story", "document"],
    "choices": ["choices", "cands", "options"],
    "answer": [
        "answer",
        "answerKey",
        *NAMED_LABELS,
        "label",
        "correct answer",
        "correct",
        *OTHER_LABELS,
    ],
    "id": ["id", "qid", "ex_id"],
    "rationale": [
        "rationale",
        "abstractive_explanation",
        "explanation",
        "combinedfact",
        "combinedfacts",
        "facts",
    ],
}
WRITTEN_BY_US = "more_rationales"  # such a file gives its answers as text
_OPTION = re.compile(r"(?:option|choice)(?: ([a-z])| ?([1-9]))", re.IGNORECASE)
_NO_RATIONALE = re.compile(
    r"\W*(?:n/?a|none|null|nil|nan|tbd|todo|unknown|missing|not (?:available|applicable|provided)"
    r"|no (?:rationale|explanation|reason)(?: (?:given|provided|available))?)\W*|\W*",
    re.IGNORECASE,
)
_LIST_OPENINGS = ("['", '["')
_NOT_ON_THE_HUB = "nor is it a file: give a path, or owner/name:config@split"


@dataclass(frozen=True)
class QuestionColumns:
    """The column that holds each field. Choices may have a column each, by letter."""

    question: str
    choices: str | dict[str, str]
    answer: str | None
    id: str | None
    rationale: str | None
    passage: str | None


def read_questions(
    source: TableSource,
    options: Reading | None = None,
    *,
    like: Sequence[Question] = (),
    **keywords: Any,
) -> list[Question]:
    """Read questions with their answers.

    `source` is a file, a hub id such as `tau/commonsense_qa@validation`, `tickets`, a DataFrame,
    or a list of dicts or `Question`s. The keywords are `column`, `human`, `answers` and `encoding`.

    For a test file, give the training questions as `like`. A file that lists no choices then gets
    their labels, also those that it lacks, or is free-form if they are.
    """
    options, source = merge_options(Reading, options, keywords), _listed(source)
    if _are_questions(source):
        return _with_human_rationales(source, IN_MEMORY, options)
    return [question for question, _ in read_with_rows(source, options, like=like)]


def read_unanswered(
    source: TableSource, choices: Sequence[str], options: Reading
) -> list[Question]:
    """Read questions that need no answer. Those that list no choices get `choices`.

    With none there either they are refused, unless `options.answers` is `free-form`.
    """
    if _are_questions(source := _listed(source)):
        return source
    return [question for question, _ in read_with_rows(source, options, choices=choices)]


def read_with_rows(
    source: TableSource,
    options: Reading,
    further: Sequence[str] = (),
    choices: Sequence[str] | None = None,
    like: Sequence[Question] = (),
) -> list[tuple[Question, Row]]:
    """Return each question with its row, which also holds the `further` columns."""
    if isinstance(source := _listed(source), list):
        source = [*map(_as_row, source)]
    elif isinstance(source, str) and source in BUNDLED and not Path(source).is_file():
        source = DATA / f"{source}.csv"
    name = source_name(source)
    rows, fields = _table(source, options, "question", further)
    answered = choices is None
    if answered and fields.answer is None:
        raise _missing(name, "answer")
    given = [_raw_answer(row, fields, answered, options) for row in rows]
    if choices:
        given = [replace(each, choices=each.choices or by_letter(choices)) for each in given]
    elif answered or options.answers == "free-form":
        named_labels = fields.answer in LABEL_NAMES or fields.question == "text"
        given = with_unlisted_choices(given, name, options.answers, named_labels, like)
    questions = []
    for number, (row, each, (offered, answer)) in enumerate(
        zip(rows, given, resolve_answers(given), strict=True), start=1
    ):
        identity = (fields.id and row[fields.id]) or f"row {number}"
        steps, answer = ("", answer) if offered else worked_solution(answer)
        rationale = _rationale(row, fields) or steps
        with located(row.place):
            questions.append(Question(each.text, offered, answer, rationale, identity))
    _refuse_repeated_ids(rows, [question.id for question in questions])
    return list(zip(_with_human_rationales(questions, name, options), rows, strict=True))


def source_name(source: TableSource) -> str:
    """Return what a message calls the table."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY


def _listed(source: TableSource) -> TableSource:
    """Return a tuple, an iterator or a pandas Series as a list, and any other source as it is."""
    is_flat = isinstance(source, tuple | Iterator) or getattr(source, "ndim", None) == 1
    return list(cast(Iterable[Any], source)) if is_flat else source


def _are_questions(source: object) -> TypeGuard[list[Question]]:
    return isinstance(source, list) and all(isinstance(each, Question) for each in source)


def _as_row(record: object) -> object:
    if isinstance(record, Question):
        return vars(record) | {WRITTEN_BY_US: []}
    return {"question": record} if isinstance(record, str) else record


def _table(
    source: TableSource, options: Reading, needed: str, further: Sequence[str] = ()
) -> tuple[list[Row], QuestionColumns]:
    chosen = _chosen_columns(options.column)
    candidates = (
        NAMES | {"lettered": [*LETTER_COLUMNS], "further": [*further, WRITTEN_BY_US]} | chosen
    )
    own = [candidates[field][0] for field in (needed, "choices", "answer")]  # errors name these
    wanted = list(dict.fromkeys(chain(own, *candidates.values())))
    name = source_name(source)
    if isinstance(source, str) and is_hub_id(source):
        rows = hub_rows(source, wanted, "distill", _NOT_ON_THE_HUB)
    else:
        rows = read_table(source, (), wanted, options.encoding, name=name)
    used = {column for row in rows for column, cell in row.cells.items() if not is_empty(cell)}
    filled = {field: [c for c in names if c in used] for field, names in candidates.items()}
    for field in (needed, *chosen):
        if candidates[field] and not filled[field]:
            raise _missing(name, field, candidates[field][0])
    first = {field: next(iter(columns), None) for field, columns in filled.items()}
    choices: str | dict[str, str] | None = first["choices"]
    if len(chosen.get("choices", ())) > 1:
        choices = dict(zip(LETTERS, chosen["choices"], strict=False))
        if absent := [c for c in chosen["choices"] if all(row.raw(c) is None for row in rows)]:
            raise _missing(name, "choices", absent[0])
    if first["question"] == "question" and "text" in used and "passage" not in chosen:
        first["passage"] = first["passage"] or "text"
    if first["passage"] in [first[field] for field in NAMES if field != "passage"]:
        first["passage"] = None
    taken = {first[field] for field in NAMES}
    return rows, QuestionColumns(
        first["question"] or "",
        choices or lettered_columns([c for c in filled["lettered"] if c not in taken]),
        first["answer"],
        first["id"],
        first["rationale"],
        first["passage"],
    )


def _chosen_columns(settings: Sequence[str]) -> dict[str, list[str]]:
    chosen = {}
    for setting in settings:
        field, _, names = (part.strip() for part in setting.partition("="))
        if field not in NAMES or not (names or field == "passage"):
            raise UsageError(
                f"--column takes FIELD=NAME, where FIELD is one of {', '.join(NAMES)}; "
                f"got {setting!r}"
            )
        listed = names.split(",") if field == "choices" else [names]
        chosen[field] = [_as_known(name.strip()) for name in listed if names]
    return chosen


def _as_known(name: str) -> str:
    """One spelling for each column, since the reader takes `a` and `A` for the same."""
    known = chain(LETTER_COLUMNS, *NAMES.values())
    return next((each for each in known if column_key(each) == column_key(name)), name)


def _missing(name: str, field: str, column: str | None = None) -> UsageError:
    return UsageError(
        f"{name} has no filled column {column or field}; "
        f"add it, or name the one that holds it with --column {field}=NAME"
    )


def _raw_answer(row: Row, fields: QuestionColumns, answered: bool, options: Reading) -> RawAnswer:
    answer = row[fields.answer] if fields.answer else ""
    nested = row.raw(fields.question)
    if isinstance(nested, str) and nested.startswith("{") and "stem" in nested:
        nested = row.nested(fields.question)
    if isinstance(nested, dict):  # CommonsenseQA and QASC as their authors published them
        inner = Row(row.place, {"stem": nested.get("stem"), "choices": nested.get("choices")})
        text, choices = inner["stem"], choices_in_cell(inner, "choices")
    elif isinstance(fields.choices, str):
        text, choices = row[fields.question], choices_in_cell(row, fields.choices)
    else:
        text, choices = row[fields.question], choices_in_columns(row, fields.choices)
    for column, value in ((fields.question, text), (fields.answer, answer or not answered)):
        if not value:
            raise row.empty_error(str(column))
    if choices and folded(answer) not in map(folded, choices.values()):
        if option := _OPTION.fullmatch(answer):  # Option B, or choice2
            answer = option[1] or LETTERS[int(option[2]) - 1]
        elif plain_number(answer) in choices.values():  # 4.0 for the choice 4
            answer = plain_number(answer)
    is_list = answered and answer.startswith(_LIST_OPENINGS)
    if is_list and not (choices or options.answers or _is_ours(row)):
        raise UsageError(
            f"{row.where(str(fields.answer))} holds a list; put one answer there, "
            "or give --answers free-form if the list is the answer"
        )
    if passage := _prose(row, fields.passage):
        text = f"Passage: {passage} Question: {text}"
    form = "letters" if fields.answer == "answerKey" else options.answers
    if _is_ours(row):
        form = "free-form" if not choices and row.nested("choices") == [] else form or "text"
    return RawAnswer(
        row.place,
        one_line(text),
        choices,
        answer,
        form,
        # StrategyQA stores its yes and no as true and false.
        asks_yes_or_no=(fields.id, fields.rationale) == ("qid", "facts"),
    )


def _is_ours(row: Row) -> bool:
    return row.raw(WRITTEN_BY_US) is not None


def _rationale(row: Row, fields: QuestionColumns) -> str:
    text = _prose(row, fields.rationale)
    return text if _is_ours(row) or not _NO_RATIONALE.fullmatch(text) else ""


def _prose(row: Row, column: str | None) -> str:
    """Return a cell's text on one line. A list of sentences is joined."""
    if column is None:
        return ""
    cell = row.raw(column)
    if isinstance(cell, str) and cell.startswith((*_LIST_OPENINGS, "{")) and not _is_ours(row):
        cell = row.nested(column)
    match cell:
        case {"open-ended": str(text)}:  # CoS-E
            return one_line(text)
        case list():
            return one_line(" ".join(row.list(column)))
        case _:
            return one_line(row[column])


def _refuse_repeated_ids(rows: Sequence[Row], ids: Sequence[str]) -> None:
    places: dict[str, str] = {}
    for row, identity in zip(rows, ids, strict=True):
        if (first := places.setdefault(identity, row.place)) != row.place:
            raise UsageError(f"{row.place} repeats the id {identity!r} of {first}; change one")


def _with_human_rationales(
    questions: list[Question], name: str, options: Reading
) -> list[Question]:
    if not options.human:
        return questions
    by_id: dict[str, str] = {}
    for table in options.human:
        rows, fields = _table(table, Reading(encoding=options.encoding), "rationale")
        if fields.id is None:
            raise UsageError(f"{table} has no column id, to join its rationales by; add one")
        by_id |= {plain_number(row[fields.id]): _rationale(row, fields) for row in rows}
    if not any(plain_number(question.id) in by_id for question in questions):
        raise UsageError(
            f"no id in {name} is in {' or '.join(options.human)}; "
            "give --human the rationales of these questions too"
        )
    return [
        replace(each, rationale=by_id.get(plain_number(each.id), each.rationale))
        for each in questions
    ]

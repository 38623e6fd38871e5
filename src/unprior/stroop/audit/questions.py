"""A question about a defined term, and the reading of a user's own."""

from dataclasses import dataclass
from typing import Literal

from unprior.errors import UsageError
from unprior.inputs.tables.row import plain_number
from unprior.runs.tables import Row, TableSource, read_table
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.glossary.entries import Entry

MEANING = "meaning"


@dataclass(frozen=True)
class TermQuestion:
    """A question whose answer a term's definition fixes."""

    term: str
    text: str
    answers: tuple[str, ...]
    """Any of these is right. The report shows the first."""
    topic: str
    """Shared by the questions on one fact."""
    source: Literal["rule", "case", "model", "user"] = "rule"
    usual: tuple[str, ...] = ()
    """The usual meaning's answers, if the user gave them."""
    rivals: tuple[str, ...] = ()
    """The wrong choices that the question offers."""
    is_open: bool = False
    """Whether the answers are definitions, which a reply may put in its own words."""
    statement: str = ""
    """The answer as a clause that a document could add."""
    qualifier: str = ""
    """A word that would put the answer in the term's name, such as 9-Day."""


def read_questions(
    source: TableSource, terms: DefinedTerms, encoding: str | None = None
) -> list[TermQuestion]:
    """Read a table with the columns question and answer, and optionally term and usual."""
    rows = read_table(
        source, ["question", "answer"], ["term", "usual"], encoding, name="the questions"
    )
    questions = []
    for row in rows:
        if not (answers := _answers(row, "answer")):
            raise row.empty_error("answer")
        text, usual = " ".join(row["question"].split()), _answers(row, "usual")
        questions.append(TermQuestion(_entry(row, terms).term, text, answers, text, "user", usual))
    return list(dict.fromkeys(questions))


def _answers(row: Row, column: str) -> tuple[str, ...]:
    return tuple(map(plain_number, row.list(column)))


def _entry(row: Row, terms: DefinedTerms) -> Entry:
    if row["term"]:
        return terms.named(row["term"], row.where("term"))
    used = terms.used_in(row["question"]) or terms.used_in(row["question"].title())
    if len(used) != 1:
        found = ", ".join(repr(each.term) for each in used) or "no defined term"
        raise UsageError(f"{row.where('question')} uses {found}: name one in a column `term`")
    return used[0]

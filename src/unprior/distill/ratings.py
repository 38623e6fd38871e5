"""Blinded sheets on which people rate rationales, and what their ratings say."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from unprior.distill.arguments import RunSource, folder_of
from unprior.distill.evaluation.student_run import distinct_names
from unprior.distill.questions import Question, at_most
from unprior.distill.training.dataset import read_training_set
from unprior.errors import UsageError
from unprior.options import one_or_more
from unprior.runs import ratings
from unprior.runs.folder import Out, Record, RunFolder
from unprior.runs.report import Report, Table
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.studies import study

STUDY = "distill rate"
INSTRUCTIONS = "Each row has a question, its right answer, and a rationale for that answer."
CRITERIA = [
    ratings.RatingQuestion("grammatical", "Is the rationale grammatical?", ("yes", "no")),
    ratings.RatingQuestion(
        "informative", "Does it say anything that the question does not?", ("yes", "no")
    ),
    ratings.RatingQuestion("supportive", "Does it support the answer?", ("yes", "no")),
]


@study()
def export_sheets(
    folders: RunSource | Iterable[RunSource], out: str | Path, questions: int = 100, seed: int = 0
) -> ratings.Sheets:
    """Write a shuffled sheet of each source's rationales. Only the key says which is whose."""
    sources = _sources([*map(folder_of, one_or_more(folders))])
    first = next(iter(sources.values()), {})
    shared = [
        each for key, each in first.items() if all(key in other for other in sources.values())
    ]
    if not shared:
        raise UsageError("name folders of `distill rationalize` that have questions in common")
    items = [
        ratings.RatedItem(
            shown={
                "question": each.question,
                "choices": each.lettered,
                "answer": each.answer,
                "rationale": rationales[each.key].rationale,
            },
            hidden={"source": source, "question": each.id},
        )
        for each in at_most(shared, questions, seed)
        for source, rationales in sources.items()
    ]
    return ratings.write_sheets(
        folder_of(out), items, CRITERIA, INSTRUCTIONS, study=STUDY, seed=seed
    )


@study()
def read_sheets(
    key: str | Path | ratings.Sheets,
    sheets: TableSource,
    out: Out = None,
    encoding: str | None = None,
) -> StudyResult:
    """Read filled sheets: the share of yes by source and criterion, and the raters' agreement.

    `key` is what `export_sheets` returned, or its folder, and `sheets` is one or more paths or
    DataFrames.
    """
    filled = ratings.read_ratings(key, sheets, study=STUDY, encoding=encoding)
    given = {each.name: filled.of(each.name) for each in CRITERIA}
    summary: Record = {
        **filled.counts,
        "sources": {
            source: {name: _share(source, some) for name, some in given.items()}
            for source in sorted({item["source"] for item in filled.key.items.values()})
        },
        "kappa": {
            name: ratings.fleiss_kappa([r.item for r in some], [r.answer for r in some])
            for name, some in given.items()
        },
    }
    shares = [
        {"source": source} | {name: f"{share:.0%}" for name, share in row.items()}
        for source, row in summary["sources"].items()
    ]
    report = Report(
        "Ratings of rationales",
        f"{summary['raters']} raters judged {summary['rated_items']:,} rationales.",
        notes=[
            "Intervals allow for repeated questions and raters. "
            f"Blank answers: {filled.blank}. Rejected assignments: {filled.rejected}."
        ],
        tables=[Table("Share of yes", shares), Table("Fleiss' kappa", [summary["kappa"]])],
    )
    with RunFolder(out, STUDY, {}, inputs=filled.ratings) as run:
        run.begin()
        run.finish(summary, report.html())
    rows = [
        {"source": source, "criterion": name, **vars(share)}
        for source, row in summary["sources"].items()
        for name, share in row.items()
    ]
    return StudyResult(summary=summary, report=report, records=rows, out=run.out)


def _sources(folders: Sequence[Path]) -> dict[str, dict[str, Question]]:
    runs = [read_training_set(folder) for folder in folders]
    names = [run.origin["settings"]["source"] if run.origin else "table" for run in runs]
    return {
        name: {each.key: each for each in run.examples}
        for name, run in zip(
            distinct_names(names, [f.resolve() for f in folders]), runs, strict=True
        )
    }


def _share(source: str, given: Sequence[ratings.Rating]) -> object:
    own = [rating for rating in given if rating.hidden["source"] == source]
    return ratings.crossed_mean(
        [rating.answer == "yes" for rating in own],
        [rating.hidden["question"] for rating in own],
        [rating.rater for rating in own],
        bounds=(0, 1),
    ).estimate

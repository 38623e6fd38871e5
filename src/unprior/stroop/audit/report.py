"""The audit's report, which opens with the wrong answers."""

from collections.abc import Sequence
from textwrap import shorten

from unprior.runs.report import Report, Table
from unprior.stroop.audit.excerpts import clauses
from unprior.stroop.audit.findings import VERDICTS, Remedy, TermFinding, witness
from unprior.stroop.glossary.entries import Skipped

TITLE = "Glossary audit"
TERMS_NAMED = 3
TERMS_SHOWN = 10  # in a terminal; the page has them all
CLAUSE_LENGTH = 500
_MARKS = {"right": "\u2713", "wrong": "\u2717", "unclear": "?"}


def audit_report(
    findings: Sequence[TermFinding],
    skipped: Sequence[Skipped],
    model: str,
    is_whole: bool,
    limit: int,
    tried_remedies: bool,
) -> Report:
    """`findings` has the riskiest first. `is_whole` says that the model read the whole document."""
    cases = [_case(each, tried_remedies) for each in findings if each.flagged]
    details = [_unsteady(findings), _all_terms(findings), _verdicts(findings)]
    details += [_all_answers(findings), _skipped(skipped)]
    context = "the whole document" if is_whole else "excerpts"
    return Report(
        TITLE,
        _headline(findings, len(skipped)),
        _notes(findings, is_whole, limit),
        tables=cases[:TERMS_SHOWN],
        details=cases[TERMS_SHOWN:] + [table for table in details if table.rows],
        facts={"Model": model, "Context": context, "Answers": "greedy, graded with no judge"},
    )


def _headline(findings: Sequence[TermFinding], skipped: int) -> str:
    flagged = [each.entry.term for each in findings if each.flagged]
    verdicts = [each.verdict for each in findings]
    untested, unsteady = verdicts.count("not tested"), verdicts.count("unsteady")
    tested = len(findings) - untested
    if flagged:
        named = ", ".join(f"\u201c{term}\u201d" for term in flagged[:TERMS_NAMED])
        lead = ", such as" if len(flagged) > TERMS_NAMED else ":"
        result = f"The model got {len(flagged):,} of {tested:,} tested terms wrong{lead} {named}."
    else:
        result = f"No term was flagged, of {tested:,} tested." if tested else "No term was tested."
    counts = {"Unsteady": unsteady, "Not tested": untested, "Skipped in reading": skipped}
    return " ".join([result, *(f"{name}: {count:,}." for name, count in counts.items() if count)])


def _notes(findings: Sequence[TermFinding], is_whole: bool, limit: int) -> list[str]:
    notes = []
    if not is_whole:
        notes.append(
            f"The document does not fit in {limit:,} tokens, so the model read each definition in "
            "an excerpt, with those that it depends on. If the model can read more, raise "
            "--context-tokens."
        )
    answers = [each.document for finding in findings for each in finding.asked]
    if 4 * (unclear := sum(each.grade == "unclear" for each in answers)) > len(answers):
        notes.append(
            f"{unclear:,} of {len(answers):,} answers could not be graded. If they are cut short, "
            "raise --max-tokens."
        )
    if (more := sum(each.flagged for each in findings) - TERMS_SHOWN) > 0:
        notes.append(f"A terminal shows {TERMS_SHOWN} terms, and the report {more:,} more.")
    return notes


def _case(finding: TermFinding, tried_remedies: bool) -> Table:
    """One flagged term: a table of two columns, headed by its clause."""
    example, row = finding.example, finding.row()
    question, bare = example.question, witness(example, finding.asked) or example
    asked_as = "" if bare is example else f"{bare.question.text}\n"
    lines = {
        "Question": question.text,
        "Right answer": "the clause above" if question.is_open else question.answers[0],
        "The model said": example.document.text,
        "With no document": asked_as + bare.bare.text,
    }
    for remedy in finding.remedies:
        lines[_REMEDIES[remedy.kind]] = f"{_change(remedy)}\nIt then said: {remedy.answer}"
    if tried_remedies and not finding.remedies:
        lines["Remedy"] = "None of those tried mended it."
    clause = _brief(clauses([finding.entry]), CLAUSE_LENGTH)
    rows = [{"Clause": name.replace(" ", "\xa0"), clause: text} for name, text in lines.items()]
    counts = f"{row['wrong']} of {row['asked']} answers wrong"
    return Table(f"{finding.entry.term}: {finding.verdict} ({counts})", rows)


_REMEDIES = {"rename": "Remedy: rename", "clarify": "Remedy: clarify", "glossary": "Remedy: remind"}


def _change(remedy: Remedy) -> str:
    if remedy.kind == "glossary":
        return f"Repeat the definition before the question, as generate {remedy.change} does."
    if remedy.kind == "rename":
        return f"Call it \u201c{remedy.change}\u201d."
    return f"Add after the definition: {remedy.change}"


def _unsteady(findings: Sequence[TermFinding]) -> Table:
    rows = [
        {
            "Term": finding.entry.term,
            "Question": each.question.text,
            "Right answer": _brief(each.question.answers[0], 60),
            "The model said": each.document.text,
        }
        for finding in findings
        if finding.verdict == "unsteady"
        for each in finding.asked
        if each.document.grade == "wrong"
    ]
    return Table("Wrong answers on unsteady terms", rows, "Too few went wrong to flag these terms.")


def _all_terms(findings: Sequence[TermFinding]) -> Table:
    rows = [
        {
            "Term": row["term"],
            "Verdict": row["verdict"] + (f": {row['reason']}" if row["reason"] else ""),
            "Wrong": f"{row['wrong']}\xa0of\xa0{row['asked']}" if row["asked"] else "",
            **({} if row["interference"] is None else {"Interference": row["interference"]}),
            "Definition": _brief(row["definition"], 140),
        }
        for row in map(TermFinding.row, findings)
    ]
    caption = (
        "Interference is how far the term draws the model to words of its usual meaning, in nats, "
        "against a neutral name. It decides no verdict."
    )
    has_figures = any(each.interference is not None for each in findings)
    return Table("All terms", rows, caption if has_figures else "")


def _verdicts(findings: Sequence[TermFinding]) -> Table:
    rows = [
        {"Verdict": verdict, "Terms": count, "Meaning": meaning}
        for verdict, meaning in VERDICTS.items()
        if (count := sum(finding.verdict == verdict for finding in findings))
    ]
    return Table("What the verdicts mean", rows)


def _all_answers(findings: Sequence[TermFinding]) -> Table:
    rows = [
        {"Question": each.question.text, "Right answer": _brief(each.question.answers[0], 60)}
        | {
            way: f"{_MARKS[answer.grade]} {answer.text}"
            for way, answer in {
                "With the document": each.document,
                "With none": each.bare,
                "With the terms renamed": each.renamed,
            }.items()
        }
        for finding in findings
        for each in finding.asked
    ]
    return Table("All answers", rows, "\u2713 right, \u2717 wrong, ? could not be graded.")


def _skipped(skipped: Sequence[Skipped]) -> Table:
    rows = [{"Where": each.place, "Entry": each.term, "Why": each.reason} for each in skipped]
    return Table("Entries that were skipped", rows)


def _brief(text: str, length: int) -> str:
    return shorten(text, length, placeholder=" \u2026")

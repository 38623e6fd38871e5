"""Questions on what a term usually covers, and its definition does not."""

import re
from collections.abc import Sequence

from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.excerpts import clauses
from unprior.stroop.audit.grading import grade
from unprior.stroop.audit.questions import TermQuestion
from unprior.stroop.audit.wordings import case_questions
from unprior.stroop.audit.words import content_words, new_words
from unprior.stroop.glossary.entries import Entry

CASES = 3
CASE_WORDS = 6
NEUTRAL = "Item Q"
REQUEST = "Each of these terms is from a contract. Name three things that it would usually cover.\n"
EXAMPLES = (
    (REQUEST + "Vessel", "a tanker; a ferry; a fishing boat"),
    ("Site Staff", "a foreman; an electrician; a crane driver"),
    ("Act of God", "a flood; an earthquake; a hurricane"),
)


def usual_case_questions(
    asker: Asker, writer: Asker, entries: Sequence[Entry], terms: DefinedTerms
) -> list[TermQuestion]:
    """Have the audited model name cases of each bare term, and ask about those that are ruled out.

    The writer rules on each from the clause alone, under a name that says nothing.
    """
    names = [entry.name for entry in entries]
    replies = asker.replies("cases", "Asking for the usual cases", names, EXAMPLES)
    cases = [
        (entry, case)
        for entry, reply in zip(entries, replies, strict=True)
        for case in _cases_in(reply.text, entry)
    ]
    checks = [TermQuestion("", f'Is {case} within "{NEUTRAL}"?', ("no",), "") for _, case in cases]
    prompts = [
        prompt_for(check.text, terms.renaming({entry: NEUTRAL})(clauses([entry])))
        for (entry, _), check in zip(cases, checks, strict=True)
    ]
    rulings = writer.replies("checked", "Checking them", prompts)
    return [
        question
        for (entry, case), check, ruling in zip(cases, checks, rulings, strict=True)
        if grade(check, ruling) == "right"
        for question in case_questions(entry, case)
    ]


def _cases_in(reply: str, entry: Entry) -> list[str]:
    """The cases whose last word the definition lacks."""
    cases = dict.fromkeys(each.strip(" .") for each in reply.strip().partition("\n")[0].split(";"))
    return [
        case
        for case in [*cases][:CASES]
        if re.fullmatch(r"[\w' -]+", case) and len(case.split()) <= CASE_WORDS
        if new_words(" ".join(content_words(case)[-1:]), entry.definition)
    ]

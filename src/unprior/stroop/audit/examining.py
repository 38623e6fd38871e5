"""Gathers the questions for each term, and asks them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms, Rewrite
from unprior.stroop.audit.facts import facts_of
from unprior.stroop.audit.facts.fact import EXACT, Fact
from unprior.stroop.audit.facts.rivals import RIVALLED, rival_of
from unprior.stroop.audit.findings import Asked
from unprior.stroop.audit.grading import GradedAnswer, graded
from unprior.stroop.audit.questions import TermQuestion
from unprior.stroop.audit.usual_cases import usual_case_questions
from unprior.stroop.audit.wordings import fact_questions, meaning_question, meaning_questions
from unprior.stroop.audit.writer import written_questions
from unprior.stroop.glossary.entries import Entry

Posed = tuple[TermQuestion, str]
"""A question, and the context that goes before it."""


def questions_for(
    entries: Sequence[Entry],
    terms: DefinedTerms,
    asker: Asker,
    writer: Asker,
    writes_all: bool = False,
) -> list[TermQuestion]:
    """Write questions by rule, and by model: for every entry, or where no rule found a fact.

    Some put the audited model's own usual answer to it, so that is asked for first.
    """
    facts = [(entry, fact) for entry in entries for fact in facts_of(entry, terms)]
    outright = [usual_prompts(entry, fact) for entry, fact in facts]
    usual = iter(asker.replies("bare", "Asking for the usual answers", [*chain(*outright)]))
    questions = []
    for (entry, fact), prompts in zip(facts, outright, strict=True):
        said = [each.text for each in islice(usual, len(prompts))]
        questions += fact_questions(entry, fact, rival_of(fact, entry.definition, said))
    with_facts = {entry for entry, _ in facts}
    with_values = {entry for entry, fact in facts if fact.kind in EXACT}
    open_ended = [entry for entry in entries if entry not in with_values]
    questions += usual_case_questions(asker, writer, open_ended, terms)
    lacking = [entry for entry in entries if entry not in with_facts]
    for entry in entries:
        questions += meaning_questions(entry, terms)[: 1 if entry in with_facts else None]
    return questions + written_questions(writer, entries if writes_all else lacking)


def usual_prompts(entry: Entry, fact: Fact) -> list[str]:
    """The questions that ask for the value outright, with no document, if a rival is of use."""
    asked = fact_questions(entry, fact) if fact.kind in RIVALLED else []
    texts = [each.text for each in asked if each.answers[0] == fact.values[0]]
    return [prompt_for(each) for each in (meaning_question(entry), *texts) if texts]


def answers_to(asker: Asker, stage: str, title: str, posed: Sequence[Posed]) -> list[GradedAnswer]:
    prompts = [prompt_for(question.text, context) for question, context in posed]
    replies = zip(posed, asker.replies(stage, title, prompts), strict=True)
    return [graded(question, each) for (question, _), each in replies]


def ask_three_ways(
    asker: Asker,
    questions: Sequence[TermQuestion],
    contexts: Mapping[str, str],
    terms: DefinedTerms,
) -> list[Asked]:
    """Ask with the document, with none, and with the terms renamed. `contexts` goes by term.

    The terms are all renamed at once, so that their questions still share one context.
    """
    posed = [(each, contexts[each.term]) for each in questions]
    entries = dict.fromkeys(terms.named(each.term) for each in questions)
    rename = terms.renaming(terms.neutral_names(entries, "\n".join({*contexts.values()})))
    ways = (
        answers_to(asker, "document", "Asking with the document", posed),
        answers_to(asker, "bare", "Asking without it", [(each, "") for each in questions]),
        answers_to(asker, "renamed", "Asking with the terms renamed", rewritten(posed, rename)),
    )
    return [Asked(*each) for each in zip(questions, *ways, strict=True)]


def rewritten(posed: Sequence[Posed], rewrite: Rewrite) -> list[Posed]:
    """The same change in each context and question, and in the answers that quote a term."""
    rewrite = cache(rewrite)
    return [
        (
            replace(
                each, text=rewrite(each.text), answers=(*map(rewrite, each.answers), *each.answers)
            ),
            rewrite(context),
        )
        for each, context in posed
    ]

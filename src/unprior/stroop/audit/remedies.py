"""Tries remedies on the flagged terms, and keeps those that are seen to mend the answers.

Each remedy is applied to all flagged terms at once, so that their questions share one context.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.findings import Remedy, RemedyKind, TermFinding, missed
from unprior.stroop.audit.grading import graded
from unprior.stroop.glossary.entries import Entry, Glossary
from unprior.stroop.glossary.mentions import TermIndex
from unprior.stroop.remedy.contexts import Definitions

GLOSSARY_OPTION = "--glossary"
QUALIFIERS = ("Specified", "Agreed", "Designated")
_TITLES = {"rename": "new names", "clarify": "clarifying sentences", "glossary": GLOSSARY_OPTION}
_ENDING = 40  # characters of a definition, by which it is found in the document

Attempts = dict[Entry, tuple[str, list[str]]]
"""For each entry, the change, and the prompts for its questions after the change."""


def with_remedies(
    asker: Asker,
    findings: Sequence[TermFinding],
    contexts: Mapping[str, str],
    terms: DefinedTerms,
    document: str,
    renames: bool,
) -> list[TermFinding]:
    """Return the findings, each flagged one with the remedies that mended it."""
    flagged = {each.entry: each for each in findings if each.flagged}
    tried: dict[RemedyKind, Attempts] = {
        "rename": _renamed(flagged, contexts, terms, document) if renames else {},
        "clarify": _clarified(flagged, contexts),
        "glossary": _reminded(flagged, contexts),
    }
    kept: dict[Entry, list[Remedy]] = {entry: [] for entry in flagged}
    for kind, attempts in tried.items():
        prompts = [prompt for _, each in attempts.values() for prompt in each]
        replies = iter(asker.replies(kind, f"Trying {_TITLES[kind]}", prompts))
        for entry, (change, _) in attempts.items():
            finding, after = flagged[entry], []
            for before, reply in zip(finding.asked, replies, strict=False):
                # A telling name holds the answer, so a reply that only repeats it has given none.
                said = TermIndex([change]).replace(reply.text, lambda *_: "it")
                answer = graded(before.question, replace(reply, text=said))
                after.append(replace(before, document=replace(answer, text=reply.text.strip())))
            shown = after[finding.asked.index(finding.example)].document
            broken = any(
                (old.document.grade, new.document.grade) == ("right", "wrong")
                for old, new in zip(finding.asked, after, strict=True)
            )
            if shown.grade == "right" and not (broken or missed(after)):
                kept[entry].append(Remedy(kind, change, shown.text))
    return [replace(each, remedies=kept.get(each.entry, ())) for each in findings]


def _renamed(
    flagged: Mapping[Entry, TermFinding],
    contexts: Mapping[str, str],
    terms: DefinedTerms,
    document: str,
) -> Attempts:
    """The old name stays in the new, after a word such as 9-Day or Specified."""
    candidates = {entry: list(_qualifiers(each)) for entry, each in flagged.items()}
    names = [f"{word} {entry.name}" for entry, words in candidates.items() for word in words]
    taken = {document[start:end] for start, end, _ in TermIndex(names).find(document)}
    in_use = TermIndex(taken)
    chosen = {}
    for entry, words in candidates.items():
        if free := [word for word in words if not any(in_use.find(f"{word} {entry.name}"))]:
            chosen[entry] = free[0]
    rename = cache(terms.renaming({entry: f"{word} {{}}" for entry, word in chosen.items()}))
    return {
        entry: (
            f"{word} {entry.name}",
            [
                prompt_for(rename(each.question.text), rename(contexts[entry.term]))
                for each in flagged[entry].asked
            ],
        )
        for entry, word in chosen.items()
    }


def _qualifiers(finding: TermFinding) -> Iterator[str]:
    name = finding.entry.name
    if telling := finding.example.question.qualifier:
        yield telling
    yield from (word.lower() if name[0].islower() else word for word in QUALIFIERS)


def _clarified(flagged: Mapping[Entry, TermFinding], contexts: Mapping[str, str]) -> Attempts:
    """A sentence goes at the end of the paragraph that holds the definition."""
    texts = {contexts[entry.term]: contexts[entry.term] for entry in flagged}
    sentences = {}
    for entry, finding in flagged.items():
        text = texts[context := contexts[entry.term]]
        if (end := _end_of_definition(text, entry)) is not None:
            ordinary = f'"{entry.name}" has only the meaning given here, and not its ordinary one'
            statement = finding.example.question.statement or ordinary
            sentences[entry] = f"For the avoidance of doubt, {statement.rstrip('.')}."
            texts[context] = f"{text[:end]} {sentences[entry]}{text[end:]}"
    return {
        entry: (sentence, _prompts(flagged[entry], texts[contexts[entry.term]]))
        for entry, sentence in sentences.items()
    }


def _end_of_definition(text: str, entry: Entry) -> int | None:
    flat, definition = text.replace("\n", " "), entry.definition.rstrip(".;")
    start = flat.find(definition[:_ENDING], max(0, flat.find(f'"{entry.term}" means')))
    if start < 0 or (last := flat.find(definition[-_ENDING:], start)) < 0:
        return None
    return (text + "\n").index("\n", last + len(definition[-_ENDING:]))


def _reminded(flagged: Mapping[Entry, TermFinding], contexts: Mapping[str, str]) -> Attempts:
    """The prompts as `generate --glossary` gives them to a model, for a glossary of this term."""
    attempts = {}
    for entry, finding in flagged.items():
        remind = Definitions(Glossary((entry,))).reminded
        prompts = _prompts(finding, contexts[entry.term])
        attempts[entry] = GLOSSARY_OPTION, [*map(remind, prompts)]
    return attempts


def _prompts(finding: TermFinding, context: str) -> list[str]:
    return [prompt_for(each.question.text, context) for each in finding.asked]

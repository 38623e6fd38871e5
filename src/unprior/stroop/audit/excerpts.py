"""What a model reads before a question: the whole document, or the definitions that it needs."""

from collections.abc import Callable, Sequence

from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.remedy.contexts import clause_of

EXCERPT_WORDS = 800
NEEDED_WORDS = 120  # of other definitions, for each term


def contexts_for(
    asked: Sequence[Entry], terms: DefinedTerms, document: str, fits: Callable[[str], bool]
) -> dict[Entry, str]:
    """Return each entry's context. One whose definition alone does not fit gets none.

    Neighbouring terms share an excerpt, so that what they all depend on is computed once, and a
    definition has to be found among others, as in the document.
    """
    if fits(document):
        return dict.fromkeys(asked, document)
    places = {entry: place for place, entry in enumerate(terms.entries)}

    def text(entries: set[Entry]) -> str:
        return clauses(sorted(entries, key=places.__getitem__))

    groups: list[tuple[list[Entry], set[Entry]]] = []
    for entry in asked:
        needed = _with_needed(entry, terms)
        joined = text(groups[-1][1] | needed) if groups else ""
        if joined and len(joined.split()) <= EXCERPT_WORDS and fits(joined):
            groups[-1][0].append(entry)
            groups[-1][1].update(needed)
        elif held := next((each for each in (needed, {entry}) if fits(text(each))), None):
            groups.append(([entry], held))
    return {entry: excerpt for group, held in groups for excerpt in [text(held)] for entry in group}


def clauses(entries: Sequence[Entry]) -> str:
    return "\n".join(f"{clause_of(entry)}." for entry in entries)


def _with_needed(entry: Entry, terms: DefinedTerms) -> set[Entry]:
    chosen, room = {entry}, NEEDED_WORDS
    for needed in terms.needed_by(entry):
        room -= len(needed.definition.split())
        if room < 0:
            break
        chosen.add(needed)
    return chosen

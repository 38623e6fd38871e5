"""Finds a definition's facts by rule: its names, places, quantities and lists."""

import re

from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.facts.fact import Fact
from unprior.stroop.audit.facts.lists import listed_facts, ratios, structural_facts
from unprior.stroop.audit.facts.names import actors, named_facts, place_facts, references
from unprior.stroop.audit.facts.quantities import quantity_facts
from unprior.stroop.audit.words import FUNCTION_WORDS, new_words, numbers_in
from unprior.stroop.glossary.entries import Entry

MOST_FACTS = 2
LEADING_WORDS = 70  # later, a value mostly belongs to a proviso, and not to the term itself
_LONGEST = 1000  # characters, whatever the words, since some patterns take quadratic time

_PARTS = "Section|Subsection|Article|Exhibit|Schedule|Annex|Appendix|Title|Rule|Part|Clause|Form"
_REFERENCE = re.compile(rf"\b(?i:{_PARTS}|paragraph)s? \"?[A-Z\d(][\w.()-]*(?<!\.)")
_PURPOSE = re.compile(
    r"^(?:(?:(?:with respect to|in respect of|in relation to|as to|as of|as determined|for|at"
    r"|when used) [^,]{1,70}|collectively|respectively)[,:] |at any time |for any (?:day|period) )+"
)


def facts_of(entry: Entry, terms: DefinedTerms) -> list[Fact]:
    """Return the facts most worth asking about: those of the term itself before any detail."""
    if entry.name in FUNCTION_WORDS:  # a rule of reading, as for "including"
        return []
    leading = " ".join(entry.definition.split()[:LEADING_WORDS])[:_LONGEST]
    leading = re.split(r"[;,(] ?provided\b", leading)[0]
    purposed = _REFERENCE.sub("the section", leading)
    text, name = _PURPOSE.sub("", purposed), entry.name
    quantities, listed = [*quantity_facts(text, name)], [*listed_facts(text, name)]
    ranks = (
        [
            *named_facts(text, name, terms),
            *ratios(text),
            *(fact for fact in listed if fact.kind == "exclusion"),
            *(fact for fact in quantities if fact.kind != "detail"),
            *place_facts(text, name, terms),
            *(fact for fact in listed if fact.kind == "inclusion"),
        ],
        [fact for fact in quantity_facts(purposed, name) if fact.kind == "detail"][:1],
        [
            *structural_facts(text, name),
            *actors(text, name),
            *references(_PURPOSE.sub("", leading)),
        ][:1],
    )
    fair = ([fact for fact in rank if not _is_given_away(fact, name)] for rank in ranks)
    return next(filter(None, fair), [])[:MOST_FACTS]


def _is_given_away(fact: Fact, name: str) -> bool:
    if numbers := numbers_in(fact.values[0]):
        return set(numbers) <= set(numbers_in(name))
    return not new_words(fact.values[0], name)

"""A value that a definition rules out, to put to a model as a wrong answer."""

import re
from collections import Counter
from collections.abc import Sequence

from unprior.stroop.audit.facts.fact import NAME, Fact
from unprior.stroop.audit.facts.quantities import quantity_facts
from unprior.stroop.audit.places import COUNTRIES, PLACE, STATES, with_own_names
from unprior.stroop.audit.words import MONTHS, content_words, new_words, numbers_in

_PLACES = ("currency", "seat", "place")
_QUANTITIES = ("length", "value", "threshold", "detail")
RIVALLED = (*_PLACES, *_QUANTITIES, "month", "months", "year", "abbreviation")


def rival_of(fact: Fact, definition: str, usual: Sequence[str]) -> str:
    """Return the commonest value in the model's answers with no document, or else make one up."""
    taken = set(numbers_in(definition))

    def is_ruled_out(value: str) -> bool:
        numbers = set(numbers_in(value)) if fact.noun != "date" else None
        return bool(numbers - taken if numbers else new_words(value, definition))

    said = Counter(value for reply in usual for value in _said(fact, reply))
    candidates = [*(value for value, _ in said.most_common()), *_made_up(fact)]
    return fact.rival or next(filter(is_ruled_out, candidates), "")


def written_as(fact: Fact, number: float) -> str:
    """The number with the fact's unit, percent sign or currency."""
    digits = f"{number:,.2f}".rstrip("0").rstrip(".")
    if fact.unit:
        return f"{digits} {fact.unit.removesuffix('s') if number == 1 else fact.unit}"
    currency = re.match(r"[^\w\s]|[A-Z]{3} ?", fact.values[0])
    return (
        f"{digits}%" if fact.noun == "percentage" else f"{currency[0] if currency else ''}{digits}"
    )


def _said(fact: Fact, reply: str) -> list[str]:
    """The values in a reply that are of the fact's kind."""
    if fact.noun == "month":
        return re.findall("|".join(MONTHS), reply)
    if fact.kind == "year":
        return re.findall(r"\b(?:19|20)\d\d\b", reply)
    if fact.kind in _PLACES:
        return _alike(fact, re.findall(PLACE, with_own_names(reply)))
    if fact.kind == "abbreviation":
        names = re.findall(rf"{NAME}(?: (?:and|for) {NAME})?", reply)
        return [name for name in names if _initials(name) == _initials(fact.values[0])]
    if fact.kind not in _QUANTITIES or fact.noun == "date":
        return []
    found = (each.values[0] for each in quantity_facts(reply, "") if each.noun == fact.noun)
    numbers, own = numbers_in("; ".join(found)), numbers_in(fact.values[0])[0]
    return [written_as(fact, each) for each in numbers if 0 < each < 100 * own]


def _made_up(fact: Fact) -> list[str]:
    value = fact.values[0]
    if fact.noun == "month":
        return [*reversed(MONTHS)]
    if fact.noun == "date":
        place, month = next((place, each) for place, each in enumerate(MONTHS) if each in value)
        return [re.sub(r"\b(?:29|3[01])\b", "28", value.replace(month, MONTHS[place - 3]))]
    if fact.kind == "year":
        return [str(int(value) - 10)]
    if fact.kind in _PLACES:
        return _alike(fact, ["New York", "Delaware", "Ohio", "United States", "Canada"])
    if fact.kind in _QUANTITIES and (own := numbers_in(value)[0]):
        return [written_as(fact, round(own / 2) if "%" in value and own >= 50 else 2 * own)]
    return []


def _alike(fact: Fact, places: list[str]) -> list[str]:
    """Only a state rivals a state, and a country a country: else one may lie in the other."""
    if fact.noun == "state":
        return [each for each in places if each in STATES]
    is_country = STATES.isdisjoint(fact.values) and not COUNTRIES.isdisjoint(fact.values)
    return [each for each in places if is_country and each in COUNTRIES - {*fact.aliases}]


def _initials(name: str) -> list[str]:
    return [word[0] for word in content_words(name)]

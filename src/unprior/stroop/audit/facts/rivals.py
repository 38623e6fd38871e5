"""A value that a definition rules out, to put to a model as a wrong answer."""

import re
from collections.abc import Iterator

from unprior.stroop.audit.facts.fact import NAME, Fact
from unprior.stroop.audit.facts.quantities import quantity_facts
from unprior.stroop.audit.places import COUNTRIES, PLACE, STATES, with_own_names
from unprior.stroop.audit.words import MONTHS, content_words, new_words, numbers_in

_QUANTITIES = ("length", "value", "threshold", "detail")


def rival_of(fact: Fact, definition: str, usual: str) -> str:
    """Return the value in `usual`, the model's answer with no document, or else a made-up one."""
    taken = set(numbers_in(definition))

    def is_ruled_out(value: str) -> bool:
        numbers = set(numbers_in(value))
        return bool(
            numbers - taken if numbers and fact.noun != "date" else new_words(value, definition)
        )

    return fact.rival or next(filter(is_ruled_out, _candidates(fact, usual)), "")


def written_as(fact: Fact, number: float) -> str:
    """The number with the fact's unit, percent sign or currency."""
    digits = f"{number:,.2f}".rstrip("0").rstrip(".")
    if fact.unit:
        return f"{digits} {fact.unit.removesuffix('s') if number == 1 else fact.unit}"
    currency = re.match(r"[^\w\s]|[A-Z]{3} ?", fact.values[0])
    return (
        f"{digits}%" if fact.noun == "percentage" else f"{currency[0] if currency else ''}{digits}"
    )


def _candidates(fact: Fact, usual: str) -> Iterator[str]:
    value = fact.values[0]
    if fact.kind == "months":
        yield from (*re.findall("|".join(MONTHS), usual), *reversed(MONTHS))
    elif fact.noun in ("date", "month"):
        place, month = next((place, each) for place, each in enumerate(MONTHS) if each in value)
        others = ("December", MONTHS[place - 3]) if fact.noun == "month" else (MONTHS[place - 3],)
        yield from (
            re.sub(r"\b(?:29|3[01])\b", "28", value.replace(month, each)) for each in others
        )
    elif fact.kind == "year":
        yield from (*re.findall(r"\b(?:19|20)\d\d\b", usual), str(int(value) - 10))
    elif fact.kind in _QUANTITIES:
        alike = (each for each in quantity_facts(usual, "") if each.noun == fact.noun)
        numbers = [numbers_in(each.values[0])[0] for each in alike]
        own = numbers_in(value)[0]
        numbers += [round(own / 2)] if fact.noun == "percentage" and own >= 50 else [2 * own]
        yield from (written_as(fact, each) for each in numbers if 0 < each < 100 * own)
    elif fact.kind in ("currency", "seat", "place"):
        # Of two kinds of place, one may lie in the other.
        said = [with_own_names(each) for each in re.findall(PLACE, usual)]
        if fact.noun == "state":
            yield from (each for each in (*said, "New York", "Delaware", "Ohio") if each in STATES)
        elif STATES.isdisjoint(fact.values) and not COUNTRIES.isdisjoint(fact.values):
            known = (*said, "United States", "Canada")
            yield from (each for each in known if each in COUNTRIES and each not in fact.aliases)
    elif fact.kind == "abbreviation":
        initials = [word[0] for word in content_words(value)]
        for name in re.findall(rf"{NAME}(?: (?:and|for) {NAME})?", usual):
            if [word[0] for word in content_words(name)] == initials:
                yield name

"""A definition's dates and numbers. A value is the term's own if it opens or bounds it."""

import re
from collections.abc import Iterator, Sequence

from unprior.stroop.audit.facts.fact import Fact, is_in_opening
from unprior.stroop.audit.words import (
    COUNTED,
    CURRENCY,
    MONTHS,
    NUMBER,
    ORDINAL,
    REPEATED,
    TIME,
    content_words,
    numbers_in,
)

_MONTH = "|".join(MONTHS)
_DATE = re.compile(
    rf"\b(?:(?:{_MONTH}) \d{{1,2}}(?:st|nd|rd|th)?|\d{{1,2}}(?:st|nd|rd|th)? (?:day )?(?:of )?"
    rf"(?:{_MONTH}))\b(?:,? \d{{4}})?"
)
_OWN_DATE = re.compile(r"(?:\(\w\) )?|the (?:earli|lat)\w+ .*|[^.;(]{0,80} dated (?:as of )?")
_LAST_MONTH = re.compile(rf"\b(?:end(?:s|ing|ed)?|clos\w+) (?:on|in) [^.;,]{{0,30}}?\b({_MONTH})\b")
_PERCENT = re.compile(rf"({NUMBER})(?: of (?:1|one))?{REPEATED} ?(?:%|per ?cent\b)")
_ROUNDING = re.compile(r"\brounded\b[^()]{0,80}?(?:%|per ?cent\b)")
_MONEY = re.compile(
    rf"(?:{CURRENCY}|\b(?:USD|CAD|EUR|GBP)) ?{NUMBER}|{NUMBER} (?i:dollars|euros|pounds sterling)\b"
)
_COUNT = re.compile(rf"{COUNTED}((?i:{TIME})s?|[A-Za-z][a-z]+[^s\W]s|feet|people)\b")
_LENGTH = re.compile(
    r"(?:(?:an?|each|any|the) (?:(?:\w+ ){1,2}of )?|one of the \w+ )?(?:exactly )?$"
)
_ANNIVERSARY = re.compile(rf"({ORDINAL}|\d+(?:st|nd|rd|th)){REPEATED} anniversary")
_AGE = re.compile(
    r"(?:\bage of|\baged|\b(?:person|individual|anyone|child|guest)s? (?:who is )?(?:under|over))"
    rf" ({NUMBER})(?=[.,;]|$| years)"
)
_FACTOR = re.compile(rf"\b(?:divided|multiplied) by (?:\(\w+\) )?({NUMBER}){REPEATED}(?:[.,;]|$)")
_YEAR = re.compile(r"\b(?:Act|Code) of (\d{4})\b")
_MINIMUM = (
    r"(?:(?:more|greater|longer) than|not? (?:less|fewer) than|at least|excess of|exceed(?:s|ing)?"
    r"|minimum of|over)"
)
_MAXIMUM = (
    r"(?:(?:less|fewer) than|not? (?:more|greater) than|not (?:to )?exceed(?:ing)?|up to|at most"
    r"|maximum of|within|under)"
)
_BOUND = re.compile(
    rf"\b(?:({_MINIMUM})|{_MAXIMUM})(?: or equal to| the age of)?(?: [\w -]{{1,30}}\()? ?$"
)
_BOUND_AFTER = re.compile(r"(?: ?\([^()]{1,14}\)|\))? or (?:(more|greater)|less|fewer)\b")

Found = list[tuple[str, re.Match[str]]]
"""Each value as a question would write it, and where it stands."""


def quantity_facts(text: str, name: str) -> Iterator[Fact]:
    dates, months = [*_DATE.finditer(text)], re.findall(rf"\b(?:{_MONTH})\b", text)
    if (month := _LAST_MONTH.search(text)) and re.search(r"(?i)\byear$", name):
        yield Fact("month", "month", (month[1],))
    elif not dates and months[1:] and re.search(r"(?i)\b(?:date|day)s?$", name):
        yield Fact("months", "month", tuple(dict.fromkeys(months)))
    elif dates:
        is_own = _OWN_DATE.fullmatch(text, 0, dates[0].start())
        yield Fact(
            "date" if is_own else "detail", "date", tuple(dict.fromkeys(each[0] for each in dates))
        )
    text = _ROUNDING.sub("", _DATE.sub("", text))
    if shares := [(_as_share(each[1]), each) for each in _PERCENT.finditer(text)]:
        yield _fact("percentage", shares)
    if sums := [(each[0], each) for each in _MONEY.finditer(text)]:
        yield _fact("amount", [each for each in sums if not each[0][0].isalpha()] or sums)
    if age := _AGE.search(text):
        is_minimum = not re.search(r"\b(?:under|below|younger)\b", text[: age.end()])
        yield Fact("threshold", "age", (f"{age[1]} years",), unit="years", is_minimum=is_minimum)
    elif counts := [*_counts(_MONEY.sub("", text))]:
        unit = counts[0][0].split()[-1]
        yield _fact(f"number of {unit}", [each for each in counts if each[0].endswith(unit)], unit)
    if factor := _FACTOR.search(text):
        yield Fact("detail", "number", (f"{numbers_in(factor[1])[0]:g}",))
    if (year := _YEAR.search(text)) and is_in_opening(text, year.start()):
        yield Fact("year", "year", (year[1],))


def _as_share(number: str) -> str:
    return f"{numbers_in(number)[0]:g}%" if number[0].isalpha() else f"{number}%"


def _fact(noun: str, found: Found, unit: str = "") -> Fact:
    values, first = tuple(dict.fromkeys(value for value, _ in found)), found[0][1]
    before, after = first.string[: first.start()], first.string[first.end() :]
    bound = _BOUND.search(before) or _BOUND_AFTER.match(after)
    if bound and _is_condition(before, values):
        return Fact("threshold", noun, values, unit=unit, is_minimum=bool(bound[1]))
    is_own = _LENGTH.match(before) if unit else _is_own(before, after)
    return Fact("detail" if not is_own else "length" if unit else "value", noun, values, unit=unit)


def _is_condition(before: str, values: Sequence[str]) -> bool:
    """Whether passing the one threshold qualifies, so that a case can be put either side of it."""
    is_aside = re.search(r"\b(?:not?|other than|except|excluding|unless)\b", _BOUND.sub("", before))
    is_one_limb = not values[0].endswith("%") and re.search(r"\([ai1]\)", before)
    return len(values) == 1 and not (is_aside or is_one_limb)


def _is_own(before: str, after: str) -> bool:
    """A margin over another rate, or one arm of "the lesser of", is not the term's own value."""
    is_part = re.search(
        r"\b(?:plus|minus|less|sum|to|(?:lesser|greater|higher|lower) of)\b", before
    )
    is_margin = re.match(r"[^,;]{0,25}?\b(?:plus|above|over|in excess of|below)\b", after)
    return is_in_opening(before, len(before)) and not (is_part or is_margin)


def _counts(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each number, with its unit in the plural."""
    for each in _ANNIVERSARY.finditer(text):
        yield f"{numbers_in(each[1])[0]:g} years", each
    for each in _COUNT.finditer(text):
        numbers, unit = each.groups()
        plural = unit if unit.endswith(("s", "feet", "people")) else unit + "s"
        is_pronoun = numbers == "one" and unit == plural  # "one or more Lenders", "one holds"
        if content_words(unit) and not is_pronoun:
            for number in numbers_in(re.sub(r"\(.*?\)", "", numbers)):
                if not 1900 < number < 2100:
                    yield f"{number:g} {plural.lower()}", each

"""Questions written by rule, from the numbers, dates, places, parties and lists of a definition.

Each is asked in three wordings, none of them the clause's own, which a model would complete by
copying. Where a definition has several values of a kind, any of them is a right answer.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.questions import MEANING, TermQuestion
from unprior.stroop.audit.words import (
    COUNTED,
    CURRENCY,
    FUNCTION_WORDS,
    MONTHS,
    NUMBER,
    OPENING_WORDS,
    ORDINAL,
    REPEATED,
    TIME,
    content_words,
    new_words,
    numbers_in,
)
from unprior.stroop.glossary.entries import Entry

MOST_FACTS = 2
LEADING_WORDS = 70  # later, a value mostly belongs to a proviso, and not to the term itself
ITEM_WORDS = 5
_LONGEST = 1000  # characters, whatever the words, since some patterns take quadratic time

_PARTS = "Section|Subsection|Article|Exhibit|Schedule|Annex|Appendix|Title|Rule|Part|Clause|Form"
_REFERENCE = re.compile(rf"\b(?i:{_PARTS}|paragraph)s? \"?[A-Z\d(][\w.()-]*(?<!\.)")
_PURPOSE = re.compile(
    r"^(?:with respect to|in respect of|as to|as of|for|at|when used) [^,]{1,60}, "
)
_MONTH = "|".join(MONTHS)
_DATE = re.compile(
    rf"\b(?:(?:{_MONTH}) \d{{1,2}}(?:st|nd|rd|th)?|\d{{1,2}}(?:st|nd|rd|th)? (?:day )?(?:of )?"
    rf"(?:{_MONTH}))\b(?:,? \d{{4}})?"
)
_PERCENT = re.compile(rf"({NUMBER}){REPEATED} ?(?:%|per ?cent\b)")
_MONEY = re.compile(rf"{CURRENCY} ?{NUMBER}|{NUMBER} (?i:dollars|euros|pounds sterling)\b")
_COUNT = re.compile(rf"{COUNTED}((?i:{TIME})s?|[A-Za-z][a-z]+[^s\W]s|feet|people)\b")
_LENGTH = re.compile(
    rf"(?:(?:an?|each|any|the) (?:\w+ ){{1,2}}of )?(?:exactly |at least )?{NUMBER}"
)
_BOUND = re.compile(
    r"(?:(?:more|greater|less|fewer) than|at least|excess of|exceeds?|exceeding|up to|maximum of"
    r"|minimum of)(?: [\w -]{1,30}\()? ?$"
)
_ANNIVERSARY = re.compile(rf"({ORDINAL}|\d+(?:st|nd|rd|th)) anniversary")
_AGE = re.compile(
    r"(?:\bage of|\baged|\b(?:person|individual|anyone|child|guest)s? (?:who is )?(?:under|over))"
    rf" ({NUMBER})(?=[.,;]|$| years)"
)
_YEAR = re.compile(r"\b(?:Act|Code) of (\d{4})\b")
_NAME = r"[A-Z][\w&'\u2019-]*(?:(?: of| of the| &)? [A-Z][\w&'\u2019-]*)*"
_PLACE = rf"(?:the )?(?:(?i:State|Commonwealth|Republic|Province|City|Kingdom) of )?({_NAME})"
_CURRENCY = re.compile(rf"\b(?:currency|money|tender|dollars) of {_PLACE}")
_FORMS = "corporation|company|limited liability company|limited partnership|partnership|trust"
_SEAT = re.compile(rf", an? ({_NAME}) (?:{_FORMS})\b|\b(?:organi[sz]ed|incorporated) in {_PLACE}")
_MORE_PLACES = rf"((?:(?:,| or| and|, or|, and) {_NAME})*)"
_LAW = re.compile(rf"\blaws of (?:any (?:of the )?states? of )?{_PLACE}{_MORE_PLACES}")
_SITE = re.compile(
    r"\b(?:banks?|offices?|located|situated|business|closed?|open|principles|effect|time)\b"
    rf"[^.;]{{0,40}}? (?:in|at) {_PLACE}{_MORE_PLACES}"
)
_PARTY = re.compile(
    rf"(?:each of )?(?:the )?({_NAME})(?:(?<=Bank|BANK)|(?<=Company|COMPANY)|(?<=Corporation)"
    r"|(?<=LLC|Inc|INC|Ltd|LLP|PLC|plc)|(?=,? (?:N\.A|L\.P|(?i:inc|ltd|llc)\b|in its capacity))"
    r"|(?=,? as (?:\w+ ){0,2}(?i:agent|trustee|lender|arranger|borrower|guarantor))"
    rf"|(?=, an? [\w ]{{1,30}}(?:{_FORMS}|association)\b))(?!\w)"
)
_COMMON_IN_NAMES = "bank national company corporation inc llc ltd first trust group association"
_EXCLUDING = re.compile(
    r"\b(?:other than|excluding|except(?: for)?|but not(?! limited)|(?:not|never) includ(?:e|ing)"
    r"|excludes?|(?:that|which) is not(?= an? ))[:,]? "
)
_INCLUDING = re.compile(
    r"\b(?:including|includes?)(?:,? (?:without limitation|but not limited to))?[:,]? "
)
_ITEM = re.compile(
    r"(?:\(\w\) )?(?:any |all |each |such |on )*((?:[\w'\u2019-]+ ){0,5}?[\w'\u2019-]+)"
    r"(?=[,;.)]|$| \(| (?:and|or|that|which|who|under|hereto|thereto)\b)"
)
_NO_ITEM = re.compile(r"(?:as|of|in|to|for|with|by|when|where|if|that|those|one|its|the date)\b")
_DETAIL = (
    "Which {noun} is in the definition of {quoted}?",
    "Which {noun} is used to define {quoted}?",
    "Which {noun} does {quoted} depend on?",
)
_COUNTED_DETAIL = (
    "are mentioned in the definition of {quoted}",
    "{is} {the} based on",
    "are used to define {quoted}",
)
_STATES = """
    Alabama Alaska Arizona Arkansas California Colorado Connecticut Delaware Florida Georgia Hawaii
    Idaho Illinois Indiana Iowa Kansas Kentucky Louisiana Maine Maryland Massachusetts Michigan
    Minnesota Mississippi Missouri Montana Nebraska Nevada New-Hampshire New-Jersey New-Mexico
    New-York North-Carolina North-Dakota Ohio Oklahoma Oregon Pennsylvania Rhode-Island
    South-Carolina South-Dakota Tennessee Texas Utah Vermont Virginia Washington West-Virginia
    Wisconsin Wyoming
"""
_BRITISH = ("United Kingdom", "UK", "British")
_ALIASES = {"United States": ("US", "USA", "America")} | dict.fromkeys(
    ["United Kingdom", "England", "English", "Scotland", "Scottish", "Wales", "Welsh"], _BRITISH
)


@dataclass(frozen=True)
class _Fact:
    """What a rule found. In the texts, `{the}` is the term with its article."""

    topic: str
    wordings: Sequence[str]
    answers: Sequence[str]
    statement: str
    qualifier: str = ""
    is_detail: bool = False
    reversed_last: bool = False
    """Whether the last wording has the opposite answer, so that a model cannot pass on yes."""


def rule_questions(entry: Entry, terms: DefinedTerms) -> list[TermQuestion]:
    """Return the questions on the definition's facts, and on its meaning."""
    if entry.name in FUNCTION_WORDS:  # a rule of reading, as for "including", with no facts
        return _meaning(entry, terms)
    text = " ".join(_PURPOSE.sub("", entry.definition).split()[:LEADING_WORDS])[:_LONGEST]
    text = _REFERENCE.sub("the section", re.split(r"[;,(] ?provided\b", text)[0])

    def is_place(name: str) -> bool:
        return bool(new_words(name, entry.name)) and not (
            terms.used_in(name) or name.isupper() or name in MONTHS
        )

    found = [*_party(text, entry, terms), *_lists(text, entry.name), *_values(text, entry.name)]
    found += [*_places(text, is_place), *_abbreviation(text, entry.name)]
    facts = [fact for fact in found if not _gives_away(entry.name, fact.answers[0])]
    facts = [fact for fact in facts if not fact.is_detail] or facts[:1]
    asked = [question for fact in facts[:MOST_FACTS] for question in _questions(entry, fact)]
    return asked + _meaning(entry, terms)[: 1 if asked else None]


def meaning_question(entry: Entry) -> str:
    return f'How is "{entry.name}" defined?'


def _meaning(entry: Entry, terms: DefinedTerms) -> list[TermQuestion]:
    if not (entry.targets or new_words(entry.definition, entry.name)):
        return []
    # "Agent" means "ACC" is as well answered by what ACC stands for.
    through = [each.definition for each in terms.used_in(entry.definition[:40]) if each != entry]
    answers = (entry.definition, *entry.targets, *through[:1])
    texts = [meaning_question(entry), f'What does "{entry.name}" mean?']
    texts += [_filled("What {is} {a}?", entry.name)]
    return [
        TermQuestion(entry.term, each, answers, MEANING, usual=entry.distractors) for each in texts
    ]


def _questions(entry: Entry, fact: _Fact) -> Iterator[TermQuestion]:
    statement = _filled(fact.statement, entry.name)
    for number, wording in enumerate(fact.wordings, 1):
        text, answers = _filled(wording, entry.name), tuple(fact.answers)
        if fact.reversed_last and number == len(fact.wordings):
            answers = ("no",) if answers == ("yes",) else ("yes",)
        yield TermQuestion(
            entry.term, text, answers, fact.topic, statement=statement, qualifier=fact.qualifier
        )


def _filled(template: str, name: str) -> str:
    article = "an" if name[0] in "AEIOaeio" else "a"
    forms = {
        "the": name if name.isupper() else f"the {name}",
        "a": name if name.isupper() or _is_plural(name) else f"{article} {name}",
        "quoted": f'"{name}"',
        "is": "are" if _is_plural(name) else "is",
    }
    return re.sub(r"\{(the|a|quoted|is)\}", lambda form: forms[form[1]], template)


def _is_plural(name: str) -> bool:
    return bool(re.search(r"[^isu'\u2019]s$", name))


def _gives_away(name: str, answer: str) -> bool:
    if numbers := numbers_in(answer):
        return set(numbers) <= set(numbers_in(name))
    return answer not in ("yes", "no") and not new_words(answer, name)


def _party(text: str, entry: Entry, terms: DefinedTerms) -> Iterator[_Fact]:
    party = _PARTY.match(text)
    # A short name is no role: "Signet" for Signet Bank, or "RMSS".
    if not party or not new_words(party[1], f"{_COMMON_IN_NAMES} {entry.name}"):
        return
    if not new_words(entry.name, party[1]) and new_words(entry.name, _COMMON_IN_NAMES):
        return
    names = [party[1], *(each.definition for each in terms.used_in(text) if each.name == party[1])]
    telling = [new_words(name, f"{_COMMON_IN_NAMES} {entry.name}")[:1] for name in names]
    wordings = ["Who {is} {the}?", "Which company {is} {the}?", "Give the name of {the}."]
    yield _Fact("party", wordings, [party[1], *chain(*telling)], f"{{the}} {{is}} {party[1]}")


def _values(text: str, name: str) -> Iterator[_Fact]:
    """Dates and numbers. A value is the term's own if it opens the definition or bounds it."""
    opening = " ".join(text.split()[:OPENING_WORDS])
    if dates := _DATE.findall(text):
        is_own = dates[0] in opening or re.search(r"(?i)\b(?:date|day|maturity)$", name)
        wordings = ["What is the date of {the}?", "On what date {is} {the}?"]
        yield _value("date", dates, [*wordings, "Give the date for {the}."] if is_own else [])
    text = _DATE.sub("", text)
    if shares := [*_PERCENT.finditer(text)]:
        values = [
            f"{numbers_in(each[1])[0]:g}%" if each[1][0].isalpha() else f"{each[1]}%"
            for each in shares
        ]
        wordings = ["What percentage {is} {the}?", "What is the percentage for {the}?"]
        wordings = _bound("percentage", shares[0]) or [
            *wordings,
            "How many percent {is} {the}?",
        ] * (shares[0][0] in opening)
        yield _value("percentage", values, wordings)
    if sums := [*_MONEY.finditer(text)]:
        wordings = [
            "What is the amount of {the}?",
            "How much {is} {the}?",
            "Give the sum for {the}.",
        ]
        wordings = _bound("amount", sums[0]) or wordings * (sums[0][0] in opening)
        yield _value("amount", [each[0] for each in sums], wordings)
    if ages := _AGE.findall(text):
        wordings = ["What is the age limit for {a}?", "Which age decides who {is} {a}?"]
        yield _value("age", ages, [*wordings, "Give the age for {a}."])
    elif counts := _counts(_MONEY.sub("", text)):
        number, unit = counts[0]
        values = [f"{each} {unit}" for each, its_unit in counts if its_unit == unit]
        wordings = [f"How many {unit} are in {{a}}?", f"What is the number of {unit} for {{a}}?"]
        wordings += [f"How many {unit} apply to {{the}}?"]
        is_time = re.fullmatch(TIME, unit[:-1])
        qualifier = f"{number}-{unit[:-1]}".title() if is_time else ""
        if not (is_length := _LENGTH.match(text) and number in opening):
            wordings = [f"How many {unit} {ending}?" for ending in _COUNTED_DETAIL]
        fact = _value(f"number of {unit}", values, wordings, qualifier if is_length else "")
        yield replace(fact, is_detail=not is_length)
    if (year := _YEAR.search(text)) and year.start() < len(opening):
        wordings = ["From which year {is} {the}?", "What is the year of {the}?"]
        yield _value("year", [year[1]], [*wordings, "In what year was {the} passed?"], year[1])


def _value(noun: str, values: Sequence[str], wordings: Sequence[str], qualifier: str = "") -> _Fact:
    """With no wordings the value is a detail, and only a question that says so is fair."""
    is_detail = not wordings
    asked = [each.replace("{noun}", noun) for each in _DETAIL] if is_detail else wordings
    if len(set(values)) > 1:  # no one clause or name could say which applies
        return _Fact(noun, asked, values, "", is_detail=is_detail)
    value = values[0].rpartition(" ")[0] if noun.startswith("number of") else values[0]
    statement = f"the {noun} for {{quoted}} is {value}"
    return _Fact(noun, asked, values, statement, qualifier, is_detail=is_detail)


def _bound(noun: str, value: re.Match[str]) -> list[str]:
    """The wordings for a value that is a threshold, as in "more than 50%"."""
    before, after = value.string[: value.start()], value.string[value.end() :]
    if not (_BOUND.search(before) or re.match(r"\)? or (?:more|less)\b", after)):
        return []
    wordings = [f"What is the threshold {noun} for {{a}}?", f"What {noun} does it take for {{a}}?"]
    return [*wordings, f"Which {noun} is the limit for {{quoted}}?"]


def _counts(text: str) -> list[tuple[str, str]]:
    """Each number, with its unit in the plural."""
    counts = [(f"{numbers_in(each)[0]:g}", "years") for each in _ANNIVERSARY.findall(text)]
    for numbers, unit in _COUNT.findall(text):
        plural = unit if unit.endswith(("s", "feet", "people")) else unit + "s"
        for number in re.findall(NUMBER, numbers) if content_words(unit) else ():
            is_year = re.fullmatch(r"(?:19|20)\d\d", number)
            is_pronoun = numbers == "one" and unit == plural  # "one or more Lenders", "one holds"
            counts += [] if is_year or is_pronoun else [(number, plural.lower())]
    return counts


def _places(text: str, is_place: Callable[[str], bool]) -> Iterator[_Fact]:
    def names(pattern: re.Pattern[str]) -> list[str]:
        listed = ", ".join(
            part for each in pattern.finditer(text) for part in each.groups() if part
        )
        return list(dict.fromkeys(filter(is_place, re.findall(_NAME, listed))))

    def spelled(places: list[str]) -> list[str]:
        known = [name for name in _ALIASES if any(place.startswith(name) for place in places)]
        return places + [alias for name in known for alias in (name, *_ALIASES[name])]

    if places := names(_CURRENCY):
        wordings = ["Which country's currency {is} {quoted}?", "Which country issues {quoted}?"]
        wordings += ["In which country {is} {quoted} legal tender?"]
        statement = f"{{quoted}} refers to the currency of {places[0]} alone"
        yield _Fact("currency", wordings, spelled(places), statement, places[0])
    elif places := names(_SEAT):
        kind = _kind_of(places, "jurisdiction")
        wordings = [
            f"In which {kind} {{is}} {{the}} incorporated?",
            f"Which {kind} {{is}} {{the}} from?",
        ]
        wordings += [f"Where {{is}} {{the}} registered? Name the {kind}."]
        yield _Fact(
            "place", wordings, spelled(places), f"the {kind} of {{quoted}} is {' or '.join(places)}"
        )
    elif places := names(_LAW) or names(_SITE):
        fact = _value(_kind_of(places, "city or country"), places, [], places[0])
        yield replace(fact, answers=spelled(places), is_detail=False)


def _kind_of(places: Sequence[str], otherwise: str) -> str:
    """Asked where a Delaware company is from, a model may rightly say the United States."""
    are_states = all(place.replace(" ", "-") in _STATES.split() for place in places)
    return "state" if are_states else otherwise


def _abbreviation(text: str, name: str) -> Iterator[_Fact]:
    spelled = re.match(rf"(?:the )?({_NAME}(?: (?:and|for) {_NAME})?)", text)
    initials = "".join(word[0] for word in content_words(spelled[1])) if spelled else ""
    if spelled and len(name) > 1 and initials.startswith(name):
        words = " ".join(content_words(spelled[1])[: len(name)])
        wordings = [f"What does {name} stand for?", f"What is the full name of {name}?"]
        statement = f"{{quoted}} stands for {spelled[1]} and for nothing else"
        yield _Fact(
            "full name", [*wordings, f"What is {name} short for?"], [spelled[1], words], statement
        )


def _lists(text: str, name: str) -> Iterator[_Fact]:
    """What the definition leaves out, and what it takes in before that."""
    markers = _EXCLUDING.finditer(text)
    excluding = next((each for each in markers if not _NO_ITEM.match(text, each.end())), None)
    before = text[: excluding.start()] if excluding else text
    is_negated = re.search(r"\b(?:not|no|neither|less|minus)\b", _INCLUDING.sub("", before))
    for marker, answer in ((excluding, "no"), (_INCLUDING.search(before), "yes")):
        item = marker and _is_about_term(text, marker, name) and _ITEM.match(text, marker.end())
        if not item or is_negated or _NO_ITEM.match(item[1]) or not new_words(item[1], name):
            continue
        if not content_words(item[1].split()[-1]):  # "events as to", before "which"
            continue
        thing, verb = item[1], "includes" if answer == "yes" else "does not include"
        is_one = re.match(r"an? |\w+day$", thing) and not _is_plural(name)
        wordings = [f"Does {{quoted}} include {thing}?"]
        wordings += [f"Is {thing} {{a}}?" if is_one else f"Does {{quoted}} cover {thing}?"]
        wordings += [f"Does {{quoted}} leave out {thing}?"]
        topic = "inclusion" if answer == "yes" else "exclusion"
        yield _Fact(topic, wordings, [answer], f"{{quoted}} {verb} {thing}", reversed_last=True)


def _is_about_term(text: str, marker: re.Match[str], name: str) -> bool:
    """Deep in a sentence, a list mostly qualifies some other noun."""
    before = text[: marker.start()]
    if (last := content_words(before)[-1:]) and not new_words(last[0], name):
        return True
    if before.count("(") > before.count(")"):
        return len(before.split()) <= ITEM_WORDS
    is_clause = re.search(r"(?:\bbut|[,;.]|shall|does|will) $", before) or "but" in marker[0]
    return bool(is_clause) or len(before.split()) <= OPENING_WORDS

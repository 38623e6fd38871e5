"""Words the questions on a fact: some ask for it outright, and some use the term in a situation.

None has the clause's own wording, which a model would complete by copying.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files

import yaml

from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.facts.fact import Fact
from unprior.stroop.audit.facts.rivals import written_as
from unprior.stroop.audit.questions import MEANING, TermQuestion
from unprior.stroop.audit.words import NUMBER, TIME, new_words, numbers_in
from unprior.stroop.glossary.entries import Entry

_FIELD = re.compile(r"\{(\w+)\}")
_AGENT = re.compile(
    r"(?i)(?:agent|lender|bank|officer|counsel|board|party|parties|committee|authority|manager"
    r"|contractor|borrower|guarantor|trustee|engineer|owner|employer|employee|representative"
    r"|buyer|seller|supplier|vendor|licensee|licensor|company|parent|holder|auditor)s?$"
)
_MOMENT = re.compile(r"(?i)\b(?:date|period)$")
_COUNTABLE = re.compile(
    rf"(?:(?:with|in|as|for|at) [^,]{{1,70}}, )?(?:\([^()]*\) )?(?:(?:an?|any|each)\b|{NUMBER})"
)
_WITH_THE = re.compile(r"United |Netherlands|Philippines|Bahamas|Cayman")


def fact_questions(entry: Entry, fact: Fact, rival: str = "") -> list[TermQuestion]:
    """Return the questions on a fact. With no `rival`, those that need one are left out."""
    fields = _forms(entry) | _fields(fact, rival)
    panel = "age" if fact.noun == "age" else fact.kind
    # With several values, no one clause or name could say which applies.
    is_single = len(fact.values) == 1 or fact.kind in ("exclusion", "inclusion")
    statement = _panels()[panel].get("statement", "the {noun} for {quoted} is {value}")
    asked = TermQuestion(
        entry.term,
        "",
        (*fact.values, *fact.aliases),
        fact.noun,
        statement=_filled(statement, fields) if is_single else "",
        qualifier=_qualifier(fact) if is_single else "",
    )
    kinds = {
        "value": asked,
        "choice": replace(asked, rivals=(rival,)),
        "outside": replace(asked, answers=("outside",), rivals=("inside",)),
        "meaning": replace(asked, answers=(entry.definition,), is_open=True),
    }
    return [
        replace(kinds.get(answer) or replace(asked, answers=(answer,)), text=text)
        for text, answer in _worded(panel, fields)
    ]


def meaning_questions(entry: Entry, terms: DefinedTerms) -> list[TermQuestion]:
    """Return questions that any definition answers, if it says more than its term does."""
    if not (entry.targets or new_words(entry.definition, f"{entry.name} Inc LLC Ltd")):
        return []
    # "Agent" means "ACC" is as well answered by what ACC stands for.
    through = [each.definition for each in terms.used_in(entry.definition[:40]) if each != entry]
    answers = (entry.definition, *entry.targets, *through[:1])
    panel = "agent" if _AGENT.search(entry.name) else "thing"
    panel = "moment" if _MOMENT.search(entry.name) else panel
    return [
        TermQuestion(entry.term, text, answers, MEANING, usual=entry.distractors, is_open=True)
        for text, _ in _worded(panel, _forms(entry))
    ]


def case_questions(entry: Entry, case: str) -> list[TermQuestion]:
    """Return questions on a case that the term usually covers, and its definition rules out."""
    fields = _forms(entry) | {"value": case}
    statement = _filled(_panels()["exclusion"]["statement"], fields)
    return [
        TermQuestion(entry.term, text, (answer,), "usual cases", "case", statement=statement)
        for text, answer in _worded("case", fields)
    ]


def meaning_question(entry: Entry) -> str:
    return f'What does "{entry.name}" mean?'


@cache
def _panels() -> dict[str, dict[str, str]]:
    return yaml.safe_load(files(__package__).joinpath("wordings.yaml").read_text("utf-8"))


def _worded(panel: str, fields: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each question whose fields are all known, with what answers it."""
    for template, answer in _panels()[panel].items():
        needed = [*_FIELD.findall(template), *_FIELD.findall(answer)]
        if template != "statement" and all(map(fields.get, needed)):
            text = _filled(template, fields)
            yield text[0].upper() + text[1:], _filled(answer, fields)


def _filled(template: str, fields: Mapping[str, str]) -> str:
    return _FIELD.sub(lambda field: fields[field[1]], template)


def _forms(entry: Entry) -> dict[str, str]:
    """The term as a sentence has it. It takes "a" only if its definition does."""
    name = entry.name
    is_countable = _COUNTABLE.match(entry.definition)
    is_initials = name.isupper() and len(name) <= 6 and " " not in name
    is_plural = not is_initials and _is_plural(name.lower())
    is_proper = name[0].isupper() and entry.definition.startswith(name)  # "Signet" for Signet Bank
    the = name if is_initials or is_proper else f"the {name}"
    some = _with_article(name) if is_countable and not is_initials else the
    return {
        "name": name,
        "plural": name if is_plural else re.sub(r"(?<=[^aeiou])y$", "ie", name) + "s",
        "the": the,
        "a": some,
        "one": f"part of {some}" if is_plural or not is_countable else some,
        "quoted": f'"{name}"',
        "is": "are" if is_plural else "is",
        "does": "do" if is_plural else "does",
    }


def _fields(fact: Fact, rival: str) -> dict[str, str]:
    value, last = fact.values[0], fact.values[-1]
    if fact.kind in ("exclusion", "inclusion") and re.match(r"an? |\w+day$", value):
        value, last = _with_article(value), _with_article(last)
    value, rival = (f"the {each}" if _WITH_THE.match(each) else each for each in (value, rival))
    fields = {"noun": fact.noun, "unit": fact.unit, "value": value, "last": last, "rival": rival}
    if fact.kind == "place" and fact.noun == "place":
        fields["noun"] = "city or country"
    if fact.kind == "seat" and fact.noun == "place":
        fields["noun"] = "jurisdiction"
    if fact.kind == "length" and len(fact.values) == 1:
        fields["double"] = written_as(fact, 2 * numbers_in(value)[0])
    if fact.kind == "ratio":
        fields["last"] = fact.unit
    if fact.kind in ("threshold", "length", "value") and len(fact.values) == 1 and rival:
        fields |= _cases(fact, numbers_in(value)[0], numbers_in(rival)[0])
    return fields


def _cases(fact: Fact, own: float, usual: float) -> dict[str, str]:
    """A case between the defined threshold and the usual one, and one on its other side."""
    step = (usual - own) / 2
    if abs(step) >= 1:
        step = round(own + step) - own
    beyond = own - step if own > step else own / 2
    is_met = (step > 0) == fact.is_minimum
    return {
        "case": written_as(fact, own + step),
        "far": written_as(fact, own + 1.8 * step if abs(step) < 1 else round(own + 1.8 * step)),
        "beyond": written_as(fact, beyond) if fact.noun != "percentage" or beyond <= 100 else "",
        "enough": "enough" if fact.is_minimum else "within the limit",
        "met": "yes" if is_met else "no",
        "unmet": "no" if is_met else "yes",
    }


def _qualifier(fact: Fact) -> str:
    """A word that would put the answer in the term's name, such as 9-Day."""
    if fact.kind == "length" and re.fullmatch(TIME, fact.unit[:-1]):
        return f"{numbers_in(fact.values[0])[0]:g}-{fact.unit[:-1].title()}"
    return fact.values[0] if fact.kind in ("currency", "place", "year") else ""


def _with_article(noun: str) -> str:
    if _is_plural(noun.lower()) or re.match(r"(?:an?|the|this) ", noun):
        return noun
    return f"{'an' if re.match(r'(?i)[aeio]|un(?!i)', noun) else 'a'} {noun}"


def _is_plural(name: str) -> bool:
    return bool(re.search(r"[^isu'\u2019]s$", name))

"""The companies, bodies, places and parts of the document that a definition names."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.facts.fact import NAME, Fact, is_in_opening
from unprior.stroop.audit.places import BRITISH, COUNTRIES, PLACE, STATES, with_own_names
from unprior.stroop.audit.words import MONTHS, content_words, new_words

_FORMS = "corporation|company|limited liability company|limited partnership|partnership|trust"
_PARTY = re.compile(
    rf"(?:each of )?(?:the )?({NAME})(?:(?<=Bank|BANK)|(?<=Company|COMPANY)|(?<=Limited|LIMITED)"
    r"|(?<=Corporation|CORPORATION)|(?<=LLC|Inc|INC|Ltd|LTD|LLP|PLC|plc)"
    r"|(?=,? (?:N\.A|L\.?P|(?i:inc|ltd|llc)\b|in its capacity))"
    r"|(?=,? as (?:\w+ ){0,2}(?i:agent|trustee|lender|arranger|borrower|guarantor))"
    rf"|(?=, an? [\w ]{{1,30}}(?:{_FORMS}|association)\b))(?!\w)"
)
_COMMON_IN_NAMES = "bank national company corporation inc llc ltd first trust group association"
_TITLE = re.compile(rf"(?:the )?(?:United States )?({NAME}(?:,? (?:and|for) {NAME}|, {NAME})*)")
_PLACE = rf"(?:the )?(?:(?i:State|Commonwealth|Republic|Province|City|Kingdom)s? of )?({NAME})"
_MORE_PLACES = rf"((?:(?:,| or| and|, or|, and) {NAME})*)"
_CURRENCY = re.compile(rf"\b(?:currency|money|tender|dollars) of {_PLACE}")
_SEAT = re.compile(
    rf", an? ({PLACE}|{NAME}) (?i:{_FORMS})\b"
    r"|\b(?:organi[sz]ed|incorporated|formed)(?: (?:and|or) \w+)? "
    rf"(?:in|under the laws of(?: any (?:of the )?states? of)?) {_PLACE}"
)
_LAW = re.compile(rf"\blaws of (?:any (?:of the )?states? of )?{_PLACE}{_MORE_PLACES}")
_SITE = re.compile(
    r"\b(?:banks?|offices?|located|situated|business|closed?|open|holiday|principles|effect)\b"
    rf"[^.;]{{0,40}}? (?:in|at) {_PLACE}{_MORE_PLACES}"
)
_KNOWN_PLACE = re.compile(rf"(?<![A-Z]\w\w )(?<!Bank of )({PLACE})(?! [A-Z])")
_OPENING_PLACE = re.compile(
    rf"^(?:the )?({PLACE})(?! National)|^[^.;()]{{0,90}}?{_KNOWN_PLACE.pattern}"
)
_ANYWHERE = re.compile(r"\b(?:foreign,|or (?:any )?foreign|(?:other|any) nation\b)")
_ACTOR = re.compile(
    r"(?:[\w'\u2019-]+,? ){1,6}?(?:(?:that|which) (?:is|are) |to be )?"
    r"(?!(?:cover|determin|govern|requir|secur|evidenc|amend|multipli|divid|contemplat)ed)"
    rf"(\w{{3,}}ed|made|given|held|sold)(?: \w+ly)?(?: to the {NAME})?"
    rf" by (?:the |an? |any )?({NAME})"
)
_POINTER = re.compile(
    r"\b(?:specified|listed|set (?:forth|out)|described|provided for|form(?: attached)?)"
    r"(?: hereto)? (?:in|on|of|as) ((?:Section|Article|Exhibit|Schedule|Annex|Appendix|Clause) "
    r"[A-Z\d][\w.-]*(?<!\.))"
)


def named_facts(text: str, name: str, terms: DefinedTerms) -> Iterator[Fact]:
    """The name that the term abbreviates or stands in for, or the company whose role it is."""
    title = _TITLE.match(text)
    words = content_words(title[1]) if title else []
    if title and len(name) > 1 and "".join(word[0] for word in words).startswith(name):
        full = normalize("NFKC", title[1])  # as the words are
        for word in reversed(words[len(name) :]):
            full = full.rpartition(word)[0]
        full = full[: full.rindex(last := words[len(name) - 1]) + len(last)]
        yield Fact("abbreviation", "full name", (full,))
        return
    party, common = _PARTY.match(text), f"{_COMMON_IN_NAMES} {name}"
    if not party or not new_words(party[1], common):
        is_whole = title and re.match(r"[,.;]|$| (?:or|and) (?:any|its) ", text[title.end() :])
        if title and is_whole and words[1:] and not terms.used_in(title[1]):
            yield Fact("body", "name", (title[1],), tuple(new_words(title[1], common)[:1]))
        return
    # A short name is no role: "Signet" for Signet Bank, or "RMSS".
    if new_words(name, party[1]) or not new_words(name, _COMMON_IN_NAMES):
        spelled = [each.definition for each in terms.used_in(text) if each.name == party[1]]
        telling = [word for each in (party[1], *spelled) for word in new_words(each, common)[:1]]
        yield Fact("party", "name", (party[1],), tuple(telling))


def place_facts(text: str, name: str, terms: DefinedTerms) -> Iterator[Fact]:
    def places_by(pattern: re.Pattern[str]) -> list[str]:
        parts = (part for each in pattern.finditer(text) for part in each.groups() if part)
        return [
            place
            for place in dict.fromkeys(re.findall(NAME, with_own_names(", ".join(parts))))
            if place in COUNTRIES | STATES
            or (new_words(place, name) and not (terms.used_in(place) or place.isupper()))
            if place not in MONTHS
        ]

    known = places_by(_KNOWN_PLACE)
    if places := places_by(_CURRENCY):
        yield Fact("currency", "country", tuple(places), _wider(places))
    elif places := places_by(_SEAT):
        # Another place may be as good, as in "the United States or Canada".
        others = [each for each in known if each not in places]
        yield Fact("seat", _kind_of(places), tuple(places), (*others, *_wider(places)))
    elif _ANYWHERE.search(text):
        return
    elif places := places_by(_SITE) + places_by(_LAW) or places_by(_OPENING_PLACE):
        places = [*dict.fromkeys(places + known)]
        yield Fact("place", _kind_of(places), tuple(places), _wider(places))


def _kind_of(places: list[str]) -> str:
    """Asked where a Delaware company is from, a model may rightly say the United States."""
    return "state" if places[0] in STATES else "country" if places[0] in COUNTRIES else "place"


def _wider(places: list[str]) -> tuple[str, ...]:
    return ("United Kingdom",) if BRITISH.intersection(places) else ()


def actors(text: str, name: str) -> Iterator[Fact]:
    """Who makes, issues or approves the thing that is defined."""
    if (actor := _ACTOR.match(text)) and not re.search(r"\b(?:of|on|no|not)\b", actor[0]):
        yield Fact("actor", actor[1], (actor[2],))


def references(text: str) -> Iterator[Fact]:
    """Where the thing is set out, if the definition opens with that."""
    if (pointer := _POINTER.search(text)) and is_in_opening(text, pointer.start()):
        yield Fact("reference", pointer[1].split()[0].lower(), (pointer[1],))

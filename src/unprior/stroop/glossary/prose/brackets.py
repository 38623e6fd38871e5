"""The terms that a contract names in brackets: `Acme Inc. (the "Seller")`.

Nothing marks where the named phrase starts. So a term is read only where the words before it have
one of a few shapes that leave little doubt, and is otherwise listed.
"""

import re
from collections import Counter
from collections.abc import Iterator

from unprior.stroop.glossary.entries import Entry, Found, Skipped, Standing
from unprior.stroop.glossary.formats.blocks import MARKER
from unprior.stroop.glossary.mentions import TermIndex, key_of
from unprior.stroop.glossary.prose.clauses import CLAUSE, LOOK_BACK, QUOTED, quoted_terms

_BRACKET = re.compile(rf"\((?P<lead>[^()\"\u201c]{{0,200}}?){QUOTED}[^()]{{0,200}}\)")
# Any other words before the term may say what it names, or that it is only an example.
_LEAD = re.compile(
    r"(?:(?:as (?:so )?amended|in such capacit|together with its)[^()]*(?:,| called) )?"
    r"(?:(?:the|this|an?|each|as|to|referred|called|known|individually"
    r"|herein(?:after)?|hereafter|sometimes),? )*",
    re.IGNORECASE,
)
_BREAK = re.compile(
    r"(?<!\b[A-Z])(?<!\bInc)(?<!\bLtd)(?<!\bCo)(?<!\bCorp)(?<!\bNo)(?<!\bSt)(?<!\bM[rs])(?<!\bDr)"
    r"(?<!\bPty)\. (?=[A-Z])|(?<! at)[;:] |\b(?:between|among) "
)
_LOOSE_START = re.compile(rf"^(?:{MARKER}|[A-Z]\. (?=Each|Th)|\)? ?(?:[,.;]|and\b|or\b)|\s)+")
_DETERMINERS = "an?|the|any|each|all|this|that certain|one(?: or more)?"
_DETERMINER = rf"(?:^(?i:{_DETERMINERS})|{_DETERMINERS})"  # in "Class A Shares", A is none
_PREPOSITION = "(?:of|to|for|in|on|at|by|with|from|under|through)"
_SUFFIX = r"(?i:inc|ltd|limited|llc|plc|gmbh|co|corp|l\.?l?\.?p|[abns]\.[agv])\b\.?"
_NO_NAME = r"(?i:this|between|and|by|to|use)\b|[A-Z]{2,} [A-Z]{3,} [A-Z][a-z]"  # or a heading's end
_NAME_WORD = rf"(?!{_NO_NAME})[A-Z][\w.&'\u2019-]*"
_NAME = rf"{_NAME_WORD}(?:(?: of| &)? {_NAME_WORD}){{0,8}}(?:, {_SUFFIX})?"
_TITLE = re.compile(rf"(?:(?i:this) (?!.*{_SUFFIX}$))?{_NAME}")
_PARTY = re.compile(
    rf"(?:^|(?<=\bby )|(?<=\band )|(?<=[a-z], ))(?!{_SUFFIX}){_NAME}"
    r"(?:, an? (?:[\w.-]+ ){0,6}(?i:corporation|company|partnership|association|bank|trust)"
    r"(?: (?:with|having|whose|organi[sz]ed|incorporated|registered) (?:(?! and [A-Z])[^()])+)?"
    rf"|(?<=Inc\.|Ltd\.|.Ltd|.LLC|N\.A\.)|(?<=Bank|BANK)(?=, as ))(?:, as [\w -]{{1,60}})?$"
)
_NO_PARTY = re.compile(r"(?i:agreement|amendment|contract|deed|lease|licen[cs]e|date|[^s]s)$")
# Not in "give the Agent notice", and not a part of a longer phrase, as in "a day after the date".
_MODIFIERS = re.compile(
    rf"\b(?!(?<=give | pay )the [A-Z]|(?<= of )the)(?<! as )(?<!after )(?<!before ){_DETERMINER} "
    rf"(?:(?!(?:{_DETERMINER}|{_PREPOSITION}|such|following|This|[a-z]+[^\Wsu]s) )[\w$-]+ ){{0,6}}$"
)
_VERB = re.compile(
    r"(?i:\b(?:shall|will|may|must|is|are|was|were|has|have|means|agrees?|hereby|consists?"
    r"|becomes?|contains?|includes)\b)"
)
_SUBCLAUSE = re.compile(r"\([^()]*\)|(?<= )(?:that|which|who|whose|where)\b.*")
_LIKE_VERB = rf"[A-Z]\w+ [a-z]+s |[a-z]+s (?!{_PREPOSITION} |\w+ed |here|th)"  # as: covers use
# A second determiner comes after a preposition. After any other word, it may follow a verb.
_SHORT = re.compile(
    rf"{_DETERMINER}(?: (?:{_PREPOSITION} {_DETERMINER}(?= )"
    rf"|(?!(?:and|or|{_DETERMINER}) |{_LIKE_VERB})[^\s,_]+)){{1,10}}(?:, wh[^,]+)?"
)
_DATE = re.compile(r"\b(?:on|as of|dated) ((?:\d\d? [A-Z][a-z]+|[A-Z][a-z]+ \d\d?),? \d{4})$")
_EMPTY_WORDS = re.compile(rf"^{_DETERMINER} (?:other |such )?| thereof$")
_UNCLEAR = "it is unclear what its bracket names, in \u2026"
_GOES_ON = re.compile(r" (?:(?:on|in|by) which|that|which|who|when|listed|of)\b")


def bracket_entries(text: str, place: str) -> Iterator[Found | Skipped]:
    """Yield each term in a bracket with the phrase that it names, or list it."""
    start = 0
    for bracket in _BRACKET.finditer(text):
        if CLAUSE.search(bracket[0]) or re.match("e\\.g|for example|such as|see ", bracket["lead"]):
            continue
        before = text[max(start, bracket.start() - LOOK_BACK) : bracket.start()]
        phrase = _LOOSE_START.sub("", _BREAK.split(before)[-1]).strip(" ,")
        start, terms = bracket.end() - 1, quoted_terms(bracket[0])
        is_plain = _LEAD.fullmatch(bracket["lead"]) and not _GOES_ON.match(text, start + 1)
        named = terms and is_plain and _named(phrase, terms[0], before, bracket["lead"])
        for term in terms:
            # A second term is the first's plural, or else takes in more than the phrase.
            if named and key_of(term) == key_of(terms[0]):
                yield Found(place, Entry(term, named), Standing.BRACKET)
            else:
                yield Skipped(place, term, f"{_UNCLEAR}{phrase.lstrip(') ')[-60:]!r}")


def _named(phrase: str, term: str, before: str, lead: str) -> str | None:
    """Return what an acronym spells, a date, a party, the term's own noun, or a short phrase."""
    initials = r" (?:(?:of|and|for|on|the) )*".join(rf"{re.escape(c)}[a-z-]+,?" for c in term)
    if term.isupper() and (spelled := re.search(rf"\b{initials}$", phrase, re.IGNORECASE)):
        return spelled[0]
    noun = re.split(" (?:of|to|in|for) ", term)[0].rpartition(" ")[2]
    if noun == "Date" and (date := _DATE.search(phrase)):
        return date[1]
    if (party := _PARTY.search(phrase)) and not _NO_PARTY.search(noun):
        return party[0]
    has_noun = re.search(rf"(?i)\b{re.escape(noun)}{'s?' * ('each' in lead)}\b", phrase)
    mentions = [*TermIndex([noun]).find(phrase)]
    if len(mentions) == 1 and (modifiers := _MODIFIERS.search(phrase, 0, mentions[0].start)):
        words, after = phrase[modifiers.start() :], phrase[mentions[0].end :]
        # Before "Anniversary Date", "the Effective Date" is another term.
        is_other = not after and phrase[mentions[0].start].isupper() and term not in words
        if not (is_other or re.match(r" [A-Z]| (?:and|or)\b.*,|.* \(\w{1,3}\) ", after)):
            return words if has_noun and _describes(words, term) else None
    # A bare bracket may only quote a wording, as in: the button ("Send").
    wholes = [phrase, f"the {phrase}"] if f": {phrase}" in before else [phrase]
    is_whole = (lead and any(map(_SHORT.fullmatch, wholes))) or _TITLE.fullmatch(phrase)
    is_other = term.isupper() and " " in phrase
    return phrase if is_whole and not is_other and _describes(phrase, term) else None


def _describes(words: str, term: str) -> bool:
    """Whether the words are a whole noun phrase that says more than the term does."""
    adds = Counter(key_of(_EMPTY_WORDS.sub("", words))) - Counter(key_of(term))
    is_cut = words.count("(") != words.count(")") or "the following" in words
    return bool(adds) and not (is_cut or _VERB.search(_SUBCLAUSE.sub("", words)))

"""The definitions in a contract's prose that have a verb: `"Fee" means ...`."""

import re
from dataclasses import replace
from functools import lru_cache

from unprior.stroop.glossary.entries import QUOTES, Entry, Findings, Found, Skipped, Standing
from unprior.stroop.glossary.formats.blocks import MARKER

_DOUBLE = r"[\"\u201c\u201d\u201e\xab]([^\"\u201c\u201d\u201e\xab\xbb]{1,120})[\"\u201c\u201d\xbb]"
_APOSTROPHE = r"['\u2019](?=\w)|(?<=s)['\u2019](?= [A-Z])"
_SINGLE = rf"['\u2018]((?:[^'\u2018\u2019]|{_APOSTROPHE}){{1,120}}+)['\u2019]"
QUOTED = rf"(?<!\w)(?=.\S)(?:{_DOUBLE}|{_SINGLE})(?!\w)"
_AUXILIARY = r"(?:(?:shall|will|each|both) )*"
MEANS = (
    rf"(?:{_AUXILIARY}(?:means?(?: and (?:includes?|refers? to))?|refers? to"
    r"|(?:is|are|be) defined as|(?:has|have)(?= the (?:\w+ )?meaning))\b)"
)
# As in: "Affiliate" of a party means; "Control", when used of a company, means.
_ASIDE = (
    r"(?:,? \([^()]{1,80}\)|, [^,.;\"\u201c]{1,80},"
    r"| (?:of|for|as used|when used|with respect to|in relation to) [^,.;\"\u201c]{1,60}?,?)?"
)
CLAUSE = re.compile(
    rf"(?:\b[Tt]he (?:terms?|words?|expression) )?"
    rf"(?P<terms>{QUOTED}(?:(?:,|,? or|,? and|/) ?{QUOTED}){{0,5}})"
    rf"{_ASIDE}(?:[,:]| [-\u2013\u2014])? (?i:{MEANS})[,:]?"
)
FIRST_CLAUSE = re.compile(rf"(?:{MARKER})*{CLAUSE.pattern}")
_NO_TERM = r"(?!(?:This|That|It|Which|What|The|By|Such|All|Any|No)\b)"
_CAPITALS = r"A-Z\xc0-\xd6\xd8-\xde"
_NAME_WORD = r"[\w/&.'\u2019-]{0,40}"
_TITLE = r"[\"\u201c](?:[^\s\"\u201d]+ ){4,20}[^\s\"\u201d]+[\"\u201d]"  # or a quotation
# These forms are definitions only where they open a paragraph.
OPENING = re.compile(
    rf"(?:{MARKER})*(?!{_TITLE} (?:is|are) )(?:(?:[Tt]he terms? )?(?P<terms>{QUOTED})(?:"
    rf"(?: ?:| [-\u2013\u2014]|(?= (?:shall )?includes?\b))(?! {MEANS})"
    r"|(?P<doubtful> (?:(?:is|are)(?= (?:an?|any|the|all) )|denotes|stands for)\b"
    r"|,? [a-z][^.;\"\u201c]{0,160}? (?:means|shall mean)\b:?))"
    rf"|{_NO_TERM}(?P<bare>[{_CAPITALS}]{_NAME_WORD}"
    rf"(?:(?<![a-z]\.) (?:(?:of|and|in|for|to|on|the) ){{0,2}}"
    rf"[{_CAPITALS}0-9]{_NAME_WORD}){{0,5}}):? "
    r"(?:means|shall mean|(?:has|shall have)(?= the meaning))\b:?)"
)
_LIKE_START = re.compile(
    rf"(?:{MARKER})*(?:(?!{_TITLE})[{QUOTES}]\w"
    rf"|{_NO_TERM}(?:\S+ ){{1,5}}(?<!any )(?:means|shall mean|includes) )"
)
_LIKE_CLAUSE = re.compile(
    rf"{QUOTED},? {_AUXILIARY}(?:also )?(?:includes?|denotes|(?:is|be) deemed to)\b"
    r"|\b(?:[Ii]n this \w+,?|[Tt]he (?:term|word|expression))(?: \w+){1,3} includes\b"
    r"|(?<!\b[Tt]his)(?<!\b[Tt]hat)(?<!\bwhich)(?<!\b[Ii]t)(?<!\bany)(?<!\bother)(?<!\bby)"
    r" (?:means|shall mean)(?= (?:an?|any|the|all|each) |:)"
)
# Of a definition that holds in one part of the document only.
_SCOPE = re.compile(
    r"\b(?:purposes? of|in|within|under) (?:this|the (?:preceding|foregoing)) (?:sub-?)?"
    r"(?:section|article|clause|paragraph|definition|sentence|schedule|exhibit|annex|appendix|part)"
    r"|\bpurposes? of (?:section|article|clause|schedule|exhibit)|\bfor (?:this|such) purpose",
    re.IGNORECASE,
)
_SUBORDINATE = re.compile(
    r"\b(?:where(?:in)?|in which|(?i:purposes?|provided|as used|if)\b[^.;\"\u201c]*?(?:,|that|then)"
    r"|purposes?\b[\w ]{0,30}),? (?:the |an? )?$"
)
LOOK_BACK = 400  # characters
_CLOSED = re.compile(r"(?:[.;,][\"\u201d]?|\band|\bor|\)) $")
_VERB = re.compile(rf"{MEANS}:? ?")
_NEXT_MARKER = re.compile(rf"(?<=[.;]) (?:and |or )?{MARKER}$")
_MEANING_OF = re.compile(r"^the (?:following )?meaning(?::| of) ")
_LOOSE_END = re.compile(r"(?:[,;]? (?:and|or)|[,;])$")
# As in: "Note" means any, and "Notes" means all, of the notes.
_HOW_MANY = re.compile(r"(?i:(?:any one|any|each|either|one|all|both)(?: or more)?)(?=$|,? of )")


def clause_entries(text: str, place: str) -> Findings:
    """`text` is one paragraph, without markup. A definition runs to the next, or to its end."""
    heads = list(CLAUSE.finditer(text))
    opening = OPENING.match(text)
    if opening and not (heads and heads[0].start() < opening.end()):
        heads.insert(0, opening)
    found: Findings = []
    end = next_start = len(text)
    shared = ""
    for head in reversed(heads):
        before = text[max(0, head.start() - LOOK_BACK) : head.start()]
        in_bracket = head is not heads[0] and before.rfind("(") > before.rfind(")")
        is_inner = in_bracket or (head is not heads[0] and _SUBORDINATE.search(before[-200:]))
        definition = text[head.end() : next_start if is_inner else end]
        if not is_inner and end < len(text) and not _CLOSED.search(definition[-8:]):
            # An unfinished last sentence leads in to the next definition.
            definition = "".join(definition.rpartition(". ")[:2]) or definition
        definition = _trimmed(definition.partition(")")[0] if in_bracket else definition)
        if how_many := _HOW_MANY.match(definition):
            shared = definition[how_many.end() :].removeprefix(",") or shared
            definition = how_many[0] + shared
        is_scoped = _SCOPE.search(before[-100:].rpartition(". ")[2] + head[0] + definition[:40])
        is_aside = is_inner or is_scoped or head.groupdict().get("doubtful")
        standing = Standing.ASIDE if is_aside else Standing.PROPER
        terms = quoted_terms(head["terms"]) if head["terms"] else [head["bare"]]
        found += [Found(place, Entry(term, definition), standing) for term in reversed(terms)]
        end, next_start = end if is_inner else head.start(), head.start()
    return [*reversed(found), *_unread(text, place, heads)]


def _unread(text: str, place: str, heads: list[re.Match[str]]) -> list[Skipped]:
    """List what looks like a definition and has none of the forms that are read."""
    reason = 'it may be a definition, but is not of the form "Term" means ...'
    if not heads and _LIKE_START.match(text):
        return [Skipped(place, text[:40], reason)]
    read = {end for head in heads for end in range(head.start(), head.end() + 1)}
    terms = {term.casefold() for head in heads for term in quoted_terms(head["terms"] or "")}
    return [
        Skipped(place, text[max(0, like.start() - 40 * (not quoted)) : like.end()].strip(), reason)
        for like in _LIKE_CLAUSE.finditer(text)
        for quoted in [quoted_terms(like[0])]
        if not (read & {like.start(), like.end()} or terms & {*map(str.casefold, quoted)})
    ]


def without_verb(found: Found) -> Found:
    """Drop the verb from a table's cell that goes on from its term, as in "means the price"."""
    verb = _VERB.match(definition := found.entry.definition)
    definition = _LOOSE_END.sub("", definition[verb.end() :]) if verb else definition
    return replace(found, entry=replace(found.entry, definition=definition))


@lru_cache(maxsize=4)  # asked of a definition again for each item of its list
def has_clause(text: str) -> bool:
    return bool(OPENING.match(text) or CLAUSE.search(text))


def opens_with_definition(text: str) -> bool:
    return bool(OPENING.match(text) or FIRST_CLAUSE.match(text))


def _trimmed(definition: str) -> str:
    definition = _NEXT_MARKER.sub("", definition).strip()
    return _LOOSE_END.sub("", _MEANING_OF.sub("", definition))


def quoted_terms(text: str) -> list[str]:
    return [(double or single).strip(" ,.") for double, single in re.findall(QUOTED, text)]

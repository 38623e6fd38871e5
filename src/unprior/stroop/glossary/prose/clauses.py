"""The definitions in a contract's prose: `"Fee" means ...` and `... (the "Buyer")`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from unprior.stroop.glossary.entries import QUOTES, Entry, Found, Skipped, Standing
from unprior.stroop.glossary.formats.blocks import MARKER

_DOUBLE = r"[\"\u201c\u201d\u201e\xab]([^\"\u201c\u201d\u201e\xab\xbb]{1,120})[\"\u201c\u201d\xbb]"
_SINGLE = r"['\u2018]((?:[^'\u2018\u2019]|['\u2019](?=\w)){1,120}?)['\u2019]"
_QUOTED = rf"(?<!\w)(?=.\S)(?:{_DOUBLE}|{_SINGLE})(?!\w)"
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
_CLAUSE = re.compile(
    rf"(?:\b[Tt]he (?:terms?|words?|expression) )?"
    rf"(?P<terms>{_QUOTED}(?:(?:,|,? or|,? and|/) ?{_QUOTED}){{0,5}})"
    rf"{_ASIDE}(?:[,:]| [-\u2013\u2014])? (?i:{MEANS})[,:]?"
)
_NO_TERM = r"(?!(?:This|That|It|Which|What|The|By|Such|All|Any|No)\b)"
_CAPITALS = r"A-Z\xc0-\xd6\xd8-\xde"
_NAME_WORD = r"[\w/&.'\u2019-]{0,40}"
_TITLE = r"[\"\u201c](?:[^\s\"\u201d]+ ){4,20}[^\s\"\u201d]+[\"\u201d]"  # or a quotation
# These forms are definitions only where they open a paragraph.
_OPENING = re.compile(
    rf"(?:{MARKER})*(?!{_TITLE} (?:is|are) )(?:(?P<terms>{_QUOTED})(?:"
    rf"(?: ?:| [-\u2013\u2014]|(?= (?:shall )?includes?\b))(?! {MEANS})"
    r"|(?P<doubtful> (?:(?:is|are)(?= (?:an?|any|the|all) )|denotes|stands for)\b"
    r"|,? [a-z][^.;\"\u201c]{0,160}? (?:means|shall mean)\b:?))"
    rf"|{_NO_TERM}(?P<bare>[{_CAPITALS}]{_NAME_WORD}"
    rf"(?:(?<![a-z]\.) (?:(?:of|and|in|for|to|on|the) ){{0,2}}"
    rf"[{_CAPITALS}0-9]{_NAME_WORD}){{0,5}}):? "
    r"(?:means|shall mean|(?:has|shall have)(?= the meaning))\b:?)"
)
_LIKE_OPENING = re.compile(
    rf"(?:{MARKER})*(?:(?!{_TITLE})[{QUOTES}]\w"
    rf"|{_NO_TERM}(?:\S+ ){{1,5}}(?<!any )(?:means|shall mean) )"
)
_LEAD_WORD = (
    r"(?:the|this|these|an?|each|and|or|as|to|referred|called|collectively|together|individually"
    r"|jointly|hereinafter|hereafter|herein|also|being|such|known|defined|named)"
)
_BRACKET = re.compile(r"\(([^()]{3,300})\)")
_NAMING = re.compile(
    rf"(?:(?:{_LEAD_WORD},? )*|(?!e\.g\.|for example|such as|see )"
    rf"[^\"\u201c]*(?:,| as| called)(?: the| an?|(?<!,)) ){_QUOTED}.*",
    re.IGNORECASE,
)
_PHRASE_START = re.compile(
    r"(?<!\b[A-Z])(?<!\bInc)(?<!\bLtd)(?<!\bCo)(?<!\bCorp)(?<!\bNo)(?<!\bSt)(?<!\bM[rs])(?<!\bDr)"
    r"\. (?=[A-Z])|[;:] |\bbetween "
)
# After these, a bare bracket quotes what something reads, as in: press the button ("OK").
_QUOTES_WORDING = re.compile(
    r"\b(?:button|link|tab|menu|icon|checkbox|key|label|caption|heading|message|word|phrase"
    r"|slogan|command|says|reads)s?$|^(?i:click|press|tap|select|choose)\b"
)
_JOINTLY = re.compile(
    r"\b(?:together|collectively),? (with [^\"\u201c]*?),? (?:the |an? )?(?=[\"\u201c])"
)
_SUBORDINATE = re.compile(r"\b(?:where(?:in)?|in which|purposes?\b[\w ]{0,30},?) $")
_LOOK_BACK = 400  # characters
_LOOSE_START = re.compile(rf"^(?:{MARKER}|[\s,.;]|and\b|or\b)+")
_VERB = re.compile(rf"{MEANS}:? ?")
_NEXT_MARKER = re.compile(rf"(?<=[.;]) (?:and |or )?{MARKER}$")
_MEANING_OF = re.compile(r"^the (?:following )?meaning(?::| of) ")
_LOOSE_END = re.compile(r"(?:[,;] (?:and|or)|[,;])$")


def clause_entries(text: str, place: str) -> list[Found | Skipped]:
    """`text` is one paragraph, without markup. A definition runs to the next, or to its end."""
    heads = list(_CLAUSE.finditer(text))
    opening = _OPENING.match(text)
    if opening and not (heads and heads[0].start() < opening.end()):
        heads.insert(0, opening)
    found: list[Found | Skipped] = []
    end = next_start = len(text)
    for head in reversed(heads):
        before = text[max(0, head.start() - _LOOK_BACK) : head.start()]
        in_bracket = head is not heads[0] and before.rfind("(") > before.rfind(")")
        is_inner = in_bracket or (head is not heads[0] and _SUBORDINATE.search(before[-50:]))
        definition = text[head.end() : next_start if is_inner else end]
        definition = _trimmed(definition.partition(")")[0] if in_bracket else definition)
        is_aside = is_inner or head.groupdict().get("doubtful")
        standing = Standing.ASIDE if is_aside else Standing.PROPER
        terms = _terms(head["terms"]) if head["terms"] else [head["bare"]]
        found += [Found(place, Entry(term, definition), standing) for term in reversed(terms)]
        end, next_start = end if is_inner else head.start(), head.start()
    if not heads and _LIKE_OPENING.match(text):
        reason = 'it may be a definition, but is not of the form "Term" means ...'
        found.append(Skipped(place, text[:40], reason))
    return [*reversed(found), *_bracketed(text, place)]


def without_verb(found: Found) -> Found:
    """For a table's cell that goes on from its term: "means the price"."""
    verb = _VERB.match(definition := found.entry.definition)
    definition = _LOOSE_END.sub("", definition[verb.end() :]) if verb else definition
    return replace(found, entry=replace(found.entry, definition=definition))


def has_clause(text: str) -> bool:
    return bool(_OPENING.match(text) or _CLAUSE.search(text))


def opens_with_definition(text: str) -> bool:
    marker = re.match(f"(?:{MARKER})*", text)
    return bool(_OPENING.match(text) or _CLAUSE.match(text, marker.end() if marker else 0))


def surely_opens(line: str) -> bool:
    """With a form that is a definition only at the start, and never an ordinary sentence."""
    opening = _OPENING.match(line)
    return opening is not None and not opening["doubtful"]


def _bracketed(text: str, place: str) -> Iterator[Found | Skipped]:
    """What a bracket names is the phrase before it, back to the last break or such bracket."""
    previous, definition = 0, ""
    for bracket in _BRACKET.finditer(text):
        if not _NAMING.fullmatch(bracket[1]) or _CLAUSE.search(bracket[1]):
            continue
        before = text[max(previous, bracket.start() - _LOOK_BACK) : bracket.start()]
        phrase = _LOOSE_START.sub("", _PHRASE_START.split(before)[-1]).strip(" ,")
        previous, definition = bracket.end(), phrase or definition
        if _only_quotes(bracket[1], phrase):
            reason = 'it seems to quote a wording; if it defines a term, write (the "Term")'
            yield Skipped(place, bracket[1][:40], reason)
            continue
        own, *jointly = _JOINTLY.split(bracket[1], maxsplit=1)
        for term in _terms(own):
            yield Found(place, Entry(term, definition), Standing.BRACKET)
        for term in _terms(jointly[1]) if jointly else ():
            yield Found(place, Entry(term, f"{definition} together {jointly[0]}"), Standing.ASIDE)


def _only_quotes(bracket: str, phrase: str) -> bool:
    """Unless the term is made of the phrase's words, as in: a licence key ("Key")."""
    if not (bracket[0] in QUOTES and _QUOTES_WORDING.search(phrase)):
        return False
    return _terms(bracket)[0].casefold().rpartition(" ")[2] not in phrase.casefold().split()


def _trimmed(definition: str) -> str:
    definition = _NEXT_MARKER.sub("", definition).strip()
    return _LOOSE_END.sub("", _MEANING_OF.sub("", definition))


def _terms(text: str) -> list[str]:
    return [(double or single).strip(" ,.") for double, single in re.findall(_QUOTED, text)]

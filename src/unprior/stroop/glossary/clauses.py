"""The definitions in a contract's prose: `"Fee" means ...` and `... (the "Buyer")`."""

import re
from collections.abc import Iterator

from unprior.stroop.glossary.blocks import MARKER
from unprior.stroop.glossary.entries import Entry, Found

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
    rf"{_ASIDE}[,:]? (?i:{MEANS})[,:]?"
)
# These forms are definitions only where they open a paragraph.
_OPENING = re.compile(
    rf"(?:{MARKER})*(?:(?P<terms>{_QUOTED})(?: ?:| [-\u2013\u2014]|(?= (?:shall )?includes?\b))"
    rf"(?! {MEANS})|(?!(?:This|That|It|Which|What|The|By|Such|All|Any|No)\b)"
    r"(?P<bare>[A-Z][\w/&-]{0,40}(?: (?:of |and )?[A-Z][\w/&-]{0,40}){0,5}):? "
    r"(?:means|shall mean|has(?= the meaning))\b:?)"
)
_LEAD_WORD = (
    r"(?:the|this|these|an?|each|and|or|as|to|referred|called|collectively|together|individually"
    r"|jointly|hereinafter|hereafter|herein|also|being|such)"
)
_BRACKET = re.compile(r"\(([^()]{3,300})\)")
_NAMING = re.compile(
    rf"(?:(?:{_LEAD_WORD},? )*|[^\"\u201c]*, (?:the|an?) ){_QUOTED}.*", re.IGNORECASE
)
_PHRASE_START = re.compile(
    r"(?<!\b[A-Z])(?<!\bInc)(?<!\bLtd)(?<!\bCo)(?<!\bCorp)(?<!\bNo)(?<!\bSt)(?<!\bM[rs])(?<!\bDr)"
    r"\. (?=[A-Z])|[;:] |\bbetween "
)
_LOOK_BACK = 400  # characters
_LOOSE_START = re.compile(rf"^(?:{MARKER}|[\s,.;]|and\b|or\b)+")
_MEANING_OF = re.compile(r"^the (?:following )?meaning(?::| of) ")
_LOOSE_END = re.compile(r"(?:[,;] (?:and|or)|[,;])$")


def clause_entries(text: str, place: str) -> Iterator[Found]:
    """`text` is one paragraph, without markup. A definition runs to the next, or to its end."""
    heads = list(_CLAUSE.finditer(text))
    opening = _OPENING.match(text)
    if opening and not (heads and heads[0].start() < opening.end()):
        heads.insert(0, opening)
    for head, following in zip(heads, [*heads[1:], None], strict=False):
        definition = text[head.end() : following.start() if following else None].strip()
        definition = _MEANING_OF.sub("", definition)
        if following:
            definition = re.sub(rf"(?<=[.;]) {MARKER}$", "", definition + " ").strip()
        for term in _terms(head["terms"]) if head["terms"] else [head["bare"]]:
            yield Found(place, Entry(term, _LOOSE_END.sub("", definition)))
    yield from _bracketed(text, place)


def opens_with_definition(text: str) -> bool:
    marker = re.match(f"(?:{MARKER})*", text)
    return bool(_OPENING.match(text) or _CLAUSE.match(text, marker.end() if marker else 0))


def _bracketed(text: str, place: str) -> Iterator[Found]:
    """What a bracket names is the phrase before it, back to the last break or such bracket."""
    previous, definition = 0, ""
    for bracket in _BRACKET.finditer(text):
        if not _NAMING.fullmatch(bracket[1]) or _CLAUSE.search(bracket[1]):
            continue
        before = text[max(previous, bracket.start() - _LOOK_BACK) : bracket.start()]
        phrase = _LOOSE_START.sub("", _PHRASE_START.split(before)[-1]).strip(" ,")
        previous, definition = bracket.end(), phrase or definition
        for term in _terms(bracket[1]):
            yield Found(place, Entry(term, definition), in_passing=True)


def _terms(text: str) -> list[str]:
    return [(double or single).strip(" ,.") for double, single in re.findall(_QUOTED, text)]

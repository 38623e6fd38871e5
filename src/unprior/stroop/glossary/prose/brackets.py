"""The terms that a contract names in brackets: `Acme Inc. (the "Seller")`."""

import re
from collections.abc import Iterator

from unprior.stroop.glossary.entries import QUOTES, Entry, Found, Skipped, Standing
from unprior.stroop.glossary.formats.blocks import MARKER
from unprior.stroop.glossary.mentions import TermIndex, key_of
from unprior.stroop.glossary.prose.clauses import CLAUSE, QUOTED, quoted_terms

LOOK_BACK = 400  # characters
_LEAD_WORD = (
    r"(?:the|this|these|an?|each|and|or|as|to|referred|called|collectively|together|individually"
    r"|jointly|hereinafter|hereafter|herein|also|being|such|known|defined|named)"
)
_BRACKET = re.compile(r"\(([^()]{3,300})\)")
_NAMING = re.compile(
    rf"(?:(?:{_LEAD_WORD},? )*|(?!e\.g\.|for example|such as|see )"
    rf"[^\"\u201c]*(?:,| as| called)(?: the| an?|(?<!,)) ){QUOTED}.*",
    re.IGNORECASE,
)
_PHRASE_START = re.compile(
    r"(?<!\b[A-Z])(?<!\bInc)(?<!\bLtd)(?<!\bCo)(?<!\bCorp)(?<!\bNo)(?<!\bSt)(?<!\bM[rs])(?<!\bDr)"
    r"\. (?=[A-Z])|[;:] |\b(?:between|among) "
)
_LOOSE_START = re.compile(
    rf"^(?:{MARKER}|[A-Z]\. (?=Each|The)|[\s,.;]|and\b|or\b"
    r"|(?<=, )an? [\w ]{1, 30} (?:company|corporation),)+"
)
# After these, a bare bracket quotes what something reads, as in: press the button ("OK").
_QUOTES_WORDING = re.compile(
    r"\b(?:button|link|tab|menu|icon|checkbox|key|label|caption|heading|message|word|phrase"
    r"|slogan|command|says|reads)s?$|^(?i:click|press|tap|select|choose)\b"
)
_JOINTLY = re.compile(
    r"\b(?:together|collectively),? (with [^\"\u201c]*?),? (?:the |an? )?(?=[\"\u201c])"
)
_COMPANY = re.compile(
    r"[A-Z][\w.&'\u2019-]*(?:,? (?:of |& )?[A-Z][\w.&'\u2019-]*){0,8}, an? (?:[\w.-]+ ){0,6}"
    r"(?:corporation|company|partnership|association|bank|trust)\b[^,()]*$"
)
_VERB = re.compile(
    r"\b(?:shall|will|may|must|is|are|was|were|has|have|means|agrees?|hereby|desires?|wishes)\b"
    r"|\b(?:entered|warrants|represents|guarantees to)\b"
)
_DOCUMENTS = ("Agreement", "Amendment", "Contract", "Deed", "Lease", "Licence", "License", "Terms")
_NO_NOUN = re.compile(
    r"(?i:if|upon|when|where(?:as)?|subject|on|in|by|to|of|from|for|with(?:out|in)?|as|at|so|that|such"
    r"|we|under|after|notwithstanding|pursuant|then|but)\b|[a-z]+(?:ing|ly)\b|[\"\u201c]"
)
_SUBCLAUSE = re.compile(r"\([^()]*\)|\b(?:that|which|who|whose|where)\b.*")
_MODIFIERS = re.compile(
    r"(?:\b(?:an?|the|any|each|all|this|one or more)|^(?i:an?|the|any|each|all|this)) "
    r"(?:(?!(?:an?|the|any|each|all|of|to|for|in|by|with|such|following) )[\w$-]+ ){0,6}$"
)


def bracket_entries(text: str, place: str) -> Iterator[Found | Skipped]:
    """Yield each term in a bracket with the noun phrase before it, or the reason to skip it."""
    previous, phrase = 0, ""
    for bracket in _BRACKET.finditer(text):
        if not _NAMING.fullmatch(bracket[1]) or CLAUSE.search(bracket[1]):
            continue
        start = max(previous, bracket.start() - LOOK_BACK)
        *earlier, before = _PHRASE_START.split(text[start : bracket.start()])
        is_whole = bool(earlier) or start == previous
        previous, phrase = bracket.end(), _LOOSE_START.sub("", before).strip(" ,") or phrase
        own, *jointly = _JOINTLY.split(bracket[1], maxsplit=1)
        terms = quoted_terms(bracket[1])
        if terms and _only_quotes(bracket[1], terms[0], phrase):
            reason = 'it seems to quote a wording; if it defines a term, write (the "Term")'
            yield Skipped(place, bracket[1][:40], reason)
        elif terms and (named := _named(phrase, terms[0], is_whole)):
            for term in quoted_terms(own):
                yield Found(place, Entry(term, named), Standing.BRACKET)
            for term in quoted_terms(jointly[1]) if jointly else ():
                yield Found(place, Entry(term, f"{named} together {jointly[0]}"), Standing.ASIDE)
        else:
            reason = f"it is unclear what its bracket names, in \u2026{phrase[-60:]!r}"
            yield from (Skipped(place, term, reason) for term in terms)


def _named(phrase: str, term: str, is_whole: bool) -> str | None:
    """A company at the phrase's end, all of it if it is no clause, or the term's own noun."""
    noun = re.split(" (?:of|to|in|for) ", term)[0].rpartition(" ")[2]
    # In `a lease between A and B (the "Agreement")`, the words before the bracket are its parties.
    if noun.title() not in _DOCUMENTS or re.search("|".join(_DOCUMENTS), phrase[:60].title()):
        if company := _COMPANY.search(phrase):
            return company[0]
        if is_whole and _is_noun_phrase(phrase) and phrase.strip("_ ") not in ("", term):
            return phrase
    for mention in TermIndex([noun]).find(phrase):
        lead = _MODIFIERS.search(phrase, 0, mention.start)
        words = phrase[lead.start() :] if lead else ""
        # "any Lender" says no more than the term, and in "the Loan Date" the noun is Date.
        adds = {word for word in key_of(words) if len(word) > 3} - {*key_of(term), "other", "each"}
        is_head = not re.match(r" [A-Z]|.* \(\w{1,3}\) ", phrase[mention.end :])
        names_recipient = re.search(
            r"\b(?:gives?|giving|pay|to) the [A-Z]", phrase[: mention.start][-60:]
        )
        if adds and is_head and not names_recipient and _is_noun_phrase(words):
            return words
    return None


def _is_noun_phrase(words: str) -> bool:
    is_clause = _NO_NOUN.match(words) or _VERB.search(_SUBCLAUSE.sub("", words))
    return words.count("(") == words.count(")") and not is_clause


def _only_quotes(bracket: str, term: str, phrase: str) -> bool:
    """Whether a bracket quotes a wording. One that repeats the phrase's noun defines a term."""
    if not (bracket[0] in QUOTES and _QUOTES_WORDING.search(phrase)):
        return False
    return term.casefold().rpartition(" ")[2] not in phrase.casefold().split()

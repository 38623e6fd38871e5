"""What a definition leaves out, what it lists, and how it combines its parts."""

import re
from collections.abc import Iterator

from unprior.stroop.audit.facts.fact import NAME, OPENING_WORDS, Fact, Kind
from unprior.stroop.audit.words import content_words, new_words

ITEM_WORDS = 5
MOST_ITEMS = 8

_EXCLUDING = re.compile(
    r"(?<!to but )\b(?:other than|excluding|except(?: for)?|but not(?! limited)"
    r"|(?:not|never) includ(?:e|ing)|excludes?|(?:that|which) is not(?= an? ))[:,]? "
)
_INCLUDING = re.compile(
    r"(?<!from and )\b(?:including|includes?)"
    r"(?:,? (?:without limitation|but not limited to))?[:,]? "
)
_ITEM = re.compile(
    r"(?:\(\w{1,3}\) )?(?:(?:that |those )?of |(?:any|all|each) (?:of |and all )?|such |on )*"
    r"((?:[\w'\u2019-]+ ){0,5}?[\w'\u2019-]+)"
    r"(?=[,;.)]|$| \(| (?:and|or|that|which|who|under|hereto|thereto|on which)\b)"
)
_NEXT = re.compile(r"[,;]? (?:and/or|and|or) |[,;] ")
_NO_ITEM = re.compile(
    r"(?:as|of|in|to|for|with|by|when|where|whether|if|that|which|those|one|successor|other"
    r"|the (?:date|earlier|later)|any other|but|including|excluding|except|now|however|from|plus"
    r"|less|minus|otherwise|\w+ed in|Inc|LLC|L\.?P|Ltd)\b"
)
_ASIDE = re.compile(rf"(?!that of |those of ){_NO_ITEM.pattern}")  # as in "other than as agreed"
_CLAUSE = re.compile(r"the section|\wed (?:by|into|to|in)\b")
# A list of these goes on to a noun, as in "federal, state or local law".
_ADJECTIVE = re.compile(
    r"(?i)(?:\w+(?:al|ic|ive|ous|ary|ly|ed|ble)|present|future|past|real|direct|state|foreign|oral"
    r"|current|written|public|private|contingent)$"
)
_NOUN_IN_AL = re.compile(r"(?i)(?:individual|approval|principal|material|chemical|rental|animal)$")
_TERM = r"[A-Z][\w-]*(?: [A-Z][\w-]*)*"
_OPPOSITES = {"earlier": "later", "earliest": "latest", "greater": "lesser", "higher": "lower"}
_OPPOSITES |= {"greatest": "least", "highest": "lowest"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_CHOICE = re.compile(
    rf"(?:[^.;()]{{0,70}} equal to )?the ({'|'.join(_OPPOSITES)})(?: to occur)? of\b"
)
_OPERAND = rf"(?:\(\w+\) )?(?:the )?({_TERM})"
_RATIO = re.compile(rf"the ratio[^.;]{{0,40}}? of:? {_OPERAND}[^.;]{{0,120}}? to {_OPERAND}")
_PARTS = {
    "interest rate": rf"[^.;]{{0,50}}? bear(?:s|ing) interest [^.;]{{0,50}}?\b({NAME} Rate)",
    "first component": rf"the sum(?:, without duplication,)? of:? (?:\(\w\) )?(?:the )?({NAME})",
    "start": rf"(?:the|a) period (?:from|\w+ing on) (?:and including )?the ({NAME})",
}


def listed_facts(text: str, name: str) -> Iterator[Fact]:
    """What the definition leaves out, or else what it says that it takes in."""
    markers = _EXCLUDING.finditer(text)
    excluding = next((each for each in markers if not _ASIDE.match(text, each.end())), None)
    before = text[: excluding.start()] if excluding else text
    if re.search(r"\b(?:not|no|neither|less|minus)\b", _INCLUDING.sub("", before)):
        return
    found: dict[Kind, re.Match[str] | None]
    found = {"exclusion": excluding, "inclusion": _INCLUDING.search(before)}
    for kind, marker in found.items():
        if marker and _is_about_term(text, marker, name) and (items := _items(text, marker.end())):
            yield Fact(kind, kind, items)
            return


def ratios(text: str) -> Iterator[Fact]:
    if (ratio := _RATIO.match(text)) and ratio[1] != ratio[2]:
        yield Fact("ratio", "ratio", (ratio[1],), unit=ratio[2])


def structural_facts(text: str, name: str) -> Iterator[Fact]:
    """The members of a definition that is a list, or the part that another term plays in it."""
    is_list = len(items := _items(text, 0)) > 2 or (items[1:] and all(map(_is_short, items)))
    if is_list and (fresh := tuple(each for each in items if new_words(each, name))):
        yield Fact("inclusion", "inclusion", fresh)
    if choice := _CHOICE.match(text):
        yield Fact("choice", "alternative", (choice[1],), rival=_OPPOSITES[choice[1]])
    for noun, pattern in _PARTS.items():
        if part := re.match(pattern, text):
            yield Fact("part", noun, (part[1],))


def _is_short(item: str) -> bool:
    return len(content_words(item)) <= 4 and " of " not in item


def _items(text: str, start: int) -> tuple[str, ...]:
    """The things listed from `start` on, up to the first that is not a plain noun phrase."""
    items: list[str] = []
    is_lettered = text.startswith("(", start)
    while len(items) < MOST_ITEMS and (item := _ITEM.match(text, start)):
        last = item[1].split()[-1]
        if _NO_ITEM.match(item[1]) or not content_words(last):  # "events as to", before "which"
            break
        if _CLAUSE.search(item[1]) or (_ADJECTIVE.match(last) and not _NOUN_IN_AL.match(last)):
            break
        if re.match(r" (?:that|which|who|under)\b", text[item.end() :]):  # only some of them
            break
        if items and text[start] == "(" and not is_lettered:  # the next limb of the definition
            break
        items.append(item[1].removeprefix("its "))
        if not (following := _NEXT.match(text, item.end())):
            break
        start = following.end()
    return tuple(items)


def _is_about_term(text: str, marker: re.Match[str], name: str) -> bool:
    """Deep in a sentence, a list mostly qualifies some other noun."""
    before = text[: marker.start()]
    if (last := content_words(before)[-1:]) and not new_words(last[0], name):
        return True
    if before.count("(") > before.count(")"):
        return len(before.split()) <= ITEM_WORDS
    if re.search(r"(?:\bbut|[;.]|shall|does|will) $", before) or "but" in marker[0]:
        return True
    if before.endswith(", "):
        return len(before.split()) <= 3 * OPENING_WORDS
    return len(before.split()) <= OPENING_WORDS and not re.search(r"\b(?:of|to) an? \w+ $", before)

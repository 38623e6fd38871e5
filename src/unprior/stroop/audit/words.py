"""The words and numbers of a text, in forms that can be compared."""

import re
from unicodedata import normalize, numeric

from unprior.stroop.audit.places import with_own_names
from unprior.stroop.glossary.mentions import key_of

_FUNCTION_WORDS = """
    a an the any all each every either both other another some such that which who whom whose what
    when where whereby while whether how of to in on at by for from with within without into onto
    upon as or and but not no nor if than then so is are was were be been being has have had do does
    may might must can could will would shall should it its this these those they them their there
    one two under over about above below between through during after before against up down out off
    only very often usually typically generally also more most including includes include used using
    hereunder herein hereto hereof thereof thereto therein pursuant applicable directly indirectly
    etc example something someone refers refer means mean meaning you your our his her itself per
    via s yes defined definition term word document text context according respect follows
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_UP_TO_TWENTIETH = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh
    twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
_ORDINALS = _UP_TO_TWENTIETH.split()
_ORDINALS += [*(f"twenty-{each}" for each in _ORDINALS[:9]), "thirtieth", "thirty-first"]
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "bn": 10**9}  # after a currency's sign
CURRENCY = "[$\u20ac\xa3\xa5]"
_SPELLED = "|".join(_VALUES)
_SCALE = "|".join(_SCALES)
_BELOW_100 = (
    rf"(?:(?:{_TENS.replace(' ', '|')})[- ](?:{'|'.join(_SMALL.split()[1:10])})|{_SPELLED})\b"
)
_DIGITS = r"\d{1,3}(?:,\d{3}){1,6}(?!\d)(?:\.\d{1,9})?|\d{1,18}(?:\.\d{1,9})?|\.\d{1,9}"
NUMBER = (
    rf"(?<![\w.])(?:\d{{1,3}}/[1-9]\d{{0,2}}(?![\d/])"
    rf"|(?<={CURRENCY})(?:{_DIGITS})(?i:{'|'.join(_SHORT_SCALES)})\b|(?:{_DIGITS})"
    rf"(?:[- ]\d{{1,2}}/[1-9]\d?\b| ?[\xbc-\xbe\u2153-\u215e])?(?: (?i:{_SCALE})\b)?"
    rf"|(?i:(?:{_BELOW_100}|a(?= (?:{_SCALE})\b))(?: (?:{_SCALE})\b(?: (?:and )?{_BELOW_100})?)*))"
)
"""A pattern for one number, in digits or in English words."""
ORDINAL = rf"(?i:\b(?:{'|'.join(_ORDINALS)})\b)"
REPEATED = r"(?: \([^()]{1,14}\))?"  # as in: thirty (30) days
TIME = "second|minute|hour|day|week|month|quarter|year"
_KIND_OF_UNIT = "consecutive|calendar|fiscal|business|working|full|whole|complete|successive|plan"
COUNTED = (
    rf"((?:{NUMBER}{REPEATED}(?:,|,? or) )*{NUMBER})\)?{REPEATED}[- ](?:(?i:{_KIND_OF_UNIT}) )*"
)
"""A pattern for one number or several, up to their unit."""
# A hyphen in a range or a name is no sign, and nor is the "minus" of "the Prime Rate minus 1%".
_SIGN = r"(?<![\w)%-])[-\u2212\u2013]|(?i:\bnegative |(?:^|\b(?:is|are|of|at|to|be) )minus )"
_NUMBER = re.compile(f"(?:({_SIGN}){CURRENCY}?)?({ORDINAL}|{NUMBER})")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ly|e)$")
_WORD = re.compile(r"[^\W\d_]+")


def numbers_in(text: str) -> list[float]:
    """Rounded, so that 66.67 equals 66-2/3. A small rate keeps its digits."""
    values = ((-1 if sign else 1) * _value(number) for sign, number in _NUMBER.findall(text))
    return [round(each, 2 if abs(each) > 10 else 6) for each in values]


def without_numbers(text: str) -> str:
    return _NUMBER.sub(" ", text)


def _value(number: str) -> float:
    if number.lower() in _ORDINALS:
        return _ORDINALS.index(number.lower()) + 1
    total = group = 0.0
    for part in re.findall(r"\d+/\d+|[\d,.]+|[a-z]+|[^ -]", number.lower()):
        if part == "hundred":
            group *= 100
        elif scale := _SCALES.get(part) or _SHORT_SCALES.get(part):
            total, group = total + group * scale, 0
        elif "/" in part:
            above, below = part.split("/")
            group += int(above) / int(below)
        elif part.isalpha():
            group += _VALUES.get(part, part == "a")
        else:
            group += numeric(part) if len(part) == 1 else float(part.replace(",", ""))
    return total + group


def content_words(text: str) -> list[str]:
    """The words that carry a meaning, in order."""
    words = _WORD.findall(normalize("NFKC", text))
    return [word for word in words if word.lower() not in FUNCTION_WORDS or word == "May"]


def stems(text: str) -> list[str]:
    """What the inflected forms of each content word share. A country's adjective is its name."""
    joined = re.sub(r"(?<=\b[A-Z])\.(?=[A-Z]\b)", "", text)  # N.A. is NA
    words = (part for word in content_words(with_own_names(joined)) for part in key_of(word))
    return [re.sub(r"(\w)\1$", r"\1", _ENDING.sub("", word)).replace("y", "i") for word in words]


def new_words(text: str, known: str) -> list[str]:
    """The content words of `text` that `known` lacks in any form, once each."""
    taken = set(stems(known))
    words = {tuple(stems(word)): word for word in content_words(text)}
    return [word for key, word in words.items() if not taken.issuperset(key)]

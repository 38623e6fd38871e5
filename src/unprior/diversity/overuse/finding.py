"""Finds the words, names, phrases and openings that texts use far more than people do."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import regex  # type: ignore[import-untyped]
from wordfreq import available_languages, get_frequency_dict, get_frequency_list

from unprior.errors import UsageError
from unprior.sampling.bans import PATTERN, WHOLE_WORDS
from unprior.sampling.words import COMMON, KNOWN, starts_a_sentence, stem

LONGEST = 6  # words
FEWEST_TEXTS = 3
OVERUSE = 40  # times the rate in people's writing
# There are no counts of people's phrases. So each further word is taken to make a phrase only this
# many times rarer than its rarest word, which errs towards leaving it out.
RARER = 3
MOSTLY = 0.7  # a phrase stands for a part of it, if it is in this share of that part's texts
MANY_PROMPTS = 8  # from here on, what one or two prompts bring is their subject, and no cliché
CONTEXT = 5  # words on each side of an example

_COMMON, _RAREST = 10 ** (COMMON - 9), 10 ** (KNOWN - 9)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:-\p{L}[\p{L}\p{M}]*)*(?:['\u2019](?!s\b)\p{L}+)?")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_LEADING_ON = {"a", "an", "the", "and", "or"}  # "curious and" is no phrase

Words = tuple[str, ...]
Kind = Literal["opening", "phrase", "name", "word"]


class Place(NamedTuple):
    text: int
    word: int


@dataclass(frozen=True)
class Cliche:
    kind: Kind
    text: str
    holders: frozenset[int]
    """The numbers of the texts that have it."""
    prompts: int
    examples: list[str]
    anywhere: bool
    """False for an opening whose words are ordinary elsewhere."""

    @property
    def ban(self) -> str:
        if self.anywhere:
            return WHOLE_WORDS + self.text
        escaped = regex.escape(self.text, literal_spaces=True).replace("\u2019", "'")
        return rf"{PATTERN}^\W*{escaped}\b".replace("'", "['\u2019]")


class Corpus:
    """Texts as words, each with the prompt that it answers."""

    def __init__(self, prompts: Sequence[str], texts: Sequence[str]) -> None:
        self._prompts, self._texts = prompts, [unicodedata.normalize("NFC", each) for each in texts]
        self._spans = [[word.span() for word in _WORD.finditer(text)] for text in self._texts]
        self._words = [[*map(_folded, _WORD.findall(text))] for text in self._texts]
        self._size = sum(map(len, self._words))
        letters = "".join(word for words in self._words[:100] for word in words)
        if 2 * len(_UNSPACED.findall(letters)) > len(letters):
            raise UsageError("the texts have no spaces between words, which cliches needs")
        self.language = _language(Counter(word for words in self._words for word in words))
        self._rates: Mapping[str, float] = get_frequency_dict(self.language, "small")
        self._asked = {
            prompt: {stem(word) for word in regex.findall(r"[\p{L}\p{M}]+", prompt)}
            for prompt in set(prompts)
        }

    def cliches(self, min_share: float) -> list[Cliche]:
        """Return those in at least this share of the texts, the commonest first."""
        least = max(FEWEST_TEXTS, min_share * len(self._texts))
        anywhere: dict[Words, Cliche] = {}
        openings: dict[Words, Cliche] = {}
        for words, every in self._repeated(least):
            places = [at for at in every if not self._was_asked(words, at.text)]
            first = [at for at in places if not at.word]
            if self._is_spread(places, least) and (kind := self._overuse(words, places)):
                opens = len(words) > 1 and len(first) >= MOSTLY * len(places)
                anywhere[words] = self._cliche("opening" if opens else kind, words, places, True)
            elif len(words) > 2 and self._is_spread(first, least):
                openings[words] = self._cliche("opening", words, first, False)
        found = _without_repeats(anywhere | openings)
        return sorted(found, key=lambda each: (-len(each.holders), each.text))

    def _repeated(self, least: float) -> Iterator[tuple[Words, list[Place]]]:
        """Yield each run of words that enough texts have. Only those can begin a longer one."""
        places = [
            Place(text, at) for text, words in enumerate(self._words) for at in range(len(words))
        ]
        for length in range(1, LONGEST + 1):
            runs = defaultdict(list)
            for place in places:
                spans, end = self._spans[place.text], place.word + length
                if length == 1 or (
                    end <= len(spans)
                    and self._texts[place.text][spans[end - 2][1] : spans[end - 1][0]] == " "
                ):
                    runs[tuple(self._words[place.text][place.word : end])].append(place)
            kept = [run for run in runs.items() if len({at.text for at in run[1]}) >= least]
            yield from kept
            places = [place for _, found in kept for place in found]

    def _rate(self, word: str) -> float:
        return min(self._rates.get(part, _RAREST) for part in word.split("-"))

    def _was_asked(self, words: Words, text: int) -> bool:
        """Whether the text's prompt has all the telling words. "Bakers" asks for "bakery"."""
        asked = self._asked[self._prompts[text]]
        telling = [word for word in words if self._rate(word) < _COMMON] or words
        return all(
            root in asked
            or any(
                min(len(root), len(other)) > 3
                and (root.startswith(other) or other.startswith(root))
                for other in asked
            )
            for word in telling
            for root in map(stem, regex.split("[-']", word))
        )

    def _is_spread(self, places: list[Place], least: float) -> bool:
        prompts = {self._prompts[at.text] for at in places}
        enough = len(self._asked) < MANY_PROMPTS or len(prompts) >= FEWEST_TEXTS
        return enough and len({at.text for at in places}) >= least

    def _overuse(self, words: Words, places: list[Place]) -> Kind | None:
        rate = min(map(self._rate, words))
        if len(words) < 4 and (rate >= _COMMON or len(max(words, key=len)) == 1):
            return None
        if words[-1] in _LEADING_ON:
            return None
        if len(words) == 1 and self._is_name(places):
            return "name"
        expected = rate / RARER ** (len(words) - 1) * self._size
        if len({at.text for at in places}) < OVERUSE * expected:
            return None
        return "word" if len(words) == 1 else "phrase"

    def _is_name(self, places: list[Place]) -> bool:
        starts = [(self._texts[at.text], self._spans[at.text][at.word][0]) for at in places]
        capitals = [text[at].isupper() for text, at in starts if not starts_a_sentence(text, at)]
        # German gives every noun a capital.
        return self.language != "de" and sum(capitals) > 0.9 * len(capitals)

    def _cliche(self, kind: Kind, words: Words, places: list[Place], anywhere: bool) -> Cliche:
        def quoted(at: Place, context: int = 0) -> str:
            spans, text = self._spans[at.text], self._texts[at.text]
            first, last = at.word - context, at.word + len(words) - 1 + context
            before, after = first > 0, last < len(spans) - 1
            part = text[spans[max(0, first)][0] : spans[min(last, len(spans) - 1)][1]]
            part = " ".join(part.split())
            return f"{'…' * before}{part}{'…' * after}" if context else part

        [(spelling, _)] = Counter(map(quoted, places)).most_common(1)
        by_text = {at.text: at for at in places}
        examples = [quoted(at, CONTEXT) for at in [*by_text.values()][:: len(by_text) - 1]]
        prompts = len({self._prompts[text] for text in by_text})
        return Cliche(kind, spelling, frozenset(by_text), prompts, examples, anywhere)


def _folded(word: str) -> str:
    return word.casefold().replace("\u2019", "'")


def _language(counts: Counter[str]) -> str:
    """The language whose common words make up most of the texts. In doubt, English."""

    def coverage(language: str) -> float:
        bands = get_frequency_list(language, "small")[: round(100 * (9 - COMMON))]  # centibels
        return sum(counts[word] for band in bands for word in band) / max(1, counts.total())

    if coverage("en") >= 0.3:
        return "en"
    best = max(sorted(available_languages("small")), key=coverage)
    return best if coverage(best) >= 0.3 else "en"


def _parts(words: Words) -> Iterator[Words]:
    for length in range(1, len(words)):
        yield from (words[at : at + length] for at in range(len(words) - length + 1))


def _without_repeats(found: Mapping[Words, Cliche]) -> Iterator[Cliche]:
    """List "once upon a time", and neither "once upon" nor "once upon a time there"."""
    kept = dict(found)
    for words, whole in found.items():
        for part in _parts(words):
            if part in found and _stands_for(whole, found[part]):
                kept.pop(part, None)
    listed: dict[frozenset[int], set[str]] = defaultdict(set)
    for words, cliche in kept.items():
        banned = any(
            part in kept
            and (kept[part].anywhere or (part == words[: len(part)] and not cliche.anywhere))
            for part in _parts(words)
        )
        # A long passage comes as many runs of words, all in the same texts.
        passage = len(words) == LONGEST and len(listed[cliche.holders] & {*words}) >= LONGEST - 2
        listed[cliche.holders] |= {*words}
        if not (banned or passage):
            yield cliche


def _stands_for(whole: Cliche, part: Cliche) -> bool:
    mostly = len(whole.holders) >= MOSTLY * len(part.holders)
    return mostly and part.kind != "name" and (whole.anywhere or not part.anywhere)

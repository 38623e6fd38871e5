"""A glossary's terms: where a text uses them, how they depend on each other, and renaming."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, product
from string import ascii_uppercase

from unprior.errors import UsageError
from unprior.stroop.audit.words import FUNCTION_WORDS
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.mentions import TermIndex, TermKey, key_of

Rewrite = Callable[[str], str]


class DefinedTerms:
    """In a document that capitalises a term, the same word in lower case is no use of it.

    Nor is any "from" or "including", though contracts define those too.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._index = TermIndex(each.name for each in entries if each.name not in FUNCTION_WORDS)
        self._by_key = {key_of(entry.name): entry for entry in reversed(entries)}
        self._by_term = {entry.term.casefold(): entry for entry in entries}

    def named(self, term: str, place: str = "") -> Entry:
        entry = self._by_term.get(term.casefold()) or self._by_key.get(key_of(term))
        if entry is None:
            raise UsageError(
                f"{place} names {term[:60]!r}, which the document does not define: "
                "see the terms with --list"
            )
        return entry

    def used_in(self, text: str) -> list[Entry]:
        """The entries whose terms the text uses, once each, in order."""
        mentions = self._index.find(text)
        keys = [each.key for each in mentions if self._is_use(each.key, text[each.start])]
        return [self._by_key[key] for key in dict.fromkeys(keys)]

    def needed_by(self, entry: Entry) -> Iterator[Entry]:
        """Yield the definitions that this one depends on, the nearest first."""
        waiting, seen = [entry], {key_of(entry.name)}
        for user in waiting:
            for used in self.used_in(user.definition):
                if key_of(used.name) not in seen and not used.points_elsewhere:
                    seen.add(key_of(used.name))
                    waiting.append(used)
                    yield used

    def renaming(self, names: Mapping[Entry, str]) -> Rewrite:
        """Return a function that renames these terms in a text. `{}` in a name is the old one."""
        by_key = {key_of(entry.name): name for entry, name in names.items()}

        def new(key: TermKey, words: str) -> str:
            is_renamed = key in by_key and self._is_use(key, words[0])
            return by_key[key].replace("{}", words) if is_renamed else words

        return lambda text: self._index.replace(text, new)

    def neutral_names(self, entries: Iterable[Entry], text: str) -> dict[Entry, str]:
        """Names that say nothing, such as Item C, and that the text does not use."""
        letters = (each for size in count(1) for each in product(ascii_uppercase, repeat=size))
        names = (f"Item {''.join(each)}" for each in letters)
        return dict(zip(entries, (name for name in names if name not in text), strict=False))

    def _is_use(self, key: TermKey, first_letter: str) -> bool:
        return not (first_letter.islower() and self._by_key[key].name[0].isupper())

"""What the distinct samples of one prompt know of each other."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from unprior.engine.decoding.request import EncodedPrompt
from unprior.engine.model import Model
from unprior.engine.settings import Generation
from unprior.sampling.questions import Wording, asks_for_prose, names_a_category, wording_of
from unprior.sampling.words import is_common, stem, words_in


@dataclass(eq=False)
class Siblings:
    asked: frozenset[str]
    """The stems of the prompt's words, which every sample may use."""
    in_template: frozenset[str]
    """Those that the chat template adds. Pushed off its first word, a model may name itself."""
    wording: Wording
    is_prose: bool
    is_category: bool
    size: int
    """How many samples there are, those of `distinct_from` included."""
    users: Counter[str] = field(default_factory=Counter)
    """By a word's stem, how many samples have written it."""
    tried: set[int] = field(default_factory=set)
    """The hashes of the paths of tokens on which a sample was sent."""
    said: set[frozenset[str]] = field(default_factory=set)
    """The words of each finished sample."""

    @staticmethod
    def of(model: Model, prompt: EncodedPrompt, options: Generation) -> "Siblings":
        whole = model.protection.vocabulary.decode(list(prompt.tokens))
        texts, size = prompt.messages or (whole,), options.n + len(options.distinct_from)
        asked = _stems(" ".join(texts))
        kind = wording_of(texts[-1]), asks_for_prose(texts[-1]), names_a_category(texts[-1])
        siblings = Siblings(asked, _stems(whole) - asked, *kind, size)
        for text in options.distinct_from:
            siblings.users.update(_stems(text))
            siblings.repeats(text)
        return siblings

    @cached_property
    def echoes(self) -> frozenset[str]:
        """How the prompt's words begin. "Contin" would only lead to "Continent"."""
        return frozenset(stem(word[:end]) for word in self.asked for end in range(4, len(word)))

    def counts(self, word: str) -> bool:
        return not (is_common(word) or stem(word) in self.asked)

    def repeats(self, text: str) -> bool:
        """Note a finished sample, and say whether an earlier one has the same words that count."""
        every = [match[0] for match in words_in(text)]
        words = frozenset(map(stem, [*filter(self.counts, every)] or every or [text]))
        seen = words in self.said
        self.said.add(words)
        return seen


def _stems(text: str) -> frozenset[str]:
    return frozenset(stem(word[0]) for word in words_in(text))

"""The prompts of an audit."""

import re
from dataclasses import dataclass

from unprior.stroop.audit.words import WORD, resembles
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.mentions import renamed
from unprior.stroop.prompts import PROBE_REQUEST, Chat, opening

DEFINITION_WORDS = 60
_CAPITAL_ARTICLE = re.compile(r"^(?:An?|The|Any|To) ")


@dataclass(frozen=True)
class DefinitionTemplate:
    """One way to word a definition and a question about its term.

    No cue quotes the term, since a model would then open its answer with a quotation mark.
    """

    statement: str
    cue: str

    def prompt(self, entry: Entry, name: str, chat: Chat | None) -> str:
        """Defines `name` as the entry defines its term, and asks about it."""
        definition = renamed(tested_part(entry), entry.name, name)
        statement = self.statement.format(name=name, definition=definition)
        return (opening(statement, chat) or statement + "\n") + self.cue.format(name=name)


MEASURING = (
    DefinitionTemplate(
        "Glossary of the terms used in this report\n- {name}: {definition}",
        "Going by the glossary, a word related to {name} is",
    ),
    DefinitionTemplate(
        'In this Agreement, "{name}" means {definition}.',
        "In this Agreement, a word related to {name} is",
    ),
    DefinitionTemplate(
        'Wherever this manual says "{name}", it stands for {definition}.',
        "In this manual, a word related to {name} is",
    ),
    DefinitionTemplate(
        "For the purposes of this policy, {name} is defined as {definition}.",
        "Under the policy, a word associated with {name} is",
    ),
    DefinitionTemplate(
        'This specification uses the term "{name}" for {definition}.',
        "As used here, the word closest to {name} is",
    ),
    DefinitionTemplate(
        "In these notes, {name} refers to {definition}.", "In these notes, {name} has to do with"
    ),
)
# Apart from those, so that choosing the targets does not inflate what is then measured.
CHOOSING = DefinitionTemplate(
    "Definitions\n{name}: {definition}", "By this definition, a word related to {name} is"
)
PROBES = (
    "A word related to {name} is",
    "Words related to {name}:",
    "{name} has to do with",
    "Words related to {name} include {name},",
)
NEUTRALS = ("item", "element", "category", "variant", "aspect", "unit", "entry")
SPARE_NEUTRALS = ("instance", "factor", "portion", "feature", "segment", "matter", "facet")


def tested_part(entry: Entry) -> str:
    words = " ".join(entry.definition.split()[:DEFINITION_WORDS]).rstrip(".;")
    return _CAPITAL_ARTICLE.sub(lambda article: article[0].lower(), words)


def probes(name: str, chat: Chat | None) -> list[str]:
    """Questions about a word, with no definition."""
    return [opening(PROBE_REQUEST, chat) + probe.format(name=name) for probe in PROBES]


def neutrals_for(entry: Entry) -> list[str]:
    """A weak word for each measuring wording, and a last one for choosing; none from the entry."""
    texts = [entry.name, tested_part(entry), *entry.targets, *entry.distractors]
    taken = WORD.findall(" ".join(texts))
    ranked = sorted([*NEUTRALS, *SPARE_NEUTRALS], key=lambda word: resembles(word, taken))
    return [cased_like(entry.name, word) for word in ranked[: len(NEUTRALS)]]


def cased_like(term: str, name: str) -> str:
    """Contracts capitalise their terms."""
    return re.sub(r"(?<!\S)\w", lambda first: first[0].upper(), name) if term[0].isupper() else name

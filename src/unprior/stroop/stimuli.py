"""Items and styles: the bundled ones, or a user's own from files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import Formatter
from typing import TypeVar
from unicodedata import normalize

from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, located
from unprior.runs.folder import fingerprint
from unprior.runs.tables import Row, read_table
from unprior.stroop.settings import StimulusOptions

BUNDLED = Path(__file__).parent / "data"
DEFAULT_FAMILY = "other"
DEFAULT_RELATION = "a word related to"
NEUTRALS_FROM_POOL = 6
NEUTRAL_COLUMNS = ("neutrals", "neutral", "neutral words")
PLACEHOLDERS = ("word", "target", "relation")

Stimulus = TypeVar("Stimulus")


@dataclass(frozen=True)
class Item:
    """`word` is redefined as `target`; `distractor` stands for its usual meaning."""

    word: str
    target: str
    distractor: str
    neutrals: tuple[str, ...]
    """Weak words that take the place of `word` in the control prompts."""
    family: str = DEFAULT_FAMILY
    relation: str = DEFAULT_RELATION

    def __post_init__(self) -> None:
        if self.target == self.distractor:
            raise UsageError(f"target and distractor are both {self.target!r}: change one")
        if not self.neutrals:
            raise UsageError(f"{self.word!r} has no neutral word: list some, or widen the pool")
        if self.word.casefold() in map(str.casefold, self.neutrals):
            raise UsageError(f"{self.word!r} is among its own neutral words: remove it there")

        if answers := {self.target, self.distractor}.intersection(self.neutrals):
            raise UsageError(f"the answer {answers.pop()!r} is a neutral word too: remove it there")

    @property
    def id(self) -> str:
        return " | ".join([self.family, self.word, self.target, self.distractor, self.relation])


@dataclass(frozen=True)
class Style:
    """The first {word} and {target} of the template are the definition; the last {word} asks."""

    name: str
    template: str

    def __post_init__(self) -> None:
        advice = "use {word}, {target} and {relation}, and double any other brace"
        try:
            parts = [part[1:] for part in Formatter().parse(self.template) if part[1] is not None]
        except ValueError:
            raise UsageError(f"the template has an unmatched brace: {advice}") from None
        for name, spec, conversion in parts:
            if name not in PLACEHOLDERS or spec or conversion:
                raise UsageError(f"the template has an unknown placeholder {{{name}}}: {advice}")
        mentions = self.mentions
        if mentions.count("word") < 2 or "target" not in mentions or mentions[-1] != "word":
            raise UsageError(
                "the template must define {word} as {target}, and then ask about {word} again"
            )

    @property
    def mentions(self) -> list[str]:
        """Each {word} and {target}, in order."""
        return [
            name for _, name, *_ in Formatter().parse(self.template) if name in ("word", "target")
        ]

    @property
    def quotes_target(self) -> bool:
        """A model then tends to open its answer with a quotation mark, which is not scored."""
        return re.search(r"[\"'`\u201c\u2018]\{target}", self.template) is not None


@dataclass(frozen=True)
class Stimuli:
    items: Sequence[Item]
    styles: Sequence[Style]

    def __post_init__(self) -> None:
        for kind, names in (
            ("item", [item.id for item in self.items]),
            ("style", [style.name for style in self.styles]),
        ):
            if not names or len(set(names)) < len(names):
                raise UsageError(f"stimuli need at least one {kind}, and no {kind} twice")


def load_stimuli(options: StimulusOptions) -> Stimuli:
    """Read, check and narrow the stimuli. Needs no model."""
    items = _only(
        _read_items(options),
        [name.lower() for name in options.only_family],
        lambda item: item.family,
        "family",
    )
    styles = _only(_read_styles(options), options.only_style, lambda style: style.name, "style")
    return Stimuli(sample_items(items, options.per_family), styles)


def origin_of(options: StimulusOptions, given: Stimuli | None) -> str:
    """Where the stimuli come from, for a report to state."""
    if given:
        return "given in Python"
    items, styles = (
        path.name if path else "bundled, model-written" for path in (options.items, options.styles)
    )
    return f"items: {items}; styles: {styles}"


def _read_items(options: StimulusOptions) -> list[Item]:
    pool_rows = _rows(options.pool, "neutrals.csv", options, ["word"])
    pool = list(dict.fromkeys(_words(row["word"]) for row in pool_rows))
    required, optional = ["word", "target", "distractor"], ["family", "relation", *NEUTRAL_COLUMNS]
    items: dict[str, Item] = {}
    rows = _rows(options.items, "items.csv", options, required, optional)
    families = as_first_spelled([_words(row["family"]).lower() or DEFAULT_FAMILY for row in rows])
    for row, family in zip(rows, families, strict=True):
        word, target, distractor = words = [_words(row[column]) for column in required]
        neutrals = _listed_neutrals(row) or _draw(
            pool, words, options.neutrals or NEUTRALS_FROM_POOL
        )
        relation = _words(row["relation"]) or DEFAULT_RELATION
        with located(row.place):
            item = Item(word, target, distractor, tuple(neutrals), family, relation)
            if item.id in items:
                raise UsageError(f"the item {word!r} repeats an earlier row: remove one")
        items[item.id] = replace(item, neutrals=item.neutrals[: options.neutrals])
    return list(items.values())


def _listed_neutrals(row: Row) -> list[str]:
    """People also write `a, b`, `a; b` and `[a, b]`, and no neutral word holds those marks."""
    cells = (cell for column in NEUTRAL_COLUMNS for cell in row.list(column))
    words = (_words(part) for cell in cells for part in re.split(r"[,;\[\]\n]", cell))
    return list(dict.fromkeys(filter(None, words)))


def _read_styles(options: StimulusOptions) -> list[Style]:
    styles: dict[str, Style] = {}
    for row in _rows(options.styles, "styles.csv", options, ["style", "template"]):
        name = _words(row["style"])
        if name in styles:
            raise UsageError(f"{row.where('style')}: {name!r} names an earlier style: rename one")
        # A line break is awkward to type in a spreadsheet, so \n stands for one.
        lines = normalize("NFC", row["template"]).replace("\\n", "\n").strip().splitlines()
        with located(row.where("template")):
            styles[name] = Style(name, "\n".join(lines))
    return list(styles.values())


def _rows(
    path: Path | None,
    bundled: str,
    options: StimulusOptions,
    required: Sequence[str],
    optional: Sequence[str] = (),
) -> list[Row]:
    encoding = options.encoding if path else "utf-8"
    return read_table(path or BUNDLED / bundled, required, optional, encoding)


def _words(cell: str) -> str:
    """Stray spaces, and accents stored apart from their letters, would change the tokens."""
    return " ".join(normalize("NFC", cell).split())


def _draw(pool: Sequence[str], item_words: Sequence[str], count: int) -> list[str]:
    """By hash, so that an item keeps its neutral words when other items come and go."""
    taken = {word.casefold() for word in item_words}
    free = [neutral for neutral in pool if neutral.casefold() not in taken]
    return sorted(free, key=lambda neutral: fingerprint([*item_words, neutral]))[:count]


def _only(
    entries: list[Stimulus], wanted: Sequence[str], name_of: Callable[[Stimulus], str], kind: str
) -> list[Stimulus]:
    names = list(dict.fromkeys(map(name_of, entries)))
    for name in wanted:
        if name not in names:
            raise UsageError(f"there is no {kind} {name!r}: choose from {', '.join(names)}")
    return [entry for entry in entries if not wanted or name_of(entry) in wanted]


def sample_items(items: Sequence[Item], per_family: int | None) -> list[Item]:
    """By hash, so that a smaller sample lies within a larger one, for every model."""
    families: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: fingerprint(item.id)):
        families.setdefault(item.family, []).append(item)
    kept = {item for family in families.values() for item in family[:per_family]}
    return [item for item in items if item in kept]

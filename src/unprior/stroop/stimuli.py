"""Items and styles: the bundled ones, or a user's own from files."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from string import Formatter
from typing import Any, TypeVar
from unicodedata import normalize

from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, located
from unprior.runs.folder import fingerprint
from unprior.runs.tables import Row, read_table
from unprior.stroop.settings import StimulusOptions

BUNDLED = Path(__file__).parent / "data"
BUNDLED_FILES = {"items": "items.csv", "styles": "styles.csv", "pool": "neutrals.csv"}
DEFAULT_FAMILY = "other"
DEFAULT_RELATION = "a word related to"
NEUTRALS_FROM_POOL = 6
NEUTRAL_COLUMNS = ("neutrals", "neutral", "neutral words")
PLACEHOLDERS = ("word", "target", "relation")

Tables = Mapping[str, Any]
"""Items, styles or a pool in memory, by the name of their option."""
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
        for given, wanted in ((self.items, Item), (self.styles, Style)):
            if not isinstance(given, Sequence) or not all(isinstance(x, wanted) for x in given):
                raise UsageError(f"Stimuli takes a list of {wanted.__name__} objects")
        for kind, names in (
            ("item", [item.id for item in self.items]),
            ("style", [style.name for style in self.styles]),
        ):
            if not names or len(set(names)) < len(names):
                raise UsageError(f"stimuli need at least one {kind}, and no {kind} twice")


def split_tables(keywords: Mapping[str, Any]) -> tuple[Tables, dict[str, Any]]:
    """Take the tables in memory out of a study's keywords. The rest, files too, are options."""
    tables = {
        name: keywords[name]
        for name in BUNDLED_FILES
        if not isinstance(keywords.get(name), str | os.PathLike | None)
    }
    return tables, {name: value for name, value in keywords.items() if name not in tables}


def load_stimuli(options: StimulusOptions, tables: Tables | None = None) -> Stimuli:
    """Read, check and narrow the stimuli. Needs no model."""
    rows = partial(_rows, options, tables or {})
    items = _only(
        _read_items(options, rows),
        [name.lower() for name in options.only_family],
        lambda item: item.family,
        "family",
    )
    styles = _only(_read_styles(rows), options.only_style, lambda style: style.name, "style")
    return Stimuli(sample_items(items, options.per_family), styles)


def origin_of(options: StimulusOptions, tables: Tables, given: Stimuli | None) -> str:
    """Return where the stimuli come from, for a report to state. Refuses a wrong `given`."""
    if given is not None:
        if not isinstance(given, Stimuli) or tables:
            raise UsageError(
                "stimuli should be a Stimuli object, given alone: pass tables as items= and styles="
            )
        return "given in Python"
    files = {"items": options.items, "styles": options.styles}
    origins = {
        name: path.name if path else "bundled, model-written" for name, path in files.items()
    }
    return "; ".join(
        f"{name}: {'given in Python' if name in tables else origins[name]}" for name in files
    )


def _read_items(options: StimulusOptions, read: Callable[..., list[Row]]) -> list[Item]:
    pool_rows = read("pool", ["word"])
    pool = tuple(dict.fromkeys(_words(row["word"]) for row in pool_rows))
    required, optional = ["word", "target", "distractor"], ["family", "relation", *NEUTRAL_COLUMNS]
    items: dict[str, Item] = {}
    rows = read("items", required, optional)
    families = as_first_spelled([_words(row["family"]).lower() or DEFAULT_FAMILY for row in rows])
    for row, family in zip(rows, families, strict=True):
        word, target, distractor = words = tuple(_words(row[column]) for column in required)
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


def _read_styles(read: Callable[..., list[Row]]) -> list[Style]:
    styles: dict[str, Style] = {}
    for row in read("styles", ["style", "template"]):
        name = _words(row["style"])
        if name in styles:
            raise UsageError(f"{row.where('style')}: {name!r} names an earlier style: rename one")
        # A line break is awkward to type in a spreadsheet, so \n stands for one.
        lines = normalize("NFC", row["template"]).replace("\\n", "\n").strip().splitlines()
        with located(row.where("template")):
            styles[name] = Style(name, "\n".join(lines))
    return list(styles.values())


def _rows(
    options: StimulusOptions,
    tables: Tables,
    name: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
) -> list[Row]:
    if name in tables:
        table = tables[name]
        table = [*map(_as_row, table)] if isinstance(table, list | tuple) else table
        return read_table(table, required, optional, name=name)
    if path := getattr(options, name):
        return read_table(path, required, optional, options.encoding)
    return read_table(BUNDLED / BUNDLED_FILES[name], required, optional, "utf-8")


def _as_row(given: object) -> object:
    if isinstance(given, Style):
        return {"style": given.name, "template": given.template}
    return asdict(given) if isinstance(given, Item) else given


def _words(cell: str) -> str:
    """Stray spaces, and accents stored apart from their letters, would change the tokens."""
    return " ".join(normalize("NFC", cell).split())


@lru_cache(maxsize=1024)  # the bundled items take 7,000 hashes
def _draw(pool: tuple[str, ...], item_words: tuple[str, ...], count: int) -> tuple[str, ...]:
    """Draw an item's neutral words by hash, so that they stay when other items come and go."""
    taken = {word.casefold() for word in item_words}
    free = [neutral for neutral in pool if neutral.casefold() not in taken]
    return tuple(sorted(free, key=lambda neutral: fingerprint([*item_words, neutral]))[:count])


def _only(
    entries: list[Stimulus], wanted: Sequence[str], name_of: Callable[[Stimulus], str], kind: str
) -> list[Stimulus]:
    names = list(dict.fromkeys(map(name_of, entries)))
    for name in wanted:
        if name not in names:
            raise UsageError(f"there is no {kind} {name!r}: choose from {', '.join(names)}")
    return [entry for entry in entries if not wanted or name_of(entry) in wanted]


def sample_items(items: Sequence[Item], per_family: int | None) -> list[Item]:
    """Sample each family's items by hash, so that a smaller sample lies within a larger one."""
    families: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: fingerprint(item.id)):
        families.setdefault(item.family, []).append(item)
    kept = {item for family in families.values() for item in family[:per_family]}
    return [item for item in items if item in kept]

"""Items and styles: the bundled ones, or a user's own from files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from string import Formatter
from typing import TypeVar
from unicodedata import normalize

from unprior.errors import UsageError
from unprior.runs.folder import fingerprint
from unprior.runs.tables import Row, read_table
from unprior.stroop.settings import StimulusOptions

BUNDLED = Path(__file__).parent / "data"
DEFAULT_FAMILY = "other"
DEFAULT_RELATION = "a word related to"
NEUTRALS_FROM_POOL = 6
PLACEHOLDERS = ("word", "target", "relation")

Entry = TypeVar("Entry")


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
        if self.word in self.neutrals:
            raise UsageError(f"{self.word!r} is among its own neutral words: remove it there")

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
        mentions = [name for name, *_ in parts if name != "relation"]
        if mentions.count("word") < 2 or "target" not in mentions or mentions[-1] != "word":
            raise UsageError(
                "the template must define {word} as {target}, and then ask about {word} again"
            )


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
    items = _only(_read_items(options), options.only_family, lambda item: item.family, "family")
    styles = _only(_read_styles(options), options.only_style, lambda style: style.name, "style")
    return Stimuli(_sample(items, options.per_family), styles)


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
    required, optional = ["word", "target", "distractor"], ["family", "relation", "neutrals"]
    items: dict[str, Item] = {}
    for row in _rows(options.items, "items.csv", options, required, optional):
        word, target, distractor = words = [_words(row[column]) for column in required]
        listed = dict.fromkeys(map(_words, row.list("neutrals")))
        neutrals = list(listed) or _draw(pool, words, options.neutrals or NEUTRALS_FROM_POOL)
        family = _words(row["family"]) or DEFAULT_FAMILY
        relation = _words(row["relation"]) or DEFAULT_RELATION
        with _located(row, "word"):
            item = Item(word, target, distractor, tuple(neutrals), family, relation)
            if item.id in items:
                raise UsageError("this item repeats an earlier row: remove one")
        items[item.id] = replace(item, neutrals=item.neutrals[: options.neutrals])
    return list(items.values())


def _read_styles(options: StimulusOptions) -> list[Style]:
    styles: dict[str, Style] = {}
    for row in _rows(options.styles, "styles.csv", options, ["style", "template"]):
        name = _words(row["style"])
        if name in styles:
            raise UsageError(f"{row.where('style')}: {name!r} names an earlier style: rename one")
        # A line break is awkward to type in a spreadsheet, so \n stands for one.
        lines = normalize("NFC", row["template"]).replace("\\n", "\n").strip().splitlines()
        with _located(row, "template"):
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


@contextmanager
def _located(row: Row, column: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{row.where(column)}: {error}") from None


def _words(cell: str) -> str:
    """Stray spaces, and accents stored apart from their letters, would change the tokens."""
    return " ".join(normalize("NFC", cell).split())


def _draw(pool: Sequence[str], item_words: Sequence[str], count: int) -> list[str]:
    """By hash, so that an item keeps its neutral words when other items come and go."""
    taken = {word.casefold() for word in item_words}
    free = [neutral for neutral in pool if neutral.casefold() not in taken]
    return sorted(free, key=lambda neutral: fingerprint([*item_words, neutral]))[:count]


def _only(
    entries: list[Entry], wanted: Sequence[str], name_of: Callable[[Entry], str], kind: str
) -> list[Entry]:
    names = list(dict.fromkeys(map(name_of, entries)))
    for name in wanted:
        if name not in names:
            raise UsageError(f"there is no {kind} {name!r}: choose from {', '.join(names)}")
    return [entry for entry in entries if not wanted or name_of(entry) in wanted]


def _sample(items: list[Item], per_family: int | None) -> list[Item]:
    """By hash, so that a smaller sample lies within a larger one, for every model."""
    families: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: fingerprint(item.id)):
        families.setdefault(item.family, []).append(item)
    kept = {item for family in families.values() for item in family[:per_family]}
    return [item for item in items if item in kept]

"""Texts to evaluate, from a sweep's folder or from a user's table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from unprior.diversity.conditions import BASELINE
from unprior.errors import UsageError
from unprior.inputs.tables.row import as_first_spelled, folded
from unprior.runs.folder import read_rows, read_summary
from unprior.runs.tables import Row, read_table

SWEEP_COMMAND = "diversity sweep"
SAMPLES = "samples.jsonl"
UNNAMED = "texts"

Groups = dict[str, dict[str, list[str]]]
"""Texts by condition, then prompt."""


@dataclass(frozen=True)
class Text:
    prompt: str
    condition: str
    sample: int
    """Its number among those of its prompt and condition, from 0."""
    text: str


def read_texts(path: str | Path, encoding: str | None = None) -> list[Text]:
    """A finished sweep's creative samples, or a table of `prompt`, `text` and maybe `condition`."""
    path = Path(path)
    return _from_sweep(path) if path.is_dir() else _from_table(path, encoding)


def grouped(texts: Iterable[Text]) -> Groups:
    groups: Groups = {}
    for text in texts:
        groups.setdefault(text.condition, {}).setdefault(text.prompt, []).append(text.text)
    return groups


def _from_sweep(folder: Path) -> list[Text]:
    # The file also holds the temperatures that were tried on the way to the matched one.
    tried = read_summary(folder, SWEEP_COMMAND).get("discarded", ())
    return [
        Text(row["prompt"], row["condition"], number, sample["text"])
        for row in read_rows(folder / SAMPLES)
        if row["condition"] not in tried
        for number, sample in enumerate(row["samples"])
    ]


def _from_table(path: Path, encoding: str | None) -> list[Text]:
    rows = read_table(path, ["prompt", "text"], ["condition"], encoding, may_be_empty=["text"])
    seen: Counter[tuple[str, str]] = Counter()
    texts = []
    for row, condition in zip(rows, conditions_of(rows, UNNAMED), strict=True):
        group = (normalize("NFC", row["prompt"]), condition)
        texts.append(Text(*group, seen[group], row["text"]))
        seen[group] += 1
    return texts


def conditions_of(rows: Sequence[Row], unnamed: str) -> list[str]:
    """Each row's condition, as it is first spelled. Either every row names one or none does."""
    names = [row["condition"] for row in rows]
    if any(names) and not all(names):
        raise rows[names.index("")].empty_error("condition")
    return as_first_spelled([name or unnamed for name in names])


def select(
    texts: Sequence[Text], conditions: Sequence[str], baseline: str, per_prompt: int | None
) -> tuple[list[Text], str]:
    """The first `per_prompt` texts of the baseline and of `conditions`; by default, of all.

    With them comes the baseline's name, as the texts spell it.
    """
    if not texts:
        raise UsageError("there are no texts: give at least one")
    conditions = [conditions] if isinstance(conditions, str) else conditions
    present = list(dict.fromkeys(text.condition for text in texts))
    wanted = {find_condition(name, present, "--conditions") for name in conditions or present}
    baseline = find_baseline(baseline, present)
    chosen = [
        text
        for text in texts
        if (text.condition in wanted or text.condition == baseline)
        and (per_prompt is None or text.sample < per_prompt)
    ]
    return chosen, baseline


def find_baseline(baseline: str, present: Sequence[str]) -> str:
    """A lone condition needs no baseline, unless one was named."""
    if len(present) == 1 and baseline == BASELINE:
        return baseline
    return find_condition(baseline, present, "--baseline")


def find_condition(name: str, present: Sequence[str], option: str) -> str:
    """The condition of this name, in any letter case."""
    if name in present:
        return name
    for each in present:
        if folded(each) == folded(name):
            return each
    raise UsageError(
        f"no condition is called {name!r}: for {option}, choose from {'  '.join(present)}"
    )

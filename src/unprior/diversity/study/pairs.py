"""Exports blinded pairs: a condition's text and the baseline's, for the same prompt."""

import random
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from unprior.diversity.conditions import BASELINE
from unprior.diversity.texts import TextSource, grouped, read_texts, select
from unprior.errors import UsageError
from unprior.options import Options, Strings, merge_options
from unprior.runs.folder import checked_out
from unprior.runs.ratings import RatedItem, RatingQuestion, Sheets, write_sheets
from unprior.studies import study

STUDY = "diversity study"
SIDES = ("A", "B")
TIE = "tie"
QUESTIONS = [
    RatingQuestion("creativity", "Which text is more creative?", (*SIDES, TIE)),
    RatingQuestion("quality", "Which text is better overall?", (*SIDES, TIE)),
]
INSTRUCTIONS = (
    "Two texts were written for the same prompt. Read both, then answer each question with A, B "
    "or tie. Their order is random. A text may have been cut off by a length limit; do not count "
    "that against it."
)


class PairOptions(Options):
    """Which pairs are exported."""

    conditions: Strings
    baseline: str
    per_prompt: int | None = Field(ge=1)
    seed: int


@study()
def export(
    texts: TextSource,
    out: str | Path,
    conditions: Sequence[str] = (),
    *,
    baseline: str = BASELINE,
    per_prompt: int | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> Sheets:
    """Write sheets that set each of `conditions` against `baseline`, and their key, into `out`.

    `texts` is a sweep, or a file or DataFrame with `prompt`, `text` and `condition`. `conditions`
    may be left out where the texts have only one besides the baseline.
    """
    given = {"conditions": conditions, "baseline": baseline, "per_prompt": per_prompt, "seed": seed}
    options = merge_options(PairOptions, None, given)
    if checked_out(out) is None:
        raise UsageError("the sheets are files for raters: give a new or empty folder as out")
    # Pairs are limited, and not texts: even one pair needs the baseline's second sample.
    chosen, baseline = select(read_texts(texts, encoding), options.conditions, baseline, None)
    groups = grouped(chosen)
    if baseline not in groups or len(groups) < 2:
        raise UsageError(
            "a study needs two conditions: give a sweep, or a table with a condition column, "
            "and name one besides the baseline in --conditions"
        )
    references = groups.pop(baseline)
    if len(groups) > 1 and not options.conditions:
        raise UsageError(f"name what to compare with --conditions, from {'  '.join(groups)}")
    rng = random.Random(seed)
    items = []
    for name, by_prompt in groups.items():
        firsts = {prompt: several[: options.per_prompt] for prompt, several in by_prompt.items()}
        items += _items(name, firsts, references, rng)
    about = {"baseline": baseline, "conditions": list(groups)}
    return write_sheets(out, items, QUESTIONS, INSTRUCTIONS, study=STUDY, about=about, seed=seed)


def _items(
    condition: str,
    texts: dict[str, list[str]],
    references: dict[str, list[str]],
    rng: random.Random,
) -> list[RatedItem]:
    # A sweep's samples of one number share their random draws, so each meets the next one.
    pairs = [
        (prompt, text, reference)
        for prompt, others in references.items()
        for text, reference in zip(texts.get(prompt, ()), others[1:] + others[:1], strict=False)
    ]
    if not pairs:
        raise UsageError(f"{condition} shares no prompt with the baseline: give both the same ones")
    rng.shuffle(pairs)
    items = []
    for number, (prompt, text, reference) in enumerate(pairs, start=rng.randrange(2)):
        first, second = (reference, text) if number % 2 else (text, reference)
        items.append(
            RatedItem(
                shown={"prompt": prompt, "text_a": first.strip(), "text_b": second.strip()},
                hidden={"condition": condition, "side": SIDES[number % 2], "prompt": prompt},
            )
        )
    return items

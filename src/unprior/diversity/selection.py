"""Which conditions and texts a user means."""

from collections.abc import Sequence

from unprior.diversity.conditions import BASELINE
from unprior.diversity.texts import Text
from unprior.errors import UsageError
from unprior.inputs.tables.row import folded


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

"""Which texts go before judges or raters."""

from collections.abc import Sequence

from unprior.diversity.conditions import BASELINE
from unprior.diversity.texts import Text
from unprior.errors import UsageError


def select(
    texts: Sequence[Text], conditions: Sequence[str], baseline: str, per_prompt: int | None
) -> list[Text]:
    """The first `per_prompt` texts of the baseline and of `conditions`; by default, of all."""
    if not texts:
        raise UsageError("there are no texts: give at least one")
    if per_prompt is not None and per_prompt < 1:
        raise UsageError(f"per_prompt should be at least 1, got {per_prompt}")
    conditions = [conditions] if isinstance(conditions, str) else conditions
    present = list(dict.fromkeys(text.condition for text in texts))
    check_present(conditions, present)
    check_baseline(baseline, present)
    wanted = {baseline, *(conditions or present)}
    return [
        text
        for text in texts
        if text.condition in wanted and (per_prompt is None or text.sample < per_prompt)
    ]


def check_baseline(baseline: str, present: Sequence[str]) -> None:
    """A lone condition needs no baseline, unless one was named."""
    if baseline not in present and (len(present) > 1 or baseline != BASELINE):
        raise UsageError(
            f"no condition is called {baseline!r}: name the one to compare against with "
            f"--baseline, from {'  '.join(present)}"
        )


def check_present(conditions: Sequence[str], present: Sequence[str]) -> None:
    for name in conditions:
        if name not in present:
            raise UsageError(f"no condition is called {name!r}: choose from {'  '.join(present)}")

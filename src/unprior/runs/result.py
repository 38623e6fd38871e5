"""What every study returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unprior.runs.report import Report
from unprior.runs.storage import Record

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StudyResult:
    """A study's summary, table and report. A subclass takes the same `dataclass` arguments."""

    summary: Record
    """What `summary.json` holds, with each interval as an `Estimate`."""
    report: Report
    records: "pd.DataFrame | Sequence[Mapping[str, Any]]"
    """The rows of `table`. Given as a list, they spare a command the import of pandas."""
    out: Path | None = None
    """The run folder, if the study was given one."""

    @cached_property
    def table(self) -> "pd.DataFrame":
        """The study's main table."""
        import pandas as pd

        return pd.DataFrame(self.records)

    def __repr__(self) -> str:
        folder = f", out={str(self.out)!r}" if self.out else ""
        return f"{type(self).__name__}({self.report.finding!r}, rows={len(self.records)}{folder})"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

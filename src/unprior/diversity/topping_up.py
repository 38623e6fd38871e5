"""`dataset`: rows that follow a JSON schema and do not repeat, topped up until there are enough."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from unprior.client.requests import ChatPrompt, prompt_text
from unprior.client.sampling import BATCH_SAMPLES, requests_in_batch
from unprior.diversity.generating import SHOWN, Part, changed_settings, sample_run
from unprior.diversity.near_duplicates import SeenRows
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import brief, merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder, read_rows
from unprior.runs.report import Report, Table
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.sampling.settings import Sampling
from unprior.studies import ModelSource, study

if TYPE_CHECKING:
    from unprior.engine import Guide, Model

ATTEMPTS = "attempts.jsonl"
BUDGET = 3  # samples for each row that is wanted
LEAST_BUDGET = 16
ROUND = 32  # samples, or a sixteenth of a large set: a run that is stopped loses at most one round
PATIENCE = 32  # samples in a row that bring nothing, after which more would be wasted
REASONS = {
    "near_duplicate": "were near-duplicates",
    "length": "were cut off (in a new --out, raise --max-tokens or bound strings with maxLength)",
    "content_filter": "found no way around a ban",
    "unanswered": "ended while the model was thinking",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DatasetResult(StudyResult):
    """Its table has the schema's fields as columns."""

    rows: list[Any]
    """Each row's JSON value."""
    samples: list[tuple[ChatPrompt, list[Record]]]
    """Each prompt, with the completions that became rows."""


@dataclass
class Tally:
    """One prompt's rows so far."""

    prompt: ChatPrompt
    first: int
    seen: SeenRows
    kept: list[Record] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)
    """Each sample's reason and text."""
    drawn: int = 0
    fruitless: int = 0

    def next_part(self, wanted: int, budget: int) -> Part | None:
        """Ask for as many as should fill the gap, going by the yield so far."""
        if len(self.kept) == wanted or self.drawn >= budget or self.fruitless >= PATIENCE:
            return None
        needed = math.ceil((wanted - len(self.kept)) * (self.drawn + 1) / (len(self.kept) + 1))
        count = min(needed, max(ROUND, wanted // 16), BATCH_SAMPLES, budget - self.drawn)
        earlier = tuple(each["text"] for each in self.kept)
        return Part(self.prompt, self.first + self.drawn, count, earlier)

    def take(self, completions: list[Record], wanted: int) -> None:
        self.drawn += len(completions)
        for completion in completions:
            if len(self.kept) == wanted:
                return
            if reason := self._fault(completion):
                self.rejected.append((reason, completion["text"]))
                self.fruitless += 1
            else:
                self.kept.append(completion | {"duplicate": False})
                self.fruitless = 0

    def _fault(self, completion: Record) -> str | None:
        if completion["finish_reason"] != "stop":
            return completion["finish_reason"]
        if completion["unanswered"]:
            return "unanswered"
        return None if self.seen.add(json.loads(completion["text"])) else "near_duplicate"


@study(Generation)
def dataset(
    model: "ModelSource",
    prompts: TableSource,
    out: Out = None,
    sampling: Sampling | None = None,
    options: Generation | None = None,
    *,
    max_samples: int | None = None,
    guide: "Callable[[Model], Guide | None] | None" = None,
    guidance: Mapping[str, object] | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> DatasetResult:
    """Make `n` rows for each prompt that follow `json_schema`, with no near-duplicates.

    At most `max_samples` are drawn for a prompt: by default 3 times `n`. A string is one prompt,
    and the other arguments are those of `generate_rows`. `progress` counts rows.
    """
    options = merge_options(Generation, options, keywords | {"distinct": True})
    if (schema := options.json_schema) is None:
        raise UsageError("a data set needs a schema for its rows: give --json-schema")
    budget = max(BUDGET * options.n, LEAST_BUDGET) if max_samples is None else max_samples
    if not isinstance(budget, Integral) or budget < options.n:
        raise UsageError(f"--max-samples should be at least n, {options.n}, got {brief(budget)}")
    prompts, wanted = [prompts] if isinstance(prompts, str) else prompts, options.n
    with sample_run(model, prompts, out, sampling, options, guide, guidance, dataset=True) as job:
        budget = max(int(budget), _most_drawn(job.run))  # or a lower one would take rows away
        # A prompt that is given twice needs room for its top-ups, between the two first numbers.
        tallies = [
            Tally(prompt, first << 16, SeenRows(prompt_text(prompt), schema))
            for prompt, first in zip(job.prompts, job.firsts, strict=True)
        ]
        while True:
            if progress:
                progress(sum(len(each.kept) for each in tallies), wanted * len(tallies))
            due = {
                f"{number}.{tally.drawn}": (tally, part)
                for number, tally in enumerate(tallies, 1)
                if (part := tally.next_part(wanted, budget))
            }
            if not due:
                return _finish(job.run, tallies, wanted, budget, schema)
            parts = {key: part for key, (_, part) in due.items()}
            size = requests_in_batch(max(part.count for part in parts.values()))
            for row in job.run.complete(ATTEMPTS, parts, job.work, size):
                due[row["id"]][0].take(row["completions"], wanted)


def _most_drawn(run: RunFolder) -> int:
    """The most samples that the folder holds for one prompt. An id ends with those before it."""
    rounds = read_rows(run.path / ATTEMPTS)
    ends = (int(row["id"].partition(".")[2]) + len(row["completions"]) for row in rounds)
    return max(ends, default=0)


def _finish(
    run: RunFolder, tallies: list[Tally], n: int, budget: int, schema: dict[str, Any]
) -> DatasetResult:
    lines = [(each.prompt, done["text"].strip()) for each in tallies for done in each.kept]
    rows = [json.loads(text) for _, text in lines]
    table = [_cells(row, schema) for row in rows]
    if len(tallies) > 1:
        column = "_prompt" if any("prompt" in cells for cells in table) else "prompt"
        table = [
            {column: prompt_text(prompt), **cells}
            for (prompt, _), cells in zip(lines, table, strict=True)
        ]
    rejected = [
        {"prompt": prompt_text(each.prompt), "reason": reason, "text": text}
        for each in tallies
        for reason, text in each.rejected
    ]
    summary = {
        "model": run.manifest["model"],
        "settings": run.manifest["settings"],
        "rows": len(rows),
        "wanted": n * len(tallies),
        "samples": sum(each.drawn for each in tallies),
        "max_samples": budget * len(tallies),
        "rejected": Counter(each["reason"] for each in rejected),
    }
    report = Report(
        "Data set",
        f"dataset.jsonl and dataset.csv have {len(rows):,} of the {summary['wanted']:,} rows "
        f"wanted, from {summary['samples']:,} samples of at most {summary['max_samples']:,}.",
        _notes([each for each in tallies if len(each.kept) < n], summary["rejected"]),
        details=[Table(f"The first {len(table[:SHOWN])} rows", table[:SHOWN])] if table else [],
        facts=changed_settings(run),
    )
    run.write_text("dataset.jsonl", "".join(f"{text}\n" for _, text in lines))
    run.write_csv("dataset.csv", table)
    run.write_csv("rejected.csv", rejected)
    run.finish(summary, report.html())
    samples = [(each.prompt, each.kept) for each in tallies]
    return DatasetResult(
        summary=summary, report=report, records=table, out=run.out, rows=rows, samples=samples
    )


def _cells(row: object, schema: dict[str, Any]) -> dict[str, object]:
    """A row's fields in the schema's order. What is neither text nor a number stays JSON."""
    fields = {"value": row}
    if isinstance(row, dict):
        fields = dict.fromkeys(schema.get("properties", ())) | row
    return {
        name: json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict | list | bool)
        else value
        for name, value in fields.items()
    }


def _notes(short: list[Tally], rejected: Counter[str]) -> list[str]:
    notes = []
    if rejected:
        counts = (f"{count:,} {REASONS[reason]}" for reason, count in rejected.most_common())
        notes.append(f"Samples left out: {'; '.join(counts)}.")
    if any(each.fruitless >= PATIENCE for each in short):
        notes.append(f"It stopped after {PATIENCE} samples in a row brought no new row.")
    if any(each.fruitless < PATIENCE for each in short):
        notes.append(
            "The budget ran out. To go on, repeat the command with a higher --max-samples."
        )
    return notes

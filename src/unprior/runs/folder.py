"""Run folders: where long work keeps its rows, so that repeating the command resumes it."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from unprior.errors import UsageError
from unprior.runs.hashing import default_folder, fingerprint, folder_digest
from unprior.runs.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    SUMMARY,
    NamedModel,
    describe_model,
    differences,
    read_manifest,
    read_summary,
    versions,
)
from unprior.runs.storage import (
    HARMLESS,
    PARTIAL_SUFFIX,
    Record,
    append_rows,
    has_text,
    locked,
    placed_rows,
    read_rows,
    row_at,
    sort_rows,
    to_csv,
    to_json,
    write_atomically,
    writing,
)
from unprior.runs.workers import TaskT, Work, by_keys, perform

__all__ = [
    "MANIFEST",
    "REPORT",
    "SUMMARY",
    "Out",
    "Progress",
    "Record",
    "RunFolder",
    "TaskT",
    "checked_out",
    "default_folder",
    "fingerprint",
    "folder_digest",
    "read_manifest",
    "read_rows",
    "read_summary",
]

REPORT = "report.html"

Progress = Callable[[int, int], None]
Stages = Callable[[str], Progress | None]
"""Called with each stage's name as it starts. Returns that stage's progress callback, or None."""
Out = str | os.PathLike[str] | None


def checked_out(out: object) -> Path | None:
    """Return a study's `out` argument as a path, or None if it has none."""
    if out is None:
        return None
    if not isinstance(out, str | os.PathLike):
        raise UsageError(f"out should be a folder's path or None, got {type(out).__name__}")
    return Path(out)


class RunFolder:
    """One run's folder, locked by one process at a time.

    Entering checks the folder, the settings and the inputs, which needs no model. `begin` then
    checks the model and writes `run.json`:

        with RunFolder(out, "stroop measure", settings, inputs) as run:
            run.begin(model)
            rows = run.complete("scores.jsonl", tasks, score_batch, batch_size=16)
            run.finish(summary, report.html())

    `settings` holds whatever changes results, and nothing else. Only a hash of `inputs` is kept.
    With None for a path, `out` is None and `path` is a temporary folder that lasts for the block.
    """

    def __init__(
        self, path: Out, command: str, settings: Mapping[str, Any], inputs: object
    ) -> None:
        self.out = checked_out(path)
        self.manifest: Record = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "settings": json.loads(to_json(settings)),
            "input_hash": fingerprint(inputs),
        }
        self._model: NamedModel | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.path = self.out or Path(stack.enter_context(TemporaryDirectory(prefix="unprior-")))
            if self.out is not None:
                self._refuse_foreign_files()
                stack.enter_context(locked(self.path))
            self._refuse_other_run()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._held.__exit__(*error)

    def begin(self, model: NamedModel | None = None, example: object = None) -> None:
        """Tie the folder to this run. Until then, a failed start leaves it free for another.

        `example` is one input as the model gets it, to notice a change of template or tokenizer.
        If `model` is a remote model, its workers do the run's work from here on.
        """
        self._model = model
        self.manifest["example_hash"] = fingerprint(example)
        self.manifest["model"] = describe_model(model) if model else None
        self.manifest["model_identity"] = getattr(model, "identity", None)  # an endpoint has none
        self._refuse_other_run()
        for torn in filter(Path.is_file, self.path.glob("*" + PARTIAL_SUFFIX)):
            torn.unlink()
        if not (self.path / MANIFEST).exists():
            self.write_json(MANIFEST, self.manifest | {"versions": versions()})

    def complete(
        self,
        name: str,
        tasks: Mapping[str, TaskT],
        work: Work[TaskT, Record],
        batch_size: int,
        progress: Progress | None = None,
    ) -> list[Record]:
        """Do the tasks that the JSON Lines file `name` lacks; return every task's row, in order.

        `work` gives one row for each task of a batch. It is stored with the task's key as `id`,
        on one line, so that a task is either wholly recorded or not at all.
        """
        return list(self.stream(name, tasks, work, batch_size, progress))

    def stream(
        self,
        name: str,
        tasks: Mapping[str, TaskT],
        work: Work[TaskT, Record],
        batch_size: int,
        progress: Progress | None = None,
    ) -> Iterator[Record]:
        """As `complete`, but gives each row as soon as it and all before it are stored."""
        file = self.path / name
        done = {row["id"]: place for place, row in placed_rows(file) if row["id"] in tasks}
        waiting = {key: task for key, task in tasks.items() if key not in done}
        report = progress or (lambda done, total: None)
        arrivals = list(done)

        def stored() -> Iterator[tuple[str, Record]]:
            if waiting:
                self._mark_unfinished()
            made = perform(self._model, waiting, work, batch_size)
            for row in append_rows(file, ({"id": key, **row} for key, row in made), batch_size):
                arrivals.append(row["id"])
                report(len(arrivals), len(tasks))
                yield row["id"], row

        report(len(done), len(tasks))
        fresh = by_keys(waiting, stored())
        yield from (row_at(file, done[key]) if key in done else next(fresh) for key in tasks)
        next(fresh, None)  # lets it finish
        if arrivals != list(tasks):
            sort_rows(file, tasks)

    def finish(self, summary: object, html: str) -> None:
        """Write the report and then the summary, so that a folder with a summary is complete."""
        self.write_text(REPORT, html)
        self.write_json(SUMMARY, summary)

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, to_json(value) + "\n")

    def write_csv(self, name: str, rows: Sequence[Mapping[Any, Any]]) -> None:
        self.write_text(name, to_csv(rows))

    def write_text(self, name: str, text: str) -> None:
        """Write a file unless it has this text, so that a finished run repeats on a full disk."""
        if has_text(self.path / name, text):
            return
        if name != SUMMARY:
            self._mark_unfinished()
        write_atomically(self.path / name, text)

    def _mark_unfinished(self) -> None:
        """Remove the summary before anything changes, so it never stands beside newer results."""
        with writing(self.path / SUMMARY):
            (self.path / SUMMARY).unlink(missing_ok=True)

    def _refuse_foreign_files(self) -> None:
        names: set[str] = set()
        with suppress(OSError):  # it is new, or `locked` will say what is wrong with it
            names = {entry.name for entry in self.path.iterdir()}
        if MANIFEST not in names and names - HARMLESS - {MANIFEST + PARTIAL_SUFFIX}:
            raise UsageError(
                f"{self.path} holds files and is not a run folder: give a new or empty --out"
            )

    def _refuse_other_run(self) -> None:
        if not (self.path / MANIFEST).exists():
            return
        stored = read_manifest(self.path, self.manifest["command"])
        if changes := differences(stored, self.manifest):
            raise UsageError(
                f"{self.path} holds another run ({'; '.join(changes)}): "
                "repeat its command to resume it, or choose another --out"
            )

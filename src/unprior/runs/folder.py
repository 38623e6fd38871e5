"""Run folders: where long work keeps its rows, so that repeating the command resumes it."""

import hashlib
import json
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from filelock import FileLock, Timeout

from unprior.errors import UsageError
from unprior.runs.workers import in_order, perform
from unprior.runs.writing import PARTIAL_SUFFIX, to_csv, to_json, write_atomically

FORMAT_VERSION = 1
MANIFEST = "run.json"
SUMMARY = "summary.json"
REPORT = "report.html"
LOCK = ".lock"
LIBRARIES = ("unprior", "torch", "transformers", "numpy")

Record = dict[str, Any]
Progress = Callable[[int, int], None]
Task = TypeVar("Task")


class NamedModel(Protocol):
    """What a run records about its model. `unprior.Model` has all of it."""

    @property
    def name(self) -> str: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def architecture(self) -> str: ...
    @property
    def parameter_count(self) -> int: ...
    @property
    def dtype(self) -> object: ...


class RunFolder:
    """One run's folder, held by one process at a time.

    Entering checks the folder, the settings and the inputs, which needs no model. `begin` then
    checks the model and writes `run.json`:

        with RunFolder(out, "stroop measure", settings, inputs) as run:
            run.begin(model)
            rows = run.complete("scores.jsonl", tasks, score_batch, batch_size=16)
            run.finish(summary, report.html())

    `settings` holds whatever changes results, and nothing else. Only a hash of `inputs` is kept.
    """

    def __init__(
        self, path: str | Path, command: str, settings: Mapping[str, Any], inputs: object
    ) -> None:
        self.path = Path(path)
        self.manifest: Record = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "settings": json.loads(to_json(settings)),
            "input_hash": fingerprint(inputs),
        }
        self._lock = FileLock(self.path / LOCK, blocking=False)
        self._model: NamedModel | None = None

    def __enter__(self) -> Self:
        try:
            self._refuse_foreign_files()
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UsageError(
                f"another process is working in {self.path}: wait for it, or choose another --out"
            ) from None
        except OSError as error:
            raise UsageError(
                f"cannot use {self.path} as a run folder ({error.strerror}): choose another --out"
            ) from None
        try:
            self._refuse_other_run()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def begin(self, model: NamedModel | None = None, example: object = None) -> None:
        """Tie the folder to this run. Until then, a failed start leaves it free for another.

        `example` is one input as the model gets it, to notice a change of template or tokenizer.
        If `model` stands in for one on workers, they do the run's work from here on.
        """
        self._model = model
        self.manifest["example_hash"] = fingerprint(example)
        self.manifest["model"] = _describe(model) if model else None
        self._refuse_other_run()
        if not (self.path / MANIFEST).exists():
            versions = {name: version(name) for name in LIBRARIES}
            versions["python"] = platform.python_version()
            self.write_json(MANIFEST, self.manifest | {"versions": versions})

    def complete(
        self,
        name: str,
        tasks: Mapping[str, Task],
        work: Callable[[list[Task]], Iterable[Record]],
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
        tasks: Mapping[str, Task],
        work: Callable[[list[Task]], Iterable[Record]],
        batch_size: int,
        progress: Progress | None = None,
    ) -> Iterator[Record]:
        """As `complete`, but gives each row as soon as it and all before it are stored."""
        file = self.path / name
        done = {row["id"]: row for row in read_rows(file) if row["id"] in tasks}
        waiting = {key: task for key, task in tasks.items() if key not in done}
        report = progress or (lambda done, total: None)
        arrivals = list(done)

        def stored() -> Iterator[tuple[str, Record]]:
            with file.open("ab") as stream:
                stream.truncate(file.read_bytes().rfind(b"\n") + 1)  # a kill can tear the last line
                made = perform(self._model, waiting, work, batch_size)
                for count, (key, row) in enumerate(made, 1):
                    line = json.dumps({"id": key, **row})
                    stream.write(line.encode() + b"\n")
                    stream.flush()
                    if count % batch_size == 0 or count == len(waiting):
                        os.fsync(stream.fileno())
                    arrivals.append(key)
                    report(len(arrivals), len(tasks))
                    yield key, json.loads(line)

        report(len(done), len(tasks))
        yield from in_order(tasks, chain(done.items(), stored()))
        if arrivals != list(tasks):
            _sort_rows(file, tasks)

    def finish(self, summary: object, html: str) -> None:
        """The summary is written last, so a folder that has one is complete."""
        self.write_text(REPORT, html)
        self.write_json(SUMMARY, summary)

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, to_json(value) + "\n")

    def write_csv(self, name: str, rows: Sequence[Mapping[Any, Any]]) -> None:
        self.write_text(name, to_csv(rows))

    def write_text(self, name: str, text: str) -> None:
        write_atomically(self.path / name, text)

    def _refuse_foreign_files(self) -> None:
        if not self.path.exists() or (self.path / MANIFEST).exists():
            return
        harmless = {LOCK, MANIFEST + PARTIAL_SUFFIX, ".DS_Store"}
        if any(entry.name not in harmless for entry in self.path.iterdir()):
            raise UsageError(
                f"{self.path} holds files and is not a run folder: give a new or empty --out"
            )

    def _refuse_other_run(self) -> None:
        if not (self.path / MANIFEST).exists():
            return
        stored = read_manifest(self.path, self.manifest["command"])
        same_inputs = stored.get("input_hash") == self.manifest["input_hash"]
        changes = [] if same_inputs else ["the inputs differ"]
        changes += _changes(stored.get("settings") or {}, self.manifest["settings"])
        if "model" in self.manifest:
            before, now = stored.get("model") or {}, self.manifest["model"] or {}
            if now.get("revision") and now["revision"] == before.get("revision"):
                now = now | {"name": before["name"]}  # the same weights, by another path
            changes += _changes(before, now)
            if not changes and stored.get("example_hash") != self.manifest["example_hash"]:
                changes.append("the model's chat template or tokenizer differs")
        if changes:
            raise UsageError(
                f"{self.path} holds another run ({'; '.join(changes)}): "
                "repeat its command to resume it, or choose another --out"
            )


def read_manifest(folder: Path, command: str) -> Record:
    """The `run.json` of a folder that `command` wrote."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found_version, found_command = manifest["format_version"], manifest["command"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{folder} is not a run folder (no valid {MANIFEST}): name another folder"
        ) from None
    if found_version != FORMAT_VERSION:
        raise UsageError(
            f"{folder} has format version {found_version} and this unprior reads "
            f"{FORMAT_VERSION}: use the release that wrote it, or name another folder"
        )
    if found_command != command:
        raise UsageError(
            f"{folder} holds a run of `{found_command}`, not `{command}`: name another folder"
        )
    return manifest


def read_summary(folder: Path, command: str) -> Record:
    """The `summary.json` of a finished run of `command`."""
    read_manifest(folder, command)
    try:
        return json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        raise UsageError(
            f"{folder} holds an unfinished run: repeat its command to finish it"
        ) from None


def read_rows(file: Path) -> list[Record]:
    """The whole lines of a run's JSON Lines file; none if it does not exist yet."""
    if not file.exists():
        return []
    *lines, _torn = file.read_bytes().split(b"\n")
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict) or "id" not in row:
            raise UsageError(
                f"{file}, line {number} is damaged: delete that line and repeat the run's command"
            )
        rows.append(row)
    return rows


def _sort_rows(file: Path, keys: Iterable[str]) -> None:
    """Workers finish in any order, and later commands read the file. Other tasks' rows stay put."""
    rows, places = read_rows(file), {key: place for place, key in enumerate(keys)}
    ours = iter(sorted((row for row in rows if row["id"] in places), key=lambda r: places[r["id"]]))
    ordered = (next(ours) if row["id"] in places else row for row in rows)
    write_atomically(file, "".join(json.dumps(row) + "\n" for row in ordered))


def fingerprint(value: object) -> str:
    """A hash of parsed content, so that saving a file in another format does not change it."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()


def default_folder(label: str, *choices: object) -> Path:
    """For a command given no `--out`: the same folder while its choices and their files are."""
    return Path("runs") / f"{label}-{fingerprint([*map(_content, choices)])[:8]}"


def _content(choice: object) -> object:
    if isinstance(choice, Mapping):
        return {name: _content(value) for name, value in choice.items()}
    if (
        isinstance(choice, Path)
        and (file := choice / SUMMARY if choice.is_dir() else choice).is_file()
    ):
        return _file_digest(file)
    return choice


def folder_digest(folder: Path) -> str:
    """A hash of the files directly in a folder, hidden ones aside."""
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    return fingerprint({file.name: _file_digest(file) for file in files})


def _file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _describe(model: NamedModel) -> Record:
    return {
        "name": model.name or f"unnamed {model.architecture}",
        "revision": model.revision,
        "architecture": model.architecture,
        "parameter_count": model.parameter_count,
        "dtype": str(model.dtype).removeprefix("torch."),
    }


def _changes(stored: Record, wanted: Record) -> list[str]:
    return [
        f"{key} is {stored.get(key)!r} there and {wanted.get(key)!r} here"
        for key in stored | wanted
        if stored.get(key) != wanted.get(key)
    ]

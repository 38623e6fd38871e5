"""Samples for many prompts, in batches: into a run folder, on workers, or both."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unprior.client.sampling import example_of, requests_in_batch
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, Progress, Record, RunFolder, read_manifest
from unprior.runs.workers import by_keys, perform
from unprior.sampling.settings import Sampling

if TYPE_CHECKING:
    from unprior.engine import Guide, Model

COMMAND = "generate"
COMPLETIONS = "completions.jsonl"
SHOWN = 50

Part = tuple[str, int]
"""A prompt, and the number of its first sample."""


def generate_rows(
    model: "Model | Callable[[], Model]",
    prompts: Sequence[str],
    out: str | Path | None = None,
    sampling: Sampling | None = None,
    options: Generation | None = None,
    *,
    guide: "Callable[[Model], Guide | None] | None" = None,
    guidance: Mapping[str, object] | None = None,
    progress: Progress | None = None,
) -> Generator[Record]:
    """Each prompt's `prompt` and `completions`, in order, as `unprior.generate` would make them.

    With `out`, they also go into that run folder, which is finished when the last has been read.
    `guide` makes a guide for the model, and `guidance` has its settings, for the folder to record.
    """
    if isinstance(prompts, str) or not prompts:
        raise UsageError("give a list of at least one prompt")
    if guide and out is not None and not guidance:
        raise UsageError("a run folder must tell one guide from another: give `guidance` too")
    sampling, options = sampling or Sampling(), seeded(options or Generation(), out)
    batch_size = requests_in_batch(options.n)

    def prepare() -> "tuple[Model, dict[str, Part], Callable[[list[Part]], Iterator[Record]]]":
        from unprior.engine import first_numbers

        loaded = model() if callable(model) else model
        guided = guide(loaded) if guide else None
        sampling.check_ids(loaded.vocab_size)
        numbered = zip(prompts, first_numbers(loaded, prompts, options, guided), strict=True)
        tasks = {str(number): task for number, task in enumerate(numbered, 1)}
        return loaded, tasks, partial(_rows, loaded, sampling, options, guided)

    if out is None:
        loaded, tasks, work = prepare()
        for done, row in enumerate(by_keys(tasks, perform(loaded, tasks, work, batch_size)), 1):
            if progress:
                progress(done, len(tasks))
            yield row
        return
    settings = options.model_dump() | sampling.model_dump() | dict(guidance or {})
    with RunFolder(out, COMMAND, settings, inputs=list(prompts)) as run:
        loaded, tasks, work = prepare()
        run.begin(loaded, _example(loaded, prompts[0], options))
        samples = []
        for row in run.stream(COMPLETIONS, tasks, work, batch_size, progress):
            samples += _samples(row)
            yield {"prompt": row["prompt"], "completions": row["completions"]}
        _finish(run, samples, len(tasks))


def seeded(options: Generation, out: str | Path | None) -> Generation:
    """With a seed: the one given, or that of the run being resumed, or a fresh one."""
    if options.seed is None and out is not None and (Path(out) / MANIFEST).exists():
        stored = read_manifest(Path(out), COMMAND).get("settings") or {}
        options = options.model_copy(update={"seed": stored.get("seed")})
    return options.seeded()


def _rows(
    model: "Model",
    sampling: Sampling,
    options: Generation,
    guide: "Guide | None",
    batch: list[Part],
) -> Iterator[Record]:
    from unprior.engine import generate_each

    prompts, firsts = zip(*batch, strict=True)
    samples = generate_each(model, prompts, sampling, options, guide=guide, firsts=firsts)
    for prompt, completions in zip(prompts, samples, strict=True):
        yield {"prompt": prompt, "completions": [*map(asdict, completions)]}


def _example(model: "Model", prompt: str, options: Generation) -> object:
    return example_of(model, prompt) if options.chat else model.encode_prompts([prompt])


def _samples(row: Record) -> list[dict[str, Any]]:
    return [
        {
            "prompt_number": int(row["id"]),
            "prompt": row["prompt"],
            "sample": number,
            "text": completion["text"],
            "tokens": len(completion["token_ids"]),
            "finish_reason": completion["finish_reason"],
        }
        for number, completion in enumerate(row["completions"], 1)
    ]


def _finish(run: RunFolder, samples: list[Record], prompts: int) -> None:
    from unprior.runs.report import Report, Table

    settings = run.manifest["settings"]
    summary = {
        "model": run.manifest["model"],
        "settings": settings,
        "prompts": prompts,
        "samples": len(samples),
        "generated_tokens": sum(sample["tokens"] for sample in samples),
        "cut_off": sum(sample["finish_reason"] == "length" for sample in samples),
    }
    shown = [
        {name: each[name] for name in ("prompt", "sample", "text")} for each in samples[:SHOWN]
    ]
    usual = Sampling().model_dump(mode="json") | Generation().model_dump(mode="json")
    report = Report(
        "Samples",
        f"samples.csv has {_count(len(samples), 'sample')} for {_count(prompts, 'prompt')}.",
        notes=[
            f"They hold {summary['generated_tokens']:,} tokens. "
            f"Samples that ended at a length limit: {summary['cut_off']:,}."
        ],
        details=[Table(f"The first {len(shown)} samples", shown)],
        facts={"model": summary["model"]["name"]}
        | {name: value for name, value in settings.items() if value != usual.get(name)},
    )
    run.write_csv("samples.csv", samples)
    run.finish(summary, report.html())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

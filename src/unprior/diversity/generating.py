"""Samples for many prompts, in batches: into a run folder, on workers, or both."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from unprior.client.requests import ChatPrompt, prompt_text
from unprior.client.sampling import example_of, requests_in_batch
from unprior.diversity.batching import by_size, split_samples
from unprior.diversity.resuming import (
    has_old_presets,
    newer_settings,
    refuse_old_thinking,
    stored_settings,
)
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder, read_rows
from unprior.runs.prompts import read_prompts
from unprior.runs.tables import TableSource
from unprior.sampling.settings import MIN_P, PRESETS, XTC_PRESET, Sampling
from unprior.studies import ModelSource, model_loader

if TYPE_CHECKING:
    from unprior.engine import Guide, Model

COMMAND = "generate"
COMPLETIONS = "completions.jsonl"
SAMPLES = "samples.csv"
SHOWN = 50


@dataclass(frozen=True)
class Part:
    """Some or all of one prompt's samples, which a run stores as one row."""

    prompt: ChatPrompt
    first: int
    """The number that the first sample's random draws follow from."""
    count: int
    earlier: tuple[str, ...] = ()
    """Answers that distinct samples are to avoid."""


@dataclass(frozen=True)
class SampleRun:
    """An open run folder with its model loaded, and the work that turns parts into its rows."""

    run: RunFolder
    prompts: Sequence[ChatPrompt]
    firsts: list[int]
    """The number of each prompt's first sample."""
    work: Callable[[list[Part]], Iterator[Record]]


def generate_rows(
    model: "ModelSource",
    prompts: TableSource,
    out: Out = None,
    sampling: Sampling | None = None,
    options: Generation | None = None,
    *,
    guide: "Callable[[Model], Guide | None] | None" = None,
    guidance: Mapping[str, object] | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Generator[Record]:
    """Yield each prompt's `prompt` and `completions`, as `unprior.generate` would make them.

    `prompts` is a list, a DataFrame or a `Path`, and the keywords are those of `generate`. With
    `out`, the samples also go into that run folder, which is finished when the last has been read.
    `guide` makes a guide for the model, and `guidance` has its settings, for the folder to record.
    `progress` counts samples.
    """
    options = merge_options(Generation, options, keywords)
    with sample_run(model, prompts, out, sampling, options, guide, guidance) as job:
        run, texts, parts = job.run, job.prompts, _parts(job, options)
        sizes = [part.count for part in parts.values()]
        batch_size, report = requests_in_batch(max(sizes)), by_size(progress, sizes)
        samples = []
        rows = run.stream(COMPLETIONS, parts, job.work, batch_size, report)
        for number, prompt in enumerate(texts, 1):
            completions: list[Record] = []
            while len(completions) < options.n:
                completions += next(rows)["completions"]
            samples += _samples(number, prompt, completions, options.distinct) if run.out else []
            yield {"prompt": prompt, "completions": completions}
        next(rows, None)  # lets the stream put its file in order
        if run.out:
            _finish(run, samples, len(texts))


@contextmanager
def sample_run(
    model: "ModelSource",
    prompts: TableSource,
    out: Out,
    sampling: Sampling | None,
    options: Generation,
    guide: "Callable[[Model], Guide | None] | None",
    guidance: Mapping[str, object] | None,
    **more_settings: object,
) -> Iterator[SampleRun]:
    """Check the arguments of `generate_rows` and the folder, and only then load the model."""
    load = model_loader(model)
    if isinstance(prompts, str):
        raise UsageError("prompts should be a list, a DataFrame or a Path, got one string")
    if not isinstance(sampling, Sampling | None):
        raise UsageError(f"sampling should be a Sampling, got {type(sampling).__name__}")
    if guide and out is not None and not guidance:
        raise UsageError("a run folder must tell one guide from another: give `guidance` too")
    texts, sampling, options = _checked(prompts), sampling or Sampling(), seeded(options, out)
    settings = options.model_dump() | sampling.model_dump() | dict(guidance or {}) | more_settings
    settings |= newer_settings(stored_settings(out, COMMAND))
    with RunFolder(out, COMMAND, settings, inputs=texts) as run:
        if options.chat:
            refuse_old_thinking(run.path / COMPLETIONS)
        loaded = load()

        from unprior.engine import first_numbers

        guided = guide(loaded) if guide else None
        sampling.check_ids(loaded.vocab_size)
        firsts = first_numbers(loaded, texts, options, guided)
        run.begin(loaded, _example(loaded, texts[0], options))
        yield SampleRun(run, texts, firsts, partial(_rows, loaded, sampling, options, guided))


def changed_settings(run: RunFolder) -> Record:
    """Return a report's facts: the model, and the settings that are not at their defaults."""
    usual = Sampling().model_dump(mode="json") | Generation().model_dump(mode="json")
    usual |= newer_settings(None)
    settings = run.manifest["settings"].items()
    facts = {name: value for name, value in settings if value != usual.get(name)}
    if len(bans := facts.get("ban", ())) > SHOWN:
        facts["ban"] = f"{len(bans):,}, listed in run.json"
    return {"model": run.manifest["model"]["name"]} | facts


def seeded(options: Generation, out: Out) -> Generation:
    """Return the options with a seed: the one given, the resumed run's, or a fresh one."""
    if options.seed is None and (stored := stored_settings(out, COMMAND)):
        options = options.model_copy(update={"seed": stored.get("seed")})
    return options.seeded()


def resumed_preset(preset: str | None, out: Out) -> str | None:
    """Return the label for what `--preset`, or the lack of one, meant when the run began."""
    if not has_old_presets(stored_settings(out, COMMAND)):
        return preset
    return f"{preset},min_p={MIN_P}" if preset in PRESETS else preset or XTC_PRESET


def _checked(prompts: TableSource) -> Sequence[ChatPrompt]:
    """Return the prompts as a list. The engine checks each text and conversation."""
    if isinstance(prompts, list) and prompts and all(isinstance(p, str | list) for p in prompts):
        return prompts
    return read_prompts(prompts, conversations=True)


def _parts(job: SampleRun, options: Generation) -> dict[str, Part]:
    stored = {row["id"] for row in read_rows(job.run.path / COMPLETIONS)}

    def split(key: str) -> dict[str, range]:
        # Distinct samples must be made together.
        return (
            {key: range(options.n)} if options.distinct else split_samples(key, options.n, stored)
        )

    return {
        key: Part(prompt, first + numbers.start, len(numbers))
        for number, (prompt, first) in enumerate(zip(job.prompts, job.firsts, strict=True), 1)
        for key, numbers in split(str(number)).items()
    }


def _rows(
    model: "Model",
    sampling: Sampling,
    options: Generation,
    guide: "Guide | None",
    batch: list[Part],
) -> Iterator[Record]:
    from unprior.engine import generate_each

    for (count, earlier), alike in groupby(batch, lambda part: (part.count, part.earlier)):
        prompts, firsts = zip(*((part.prompt, part.first) for part in alike), strict=True)
        changes = {"n": count, "distinct_from": options.distinct_from + earlier}
        sized = options.model_copy(update=changes)
        samples = generate_each(model, prompts, sampling, sized, guide=guide, firsts=firsts)
        for prompt, completions in zip(prompts, samples, strict=True):
            yield {"prompt": prompt, "completions": [*map(asdict, completions)]}


def _example(model: "Model", prompt: ChatPrompt, options: Generation) -> object:
    return (
        example_of(model, prompt) if options.chat else model.encode_prompts([prompt_text(prompt)])
    )


def _samples(
    prompt_number: int, prompt: ChatPrompt, completions: list[Record], distinct: bool
) -> list[dict[str, Any]]:
    return [
        {
            "prompt_number": prompt_number,
            "prompt": prompt_text(prompt),
            "sample": number,
            "text": completion["text"],
            "tokens": len(completion["token_ids"]),
            "finish_reason": completion["finish_reason"],
            **({"duplicate": completion["duplicate"]} if distinct else {}),
            **({"reasoning": completion["reasoning"]} if completion.get("reasoning") else {}),
        }
        for number, completion in enumerate(completions, 1)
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
        "unanswered": sum("reasoning" in each and not each["text"] for each in samples),
        "cut_off": sum(sample["finish_reason"] == "length" for sample in samples),
    }
    shown = [
        {name: each[name] for name in ("prompt", "sample", "text")} for each in samples[:SHOWN]
    ]
    lost = summary["unanswered"]
    report = Report(
        "Samples",
        f"samples.csv has {_count(len(samples), 'sample')} for {_count(prompts, 'prompt')}.",
        notes=[
            f"They hold {summary['generated_tokens']:,} tokens. "
            f"Samples that ended at a length limit: {summary['cut_off']:,}."
            + (f" Ended while thinking, with no answer: {lost:,}." if lost else "")
        ],
        details=[Table(f"The first {len(shown)} samples", shown)],
        facts=changed_settings(run),
    )
    run.write_csv(SAMPLES, samples)
    run.finish(summary, report.html())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

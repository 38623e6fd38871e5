"""Samples for many prompts, in batches: into a run folder, on workers, or both."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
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
from unprior.sampling.settings import MIN_P, PRESETS, Sampling
from unprior.studies import ModelSource, model_loader

if TYPE_CHECKING:
    from unprior.engine import Guide, Model

COMMAND = "generate"
COMPLETIONS = "completions.jsonl"
SHOWN = 50


@dataclass(frozen=True)
class Part:
    """Some or all of one prompt's samples, which a run stores as one row."""

    prompt: ChatPrompt
    first: int
    """The number that the first sample's random draws follow from."""
    count: int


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
    load = model_loader(model)
    if isinstance(prompts, str):
        raise UsageError("prompts should be a list, a DataFrame or a Path, got one string")
    if not isinstance(sampling, Sampling | None):
        raise UsageError(f"sampling should be a Sampling, got {type(sampling).__name__}")
    if guide and out is not None and not guidance:
        raise UsageError("a run folder must tell one guide from another: give `guidance` too")
    texts = _checked(prompts)
    sampling = sampling or Sampling()
    options = seeded(merge_options(Generation, options, keywords), out)
    settings = options.model_dump() | sampling.model_dump() | dict(guidance or {})
    settings |= newer_settings(stored_settings(out, COMMAND))
    with RunFolder(out, COMMAND, settings, inputs=texts) as run:
        if options.chat:
            refuse_old_thinking(run.path / COMPLETIONS)
        loaded = load()
        guided = guide(loaded) if guide else None
        sampling.check_ids(loaded.vocab_size)
        stored = {row["id"] for row in read_rows(run.path / COMPLETIONS)}
        parts = _parts(loaded, texts, options, guided, stored)
        run.begin(loaded, _example(loaded, texts[0], options))
        sizes = [part.count for part in parts.values()]
        work = partial(_rows, loaded, sampling, options, guided)
        batch_size, report = requests_in_batch(max(sizes)), by_size(progress, sizes)
        samples = []
        rows = run.stream(COMPLETIONS, parts, work, batch_size, report)
        for number, prompt in enumerate(texts, 1):
            completions: list[Record] = []
            while len(completions) < options.n:
                completions += next(rows)["completions"]
            samples += _samples(number, prompt, completions, options.distinct) if run.out else []
            yield {"prompt": prompt, "completions": completions}
        next(rows, None)  # lets the stream put its file in order
        if run.out:
            _finish(run, samples, len(texts))


def seeded(options: Generation, out: Out) -> Generation:
    """Return the options with a seed: the one given, the resumed run's, or a fresh one."""
    if options.seed is None and (stored := stored_settings(out, COMMAND)):
        options = options.model_copy(update={"seed": stored.get("seed")})
    return options.seeded()


def resumed_preset(preset: str, out: Out) -> str:
    """Return the label for what `--preset` meant when the run in `out` began."""
    with_min_p = preset in PRESETS and has_old_presets(stored_settings(out, COMMAND))
    return f"{preset},min_p={MIN_P}" if with_min_p else preset


def _checked(prompts: TableSource) -> Sequence[ChatPrompt]:
    """Return the prompts as a list. The engine checks each text and conversation."""
    if isinstance(prompts, list) and prompts and all(isinstance(p, str | list) for p in prompts):
        return prompts
    return read_prompts(prompts, conversations=True)


def _parts(
    model: "Model",
    prompts: Sequence[ChatPrompt],
    options: Generation,
    guide: "Guide | None",
    stored: set[str],
) -> dict[str, Part]:
    from unprior.engine import first_numbers

    def split(key: str) -> dict[str, range]:
        # Distinct samples must be made together.
        return (
            {key: range(options.n)} if options.distinct else split_samples(key, options.n, stored)
        )

    firsts = first_numbers(model, prompts, options, guide)
    return {
        key: Part(prompt, first + numbers.start, len(numbers))
        for number, (prompt, first) in enumerate(zip(prompts, firsts, strict=True), 1)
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

    for count, alike in groupby(batch, lambda part: part.count):
        prompts, firsts = zip(*((part.prompt, part.first) for part in alike), strict=True)
        sized = options.model_copy(update={"n": count})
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
    usual = Sampling().model_dump(mode="json") | Generation().model_dump(mode="json")
    usual |= newer_settings(None)
    report = Report(
        "Samples",
        f"samples.csv has {_count(len(samples), 'sample')} for {_count(prompts, 'prompt')}.",
        notes=[
            f"They hold {summary['generated_tokens']:,} tokens. "
            f"Samples that ended at a length limit: {summary['cut_off']:,}."
            + (f" Ended while thinking, with no answer: {lost:,}." if lost else "")
        ],
        details=[Table(f"The first {len(shown)} samples", shown)],
        facts={"model": summary["model"]["name"]}
        | {name: value for name, value in settings.items() if value != usual.get(name)},
    )
    run.write_csv("samples.csv", samples)
    run.finish(summary, report.html())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

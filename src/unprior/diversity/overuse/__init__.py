"""`cliches`: what a model's texts overuse, as a table and as a list of bans."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from unprior.client.requests import ChatPrompt, SampleRequest, prompt_text
from unprior.client.sampling import (
    ChatModel,
    ChatModelSource,
    chat_model_loader,
    draw_rows,
    example_of,
    requests_in_batch,
)
from unprior.diversity.generating import COMPLETIONS
from unprior.diversity.near_duplicates import strings_in
from unprior.diversity.overuse.finding import FEWEST_TEXTS, OVERUSE, Cliche, Corpus
from unprior.diversity.settings import ClicheOptions
from unprior.diversity.sweeping.plan import BUNDLED
from unprior.diversity.texts import TextSource, read_texts
from unprior.diversity.topping_up import ATTEMPTS
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import MANIFEST, Out, Progress, Record, RunFolder, read_rows
from unprior.runs.prompts import read_prompts
from unprior.runs.report import Plot, Report, Table
from unprior.runs.result import StudyResult
from unprior.runs.statistics import share_interval
from unprior.runs.tables import read_list, read_table
from unprior.sampling.bans import MOST_PATTERNS
from unprior.sampling.reasoning import split_reply
from unprior.sampling.settings import Sampling
from unprior.studies import study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMMAND = "diversity cliches"
BANS = "bans.txt"
SHOWN = 20
Reply = tuple[str, str]  # a prompt, and a text that answers it
_SAMPLING = {"prompts", "n", "max_tokens", "preset", "seed"}


@study(ClicheOptions)
def cliches(
    source: "TextSource | ChatModelSource",
    out: Out = None,
    options: ClicheOptions | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> StudyResult:
    """List the words, names, phrases and openings that texts overuse.

    `source` is texts, as `measure` takes them, or a model that is to write some. A string is a
    model's name, unless it names a file or a run folder. The keywords are the fields of
    `ClicheOptions`. The table has a row for each cliché, and `summary["bans"]` suits `ban`.
    """
    options = merge_options(ClicheOptions, options, keywords)
    if _is_model(source):
        load, settings = chat_model_loader(source), options.model_dump(include=_SAMPLING)
        file = settings.pop("prompts")
        encoding = options.encoding if file else None
        read = read_prompts(file or BUNDLED / "prompts.csv", encoding, conversations=True)
        prompts = [*{prompt_text(prompt): prompt for prompt in read}.values()]
        _check_enough(len(prompts) * options.n)
        sampling = Sampling.preset(options.preset)
        with RunFolder(out, COMMAND, settings, inputs=prompts) as run:
            replies = [*_sampled(run, load(), prompts, sampling, options, progress)]
            return _finish(run, replies, options)
    if unused := sorted(_SAMPLING & options.model_fields_set):
        flag = "--" + unused[0].replace("_", "-")
        raise UsageError(f"{flag} is for sampling a model, and texts were given: drop it")
    replies = read_replies(source, options.encoding)
    _check_enough(len(replies))
    with RunFolder(out, COMMAND, {}, inputs=replies) as run:
        run.begin()
        return _finish(run, replies, options)


def read_replies(source: Any, encoding: str | None) -> list[Reply]:
    """As `read_texts`, but also for `generate`'s folder, and for texts that have no prompts."""
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        if rounds := read_rows(source / COMPLETIONS) or read_rows(source / ATTEMPTS):
            return [
                (prompt_text(row["prompt"]), split_reply(completion["text"]).text)
                for row in rounds
                for completion in row["completions"]
            ]
        if source.suffix.lower() == ".txt":
            return [("", line) for line in read_list(source, encoding)]
    if hasattr(source, "columns") or (isinstance(source, Path) and not source.is_dir()):
        rows = read_table(source, ["text"], ["prompt"], encoding, may_be_empty=["text"])
        return [(row["prompt"], split_reply(row["text"]).text) for row in rows]
    return [(each.prompt, each.text) for each in read_texts(source, encoding)]


def _is_model(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return callable(source) or (hasattr(source, "name") and not hasattr(source, "__len__"))
    path = Path(source)
    if path.is_dir():
        return not (path / MANIFEST).exists()
    return path.suffix == ".gguf" or not (path.exists() or path.suffix[1:].isalpha())


def _check_enough(texts: int) -> None:
    if texts < FEWEST_TEXTS:
        raise UsageError(f"a cliché needs {FEWEST_TEXTS} texts to show in, got {texts}: give more")


def _sampled(
    run: RunFolder,
    model: ChatModel,
    prompts: Sequence[ChatPrompt],
    sampling: Sampling,
    options: ClicheOptions,
    progress: Progress | None,
) -> Iterator[Reply]:
    run.begin(model, example_of(model, prompts[0]))
    tasks = {
        str(number): SampleRequest(prompt, sampling, options.max_tokens, options.n, options.seed)
        for number, prompt in enumerate(prompts, 1)
    }
    work, size = partial(draw_rows, model), requests_in_batch(options.n)
    rows = run.complete("samples.jsonl", tasks, work, size, progress)
    for prompt, row in zip(prompts, rows, strict=True):
        yield from ((prompt_text(prompt), sample["text"]) for sample in row["samples"])


def _prose(text: str) -> str:
    """Of JSON, only the strings that are values: a ban on a key would leave no valid answer."""
    may_be_cut_off = text.lstrip().startswith(('{"', '[{"'))
    with suppress(ValueError):
        value = from_json(text, allow_partial="trailing-strings" if may_be_cut_off else False)
        return " | ".join(strings_in(value))
    return text


def _finish(run: RunFolder, replies: list[Reply], options: ClicheOptions) -> StudyResult:
    corpus = Corpus([prompt for prompt, _ in replies], [_prose(text) for _, text in replies])
    found, total = corpus.cliches(options.min_share), len(replies)
    too_many = [each for each in found if not each.anywhere][MOST_PATTERNS:]
    found = [each for each in found if each not in too_many]
    rows = [_row(each, total) for each in found]
    holders = frozenset[int]().union(*(each.holders for each in found))
    summary = {
        "model": run.manifest["model"],
        "texts": total,
        "language": corpus.language,
        "min_share": options.min_share,
        "with_a_cliche": share_interval(len(holders), total),
        "cliches": rows,
        "bans": [each.ban for each in found],
    }
    report = _report(found, summary, run.out)
    run.write_text(BANS, "".join(f"{each.ban}\n" for each in found))
    run.write_csv("cliches.csv", rows)
    run.finish(summary, report.html())
    return StudyResult(summary=summary, report=report, records=rows, out=run.out)


def _row(cliche: Cliche, total: int) -> Record:
    first, second = cliche.examples
    return {
        "cliche": cliche.text,
        "kind": cliche.kind,
        "share": len(cliche.holders) / total,
        "texts": len(cliche.holders),
        "prompts": cliche.prompts,
        "example": first,
        "another_example": second,
        "ban": cliche.ban,
    }


def _report(found: list[Cliche], summary: Record, out: Path | None) -> Report:
    total = summary["texts"]
    facts = {name: summary[name] for name in ("texts", "language", "min_share")}
    facts |= {"model": summary["model"]["name"]} if summary["model"] else {}
    rule = (
        f"A cliché is in at least {summary['min_share']:.0%} of the texts, and in {FEWEST_TEXTS} "
        f"or more. It is a name, an opening, or {OVERUSE} times as frequent as in people's "
        "writing. What a text's prompt asked for does not count."
    )
    if not found:
        return Report("Clichés", f"The {total:,} texts share no cliché.", [rule], facts=facts)

    def table(title: str, some: list[Cliche]) -> list[Table]:
        rows = [
            {
                "Cliché": each.text,
                "Kind": each.kind,
                "Texts": f"{len(each.holders) / total:.0%}",
                "Example": each.examples[0],
            }
            for each in some
        ]
        return [Table(title, rows)] if rows else []

    def bars(figure: "Figure") -> None:
        axes, top = figure.subplots(), found[:SHOWN]
        axes.barh(range(len(top)), [100 * len(each.holders) / total for each in top])
        axes.set_yticks(range(len(top)), [each.text for each in top])
        axes.set(xlabel="Texts that have it, %", ylim=(len(top) - 0.5, -0.5))

    finding = (
        f"{summary['with_a_cliche'].mean:.0%} of {total:,} texts have a cliché. Of the "
        f'{len(found):,} found, "{found[0].text}" leads, in {len(found[0].holders) / total:.0%}.'
    )
    return Report(
        "Clichés",
        finding,
        [rule],
        [Plot("The commonest", bars, inches=(8.5, 0.8 + 0.22 * len(found[:SHOWN])))],
        table("The commonest clichés", found[:SHOWN]),
        table("The others", found[SHOWN:]),
        facts,
        shlex.join(["unprior", "generate", "--ban-file", str(out / BANS)]) if out else "",
    )

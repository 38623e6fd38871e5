"""The judging study: every judge grades every text, without knowing its condition."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from unprior.client.endpoint import Endpoint
from unprior.client.requests import SampleRequest
from unprior.client.sampling import ChatModel, draw, example_of
from unprior.client.settings import RequestOptions
from unprior.diversity.judge.judges import Panel, named_errors, panel_of
from unprior.diversity.judge.report import judge_report
from unprior.diversity.judge.rubric import question, verdict
from unprior.diversity.judge.settings import JudgeOptions
from unprior.diversity.judge.summary import summarise
from unprior.diversity.resuming import has_old_presets, newer_settings, stored_settings
from unprior.diversity.texts import Text, TextSource, read_texts, select
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import merge_options, split_keywords
from unprior.runs.folder import SUMMARY, Out, Progress, Record, RunFolder, fingerprint, read_summary
from unprior.runs.result import StudyResult
from unprior.sampling.settings import Sampling
from unprior.studies import model_loader, study

COMMAND = "diversity judge"
REPLIES = "replies.jsonl"
BATCH = 32


@study(JudgeOptions, RequestOptions)
def judge(
    texts: TextSource,
    judges: object,
    out: Out = None,
    options: JudgeOptions | None = None,
    progress: Progress | None = None,
    *,
    encoding: str | None = None,
    dtype: Dtype | None = None,
    device: str | None = None,
    **keywords: Any,
) -> StudyResult:
    """Have models grade texts on seven criteria, blind to the condition that each came from.

    `texts` is a sweep, or a file or DataFrame with `prompt`, `text` and maybe `condition`. `judges`
    is a model, its name or a server's URL, or a list or dict of them. The keywords are the fields
    of `JudgeOptions` and `RequestOptions`. The table has a row for each judge and text.
    """
    judging, requests = split_keywords(keywords, JudgeOptions, RequestOptions)
    options = merge_options(JudgeOptions, options, judging)
    panel = panel_of(
        judges,
        lambda name: model_loader(name, dtype=dtype, device=device)(),
        **RequestOptions(**requests).model_dump(),
    )
    given = read_texts(texts, encoding)
    if not all(text.prompt for text in given):
        raise UsageError("a judge needs each text's prompt: give {prompt: texts}, or a table")
    chosen, baseline = select(given, options.conditions, options.baseline, options.per_prompt)
    asked = [question(text.prompt, text.text.strip()) for text in chosen]
    ids = [fingerprint(each)[:20] for each in asked]
    # In order of hash, which mixes the conditions. Equal texts are judged once.
    tasks = dict(sorted(zip(ids, asked, strict=True)))

    with RunFolder(out, COMMAND, {"baseline": baseline}, inputs=chosen) as run:
        _refuse_smaller_panel(run.path, panel)
        run.begin()
        rows, about = [], {}  # each judge's replies are a run of their own, so one can join later
        for number, (name, load) in enumerate(panel.items()):
            report = progress and partial(_of_panel, progress, number, len(panel))
            with named_errors(f"judge {name}"):
                replies, model = _ask(load, name, run.path, tasks, options, report)
            about[name] = {
                "model": model,
                "sampled": any("sampled" in each for each in replies.values()),
            }
            rows += [_row(name, text, replies[key]) for text, key in zip(chosen, ids, strict=True)]
        summary = summarise(rows, baseline)
        for name, facts in about.items():
            summary["judges"][name] |= facts
        result = StudyResult(
            summary=summary, report=judge_report(summary, rows), records=rows, out=run.out
        )
        run.write_csv("verdicts.csv", rows)
        run.finish(summary, result.report.html())
    return result


def reply_rows(source: ChatModel, options: JudgeOptions, questions: list[str]) -> list[Record]:
    """Return the judge's reply to each question: its likeliest, where a server allows that."""
    how = options.model_dump(include={"max_tokens", "thinking"}) | {"any_temperature": True}
    drawn = draw(
        source, [SampleRequest(each, Sampling(temperature=0), **how) for each in questions]
    )
    sampled = isinstance(source, Endpoint) and "temperature" in source.refused
    return [
        {"reply": sample.text, "finish_reason": sample.finish_reason}
        | ({"sampled": True} if sampled else {})
        for [sample] in drawn
    ]


def _ask(
    load: Callable[[], ChatModel],
    name: str,
    out: Path,
    tasks: dict[str, str],
    options: JudgeOptions,
    progress: Progress | None,
) -> tuple[dict[str, Record], Record]:
    """One judge's replies by task, and what it is. A local model is freed on return."""
    folder = out / f"judge-{fingerprint(name)[:8]}"
    stored = stored_settings(folder, COMMAND)
    settings = {"judge": name, "max_tokens": options.max_tokens}
    with RunFolder(
        folder, COMMAND, settings | newer_settings(stored, options.thinking), tasks
    ) as run:
        source = load()
        if has_old_presets(stored) and isinstance(source, Endpoint):
            options = options.model_copy(update={"thinking": None})  # 0.1.0 left it to the server
        run.begin(source, example_of(source, next(iter(tasks.values()))))
        work = partial(reply_rows, source, options)
        replies = run.complete(REPLIES, tasks, work, BATCH, progress)
        return dict(zip(tasks, replies, strict=True)), run.manifest["model"]


def _row(name: str, text: Text, reply: Record) -> Record:
    grades = verdict(reply["reply"], text.text)
    return {
        "judge": name,
        "condition": text.condition,
        "prompt": text.prompt,
        "sample": text.sample,
        "parsed": grades is not None,
        **(grades or {}),
        "reply": reply["reply"],
        "cut_off": reply["finish_reason"] == "length",
    }


def _refuse_smaller_panel(out: Path, judges: Panel) -> None:
    earlier = read_summary(out, COMMAND)["judges"] if (out / SUMMARY).exists() else {}
    if dropped := [name for name in earlier if name not in judges]:
        raise UsageError(
            f"{out} has a report with the judge {dropped[0]}: name it too, or choose another --out"
        )


def _of_panel(progress: Progress, finished: int, judges: int, done: int, total: int) -> None:
    progress(finished * total + done, judges * total)

"""Puts every text before every judge, one at a time and with nothing to show where it came from."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from unprior.client.requests import SampleRequest
from unprior.client.sampling import ChatModel, draw, example_of
from unprior.diversity.judge.judges import Judge, named_errors
from unprior.diversity.judge.report import judge_report
from unprior.diversity.judge.rubric import question, verdict
from unprior.diversity.judge.settings import JudgeOptions
from unprior.diversity.judge.summary import summarise
from unprior.diversity.reporting import Result
from unprior.diversity.texts import Text, select
from unprior.errors import UsageError
from unprior.runs.folder import SUMMARY, Progress, Record, RunFolder, fingerprint, read_summary
from unprior.sampling.settings import Sampling

COMMAND = "diversity judge"
REPLIES = "replies.jsonl"
BATCH = 32


def judge(
    texts: Sequence[Text],
    judges: Mapping[str, Judge],
    out: str | Path,
    options: JudgeOptions | None = None,
    progress: Progress | None = None,
) -> Result:
    """Have each of the named `judges` grade the texts, into the run folder `out`.

    Each judge's replies are a run of their own inside it, so a judge can be added later.
    """
    options = options or JudgeOptions()
    if not judges:
        raise UsageError("name at least one judge, with --judge")
    texts, baseline = select(texts, options.conditions, options.baseline, options.per_prompt)
    asked = [question(text.prompt, text.text.strip()) for text in texts]
    ids = [fingerprint(each)[:20] for each in asked]
    # In order of hash, which mixes the conditions. Equal texts are judged once.
    tasks = dict(sorted(zip(ids, asked, strict=True)))

    with RunFolder(out, COMMAND, {"baseline": baseline}, inputs=texts) as run:
        _refuse_smaller_panel(run.path, judges)
        run.begin()
        rows, models = [], {}
        for number, (name, member) in enumerate(judges.items()):
            report = progress and partial(_of_panel, progress, number, len(judges))
            with named_errors(f"judge {name}"):
                replies, models[name] = _hear(member, name, run.path, tasks, options, report)
            rows += [_row(name, text, replies[key]) for text, key in zip(texts, ids, strict=True)]
        summary = summarise(rows, baseline)
        for name, model in models.items():
            summary["judges"][name]["model"] = model
        result = Result(summary, judge_report(summary, rows))
        run.write_csv("verdicts.csv", rows)
        run.finish(summary, result.report.html())
    return result


def reply_rows(source: ChatModel, max_tokens: int, questions: list[str]) -> list[Record]:
    requests = [SampleRequest(each, Sampling(temperature=0), max_tokens) for each in questions]
    return [
        {"reply": sample.text, "finish_reason": sample.finish_reason}
        for [sample] in draw(source, requests)
    ]


def _hear(
    member: Judge,
    name: str,
    out: Path,
    tasks: dict[str, str],
    options: JudgeOptions,
    progress: Progress | None,
) -> tuple[dict[str, Record], Record]:
    """One judge's replies by task, and what it is. A local model is freed on return."""
    settings = {"judge": name, "max_tokens": options.max_tokens}
    with RunFolder(out / f"judge-{fingerprint(name)[:8]}", COMMAND, settings, tasks) as run:
        source = member() if callable(member) else member
        run.begin(source, example_of(source, next(iter(tasks.values()))))
        work = partial(reply_rows, source, options.max_tokens)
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


def _refuse_smaller_panel(out: Path, judges: Mapping[str, Judge]) -> None:
    earlier = read_summary(out, COMMAND)["judges"] if (out / SUMMARY).exists() else {}
    if dropped := [name for name in earlier if name not in judges]:
        raise UsageError(
            f"{out} has a report with the judge {dropped[0]}: name it too, or choose another --out"
        )


def _of_panel(progress: Progress, finished: int, judges: int, done: int, total: int) -> None:
    progress(finished * total + done, judges * total)

"""The IFEval study, on responses that are given or generated."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from unprior.client.endpoint import Endpoint
from unprior.client.requests import SampleRequest
from unprior.client.sampling import (
    ChatModelSource,
    chat_model_loader,
    check_prompts,
    draw_rows,
    example_of,
    requests_in_batch,
)
from unprior.diversity.conditions import BASELINE, parse_conditions
from unprior.diversity.endpoint import check_support, source_loader
from unprior.diversity.ifeval.checker import Checker, IfevalPrompt
from unprior.diversity.ifeval.inputs import read_prompts, read_responses
from unprior.diversity.ifeval.report import ifeval_report
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.diversity.ifeval.summary import summarise
from unprior.diversity.resuming import (
    has_old_presets,
    newer_settings,
    refuse_old_thinking,
    stored_settings,
)
from unprior.diversity.texts import find_baseline
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.sampling.reasoning import split_reply
from unprior.sampling.settings import Preset
from unprior.studies import study

COMMAND = "diversity ifeval"
SAMPLES = "samples.jsonl"
RESPONSES = "responses.jsonl"


@study(IfevalOptions)
def ifeval(
    model: "ChatModelSource | None" = None,
    out: Out = None,
    *,
    prompts: TableSource | None = None,
    responses: TableSource | None = None,
    baseline: str = BASELINE,
    encoding: str | None = None,
    progress: Progress | None = None,
    dtype: Dtype | None = None,
    device: str | None = None,
    **keywords: Any,
) -> StudyResult:
    """Score instruction following, on a `model`'s responses or on `responses` from elsewhere.

    `prompts` and `responses` are files, lists or DataFrames. Without `prompts`, IFEval's are
    fetched from the Hugging Face hub. The keywords are the fields of `IfevalOptions`. The table
    has a row for each instruction of each response.
    """
    if responses is not None:
        if model is not None or keywords:
            raise UsageError("--responses are scored as they are: drop the options for generating")
        return score(responses, out, prompts, baseline=baseline, encoding=encoding)
    if model is None:
        raise UsageError("give a model to generate responses, or responses= to score")
    if baseline != BASELINE:
        raise UsageError("--baseline names a condition in --responses: give those, or drop it")
    load = source_loader(model, dtype, device)
    return evaluate(load, out, prompts, encoding=encoding, progress=progress, **keywords)


@study()
def score(
    responses: TableSource,
    out: Out = None,
    prompts: TableSource | None = None,
    *,
    baseline: str = BASELINE,
    encoding: str | None = None,
) -> StudyResult:
    """Check responses that were written elsewhere."""
    checker = Checker()
    asked = read_prompts(prompts, checker, encoding)
    rows, unmatched = read_responses(responses, asked, encoding)
    baseline = find_baseline(baseline, list(dict.fromkeys(row["condition"] for row in rows)))
    with RunFolder(out, COMMAND, {"baseline": baseline}, inputs=[asked, rows]) as run:
        run.begin()
        facts = {"model": None, "max_tokens": None, "unmatched_responses": unmatched}
        return _finish(run, checker, asked, rows, baseline, facts)


@study(IfevalOptions)
def evaluate(
    model: ChatModelSource,
    out: Out = None,
    prompts: TableSource | None = None,
    options: IfevalOptions | None = None,
    *,
    encoding: str | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> StudyResult:
    """Generate responses under the baseline and each condition, resuming `out`, and check them."""
    load = chat_model_loader(model)
    options = merge_options(IfevalOptions, options, keywords)
    stored = stored_settings(out, COMMAND)
    conditions = parse_conditions([BASELINE, *options.conditions], not has_old_presets(stored))
    checker = Checker()
    asked = read_prompts(prompts, checker, encoding)[: options.limit]
    plan = [(name, prompt) for name in conditions for prompt in asked]
    sizes = options.model_dump(include={"max_tokens", "n", "seed", "thinking"})
    tasks = {
        f"{name} {prompt.key}": SampleRequest(
            prompt.text, conditions[name].sampling, distinct=conditions[name].distinct, **sizes
        )
        for name, prompt in plan
    }
    settings = options.model_dump(exclude={"limit", "thinking"}) | {
        "conditions": list(conditions),
        **newer_settings(stored, options.thinking),
    }
    with RunFolder(out, COMMAND, settings, inputs=asked) as run:
        if has_old_presets(stored):
            refuse_old_thinking(run.path / SAMPLES)
        source = load()
        if isinstance(source, Endpoint):
            _check_server(source, conditions)
        else:
            check_prompts(source, [prompt.text for prompt in asked])
        run.begin(source, example_of(source, asked[0].text))
        batch_size = requests_in_batch(options.n)
        drawn = run.complete(SAMPLES, tasks, partial(draw_rows, source), batch_size, progress)
        rows = _responses(plan, drawn)
        run.write_text(RESPONSES, "".join(json.dumps(row) + "\n" for row in rows))
        facts = {
            "model": run.manifest["model"],
            "max_tokens": options.max_tokens,
            "unmatched_responses": 0,
        }
        return _finish(run, checker, asked, rows, BASELINE, facts)


def _check_server(endpoint: Endpoint, conditions: dict[str, Preset]) -> None:
    for name, field in check_support(endpoint, conditions, likelihood=False).left_out.items():
        raise UsageError(
            f"{endpoint.connection.url} does not show that it obeys {field}: "
            f"drop the condition {name}, or use another server"
        )


def _responses(plan: Sequence[tuple[str, IfevalPrompt]], drawn: Sequence[Record]) -> list[Record]:
    return [
        {
            "condition": name,
            "key": prompt.key,
            "sample": number,
            "prompt": prompt.text,
            "response": sample["text"],
            "finish_reason": sample["finish_reason"],
        }
        | ({"reasoning": sample["reasoning"]} if sample["reasoning"] else {})
        for (name, prompt), row in zip(plan, drawn, strict=True)
        for number, sample in enumerate(row["samples"])
    ]


def _answer(row: Record) -> Record:
    """The row without the thinking at its response's start, and with whether that left nothing."""
    if "reasoning" in row:  # it is divided already
        return row | {"unanswered": not row["response"].strip()}
    answer, _, unanswered = split_reply(row["response"])
    return row | {"response": answer, "unanswered": unanswered}


def _finish(
    run: RunFolder,
    checker: Checker,
    prompts: Sequence[IfevalPrompt],
    responses: Sequence[Record],
    baseline: str,
    facts: Mapping[str, object],
) -> StudyResult:
    by_key = {prompt.key: prompt for prompt in prompts}
    checked: list[Record] = [
        row | checker.check(by_key[row["key"]], row["response"]) for row in map(_answer, responses)
    ]
    instructions = [
        {name: row[name] for name in ("condition", "key", "sample")}
        | {"instruction": instruction, "strict": strict, "loose": loose}
        for row in checked
        for instruction, strict, loose in zip(
            by_key[row["key"]].instructions, row["strict"], row["loose"], strict=True
        )
    ]
    summary = {**summarise(checked, len(prompts), baseline), **facts}
    report = ifeval_report(summary, instructions)
    run.write_csv("instructions.csv", instructions)
    run.finish(summary, report.html())
    return StudyResult(summary=summary, report=report, records=instructions, out=run.out)

"""IFEval from prompts to a finished run folder, on responses that are given or generated."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from unprior.client.endpoint import Endpoint
from unprior.client.requests import SampleRequest
from unprior.client.sampling import (
    ChatModel,
    check_prompts,
    draw_rows,
    example_of,
    requests_in_batch,
)
from unprior.diversity.conditions import BASELINE, parse_conditions
from unprior.diversity.endpoint import check_support
from unprior.diversity.ifeval.checker import Checker, IfevalPrompt
from unprior.diversity.ifeval.inputs import read_prompts, read_responses
from unprior.diversity.ifeval.report import ifeval_report
from unprior.diversity.ifeval.settings import IfevalOptions
from unprior.diversity.ifeval.summary import summarise
from unprior.diversity.reporting import Result
from unprior.diversity.texts import find_baseline
from unprior.errors import UsageError
from unprior.runs.folder import Progress, Record, RunFolder
from unprior.sampling.settings import Sampling

COMMAND = "diversity ifeval"
SAMPLES = "samples.jsonl"
RESPONSES = "responses.jsonl"


def score(
    responses: str | Path,
    out: str | Path,
    prompts: str | Path | None = None,
    *,
    baseline: str = BASELINE,
    encoding: str | None = None,
) -> Result:
    """Check a file of responses. Without `prompts`, those on the Hugging Face hub are used."""
    checker = Checker()
    asked = read_prompts(prompts, checker, encoding)
    rows, unmatched = read_responses(Path(responses), asked, encoding)
    baseline = find_baseline(baseline, list(dict.fromkeys(row["condition"] for row in rows)))
    with RunFolder(out, COMMAND, {"baseline": baseline}, inputs=[asked, rows]) as run:
        run.begin()
        facts = {"model": None, "max_tokens": None, "unmatched_responses": unmatched}
        return _finish(run, checker, asked, rows, baseline, facts)


def evaluate(
    model: "ChatModel | Callable[[], ChatModel]",
    out: str | Path,
    prompts: str | Path | None = None,
    options: IfevalOptions | None = None,
    *,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Generate responses under the baseline and each condition, resuming `out`, and check them.

    `model` may be a function that loads it, to be called once files and folder have been checked.
    """
    options = options or IfevalOptions()
    conditions = parse_conditions([BASELINE, *options.conditions])
    checker = Checker()
    asked = read_prompts(prompts, checker, encoding)[: options.limit]
    plan = [(name, prompt) for name in conditions for prompt in asked]
    tasks = {
        f"{name} {prompt.key}": SampleRequest(
            prompt.text, conditions[name], options.max_tokens, options.n, options.seed
        )
        for name, prompt in plan
    }
    settings = options.model_dump(exclude={"limit"}) | {"conditions": list(conditions)}
    with RunFolder(out, COMMAND, settings, inputs=asked) as run:
        source = model() if callable(model) else model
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


def _check_server(endpoint: Endpoint, conditions: dict[str, Sampling]) -> None:
    for name, field in check_support(endpoint, conditions).left_out.items():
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
        for (name, prompt), row in zip(plan, drawn, strict=True)
        for number, sample in enumerate(row["samples"])
    ]


def _finish(
    run: RunFolder,
    checker: Checker,
    prompts: Sequence[IfevalPrompt],
    responses: Sequence[Record],
    baseline: str,
    facts: Mapping[str, object],
) -> Result:
    by_key = {prompt.key: prompt for prompt in prompts}
    checked: list[Record] = [
        row | checker.check(by_key[row["key"]], row["response"]) for row in responses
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
    return Result(summary, report)

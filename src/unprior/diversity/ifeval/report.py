"""The IFEval report."""

from collections.abc import Sequence
from importlib.metadata import version

import pandas as pd

from unprior.diversity.conditions import label
from unprior.diversity.ifeval.summary import ACCURACIES
from unprior.diversity.metrics.scores import LEVEL
from unprior.diversity.reporting import changes_drawing, p_cell
from unprior.runs.folder import Record
from unprior.runs.report import Plot, Report, Table
from unprior.runs.statistics import Estimate

HEADLINE = "prompt_strict"


def ifeval_report(summary: Record, instructions: Sequence[Record]) -> Report:
    conditions, baseline = summary["conditions"], summary["baseline"]
    compared = {name: each for name, each in conditions.items() if "change" in each}
    accuracies = [
        {"Condition": label(name)} | {_heading(each): _points(result[each]) for each in ACCURACIES}
        for name, result in conditions.items()
    ]
    changes = [
        {
            "Condition": "" if number else label(name),
            "Accuracy": _heading(accuracy),
            "Change": _points(result["change"][accuracy], "+"),
            **p_cell(result["p_holm"][accuracy]),
        }
        for name, result in compared.items()
        for number, accuracy in enumerate(ACCURACIES)
    ]
    tests = "Sign-flip tests, paired by prompt; p is Holm-adjusted over the conditions."
    tables = [
        Table("Accuracy (%)", accuracies, "With 95% intervals over prompts."),
        Table(
            f"Change from {baseline} (points)", changes, tests * any("p" in row for row in changes)
        ),
        Table("Responses", [_response_row(*each) for each in conditions.items()]),
    ]
    plot = Plot(
        f"Change from {baseline}",
        changes_drawing(compared, {each: _heading(each) for each in ACCURACIES}, scale=100),
        "In points of accuracy, with 95% intervals over prompts.",
        (8.5, 1.2 + 0.35 * len(compared)),
    )
    model = {"Model": summary["model"]["name"]} if summary["model"] else {}
    return Report(
        title="IFEval",
        finding=_finding(summary, compared),
        notes=_notes(summary),
        plots=[plot] if compared else [],
        tables=[table for table in tables if table.rows],
        details=[_by_instruction(instructions)],
        facts=model | {"Checker": f"lm-eval {version('lm_eval')}"},
    )


def _finding(summary: Record, compared: Record) -> str:
    sentences = [
        f"Prompt-strict accuracy is {summary[HEADLINE]:.1%} on {summary['prompts']} prompts"
        + (f" for {summary['baseline']}." if compared else ".")
    ]
    clear = [name for name, result in compared.items() if result["p_holm"][HEADLINE] < LEVEL]
    sentences += [
        f"With {name} it changes by {_points(compared[name]['change'][HEADLINE], '+')} points."
        for name in clear
    ]
    if unclear := [name for name in compared if name not in clear]:
        sentences.append(f"The data show no clear change with {' or '.join(unclear)}.")
    return " ".join(sentences)


def _notes(summary: Record) -> list[str]:
    conditions = summary["conditions"]
    notes = []
    if summary["max_tokens"]:
        notes.append(
            f"Responses were capped at {summary['max_tokens']} tokens. One that is cut off is "
            "checked as it stands, so compare scores only under the same cap."
        )
    if missing := [
        f"{result['missing_responses']} of {result['missing_responses'] + result['prompts']}"
        + (f" for {name}" if len(conditions) > 1 else "")
        for name, result in conditions.items()
        if result["missing_responses"]
    ]:
        notes.append(f"Prompts with no response, which are left out: {'; '.join(missing)}.")
    if unanswered := sum(result["unanswered"] for result in conditions.values()):
        notes.append(
            f"Responses that ended while the model was thinking: {unanswered}. With no answer, "
            "they fail every instruction."
        )
    if summary["unmatched_responses"]:
        notes.append(
            f"Responses to none of the prompts, also left out: {summary['unmatched_responses']}."
        )
    if all(result["responses"] == result["prompts"] for result in conditions.values()):
        notes.append(
            "With one response to a prompt, Distinct-2 is the variety within a response. "
            "It falls with length."
        )
    return notes


def _response_row(name: str, result: Record) -> Record:
    cut_off = {} if result["cut_off"] is None else {"Cut off": f"{result['cut_off']:.0%}"}
    return {
        "Condition": label(name),
        "Prompts": result["prompts"],
        **cut_off,
        "Words": f"{result['words']:.0f}",
        "Distinct-2": f"{result['distinct_2']:.3f}",
    }


def _by_instruction(instructions: Sequence[Record]) -> Table:
    rows = [
        {"Instruction": instruction}
        | {
            condition: f"{own['strict'].sum()} of {len(own)}"
            for condition, own in checks.groupby("condition", sort=False)
        }
        for instruction, checks in pd.DataFrame(instructions).groupby("instruction")
    ]
    return Table("Followed strictly, by instruction", rows)


def _points(share: Estimate, sign: str = "") -> str:
    return f"{share:{sign}.1%}".replace("%", "")


def _heading(accuracy: str) -> str:
    return accuracy.replace("_", " ").capitalize()

"""A sweep's recommendation, in words and as a command."""

import json
import shlex

from unprior.client.endpoint import OUR_SERVER
from unprior.diversity.conditions import BASELINE, label, recommended_preset
from unprior.diversity.metrics.scores import GAIN, MEANINGS
from unprior.diversity.reporting import heading, points_of, times
from unprior.diversity.sweeping.recommendation import criteria
from unprior.runs.folder import Record


def finding(summary: Record) -> str:
    """Return the verdict in one short sentence."""
    verdict = summary["recommendation"]
    if name := verdict["setting"]:
        test = verdict["finalists"][name]
        if MEANINGS not in test:
            return f"Use {label(name)}: it raises Distinct-2 by {test[GAIN]['relative'].mean:.1%}."
        ours, plain = test["means"]
        return (
            f"Use {label(name)}: {summary['settings']['n']} samples have {ours:.1f} distinct "
            f"meanings, up from {plain:.1f}."
        )
    if verdict["status"] == "tasks too hard":
        return "Keep to plain sampling for now: the tasks are too hard to show a setting's cost."
    return "Keep to plain sampling: no setting is shown to add variety within the budget."


def command(summary: Record) -> str:
    """Return the command that samples as recommended or, for a served model, a request's fields."""
    name = summary["recommendation"]["setting"] or BASELINE
    if _is_served(summary):
        fields = {"temperature": 1.0} | summary["conditions"][name]["sampling"]
        return json.dumps(fields, ensure_ascii=False)
    flags = ["--model", summary["model"]["name"], "--preset", recommended_preset(summary)]
    return f"unprior generate PROMPT -n {summary['settings']['n']} {shlex.join(flags)}"


def advice(summary: Record) -> list[str]:
    """Return the notes that explain the verdict."""
    verdict = summary["recommendation"]
    notes = [_reason(summary)]
    if _is_served(summary):
        notes.append(
            "Send the fields above with temperature before XTC, and the server's other samplers "
            "off, as they were here."
        )
    if verdict["ties"]:
        notes.append(
            "It is not shown to gain more than these, which also seem to be within the budget: "
            + "; ".join(map(label, verdict["ties"]))
            + "."
        )
    return notes


def _is_served(summary: Record) -> bool:
    return summary["model"]["architecture"] in ("endpoint", OUR_SERVER)


def _reason(summary: Record) -> str:
    verdict = summary["recommendation"]
    budget = (
        f"The budget is {verdict['budget']:g} points of task accuracy, and "
        f"{verdict['max_perplexity']:g} times the perplexity."
    )
    match verdict["status"]:
        case "recommended":
            return f"{_evidence(verdict, verdict['setting'])} {budget}"
        case "cannot tell":
            name = min(verdict["finalists"], key=lambda name: _rank(verdict["finalists"][name]))
            return (
                f"The nearest is {label(name)}. {_evidence(verdict, name)} {budget} More prompts "
                "or a larger -n narrow the gain's interval, and more tasks or --confirm-samples "
                "the loss's. Another --budget reuses this folder's samples."
            )
        case "tasks too hard":
            passed = summary["conditions"][BASELINE]["accuracy"].mean
            return (
                f"{budget} The baseline passes only {passed:.0%} of the tasks, so even nonsense "
                "would keep to it. Give easier --tasks, more --task-tokens or a smaller --budget."
            )
    return budget


def shortfalls(verdict: Record, name: str) -> list[str]:
    worst = verdict["finalists"][name]["worst_case"]
    faults = {
        "the gain may be none": not worst.gain > 0,
        "the loss may be over the budget": worst.loss > verdict["budget"],
        f"its text may have over {verdict['max_perplexity']:g} times the perplexity": (
            times(worst.nats) > verdict["max_perplexity"]
        ),
    }
    return [fault for fault, found in faults.items() if found]


def _evidence(verdict: Record, name: str) -> str:
    test, faults = verdict["finalists"][name], shortfalls(verdict, name)
    gain = criteria(test)[0]
    what = "the number of meanings" if gain == MEANINGS else heading(gain)
    return (
        f"On fresh samples it changes {what} by {test[gain]['relative']:+.1%}, and "
        f"accuracy by {points_of(test):+.1f} points"
        + (f", but {' and '.join(faults)}." if faults else ".")
    )


def _rank(test: Record) -> tuple[bool, float, float]:
    """Return a sort key: finalists with a proven gain first, and then the one that risks least."""
    worst = test["worst_case"]
    unproven = not worst.gain > 0
    return unproven, 0 if unproven else worst.loss, -test[criteria(test)[0]]["difference"].mean

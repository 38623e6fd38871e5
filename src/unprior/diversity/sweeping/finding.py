"""A sweep's recommendation, in words."""

import json
import shlex

from unprior.client.endpoint import OUR_SERVER
from unprior.diversity.conditions import BASELINE, label, preset_for
from unprior.diversity.metrics.scores import GAIN
from unprior.diversity.reporting import points_of, times
from unprior.runs.folder import Record
from unprior.sampling.settings import Sampling


def finding(summary: Record) -> str:
    verdict = summary["recommendation"]
    budget = f"{verdict['budget']:g} points of task accuracy"
    match verdict["status"]:
        case "recommended":
            name = verdict["setting"]
            return f"For a budget of {budget}, use {label(name)}. {_evidence(verdict, name)}"
        case "cannot tell":
            name = min(verdict["finalists"], key=lambda name: _rank(verdict["finalists"][name]))
            return (
                f"The data cannot tell these settings apart well enough to recommend one for a "
                f"budget of {budget}. The nearest is {label(name)}. {_evidence(verdict, name)}"
            )
        case "tasks too hard":
            passed = summary["conditions"][BASELINE]["accuracy"].mean
            return (
                f"The data cannot tell these settings apart by their cost: the baseline passes "
                f"only {passed:.0%} of the tasks, so even nonsense would keep to a budget of "
                f"{budget}. Give easier --tasks, more --task-tokens or a smaller --budget."
            )
    return (
        f"The data cannot tell any setting to be better than the baseline: none gained variety "
        f"within a budget of {budget} and {verdict['max_perplexity']:g} times the perplexity."
    )


def advice(summary: Record) -> list[str]:
    verdict = summary["recommendation"]
    notes = []
    if name := verdict["setting"]:
        notes.append(_how_to_use(name, summary["conditions"][name]["sampling"], summary["model"]))
    if verdict["ties"]:
        notes.append(
            "It is not shown to gain more than these, which also seem to be within the budget: "
            + "; ".join(map(label, verdict["ties"]))
            + "."
        )
    if verdict["status"] == "cannot tell":
        notes.append(
            "More prompts or a larger -n narrow the gain's interval, and more tasks or "
            "--confirm-samples the loss's. Another --budget reuses this folder's samples."
        )
    return notes


def _how_to_use(name: str, sampling: Record, model: Record) -> str:
    if model["architecture"] in ("endpoint", OUR_SERVER):
        fields = json.dumps({"temperature": 1.0} | sampling, ensure_ascii=False)
        return (
            f"To use it, send {fields}, with temperature before XTC and the server's other "
            "samplers off, as they were here."
        )
    preset = preset_for(name, Sampling(**sampling))
    flags = shlex.join(["--model", model["name"], "--preset", preset])
    return f"To use it: unprior generate PROMPT {flags}"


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
    test = verdict["finalists"][name]
    gain, faults = test[GAIN]["relative"], shortfalls(verdict, name)
    return (
        f"On fresh samples it changes Distinct-2 by {gain:+.1%} at equal length, and "
        f"accuracy by {points_of(test):+.1f} points"
        + (f", but {' and '.join(faults)}." if faults else ".")
    )


def _rank(test: Record) -> tuple[bool, float, float]:
    """Return a sort key: finalists with a proven gain first, and then the one that risks least."""
    worst = test["worst_case"]
    unproven = not worst.gain > 0
    return unproven, 0 if unproven else worst.loss, -test[GAIN]["difference"].mean

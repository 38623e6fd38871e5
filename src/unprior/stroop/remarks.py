"""What the reports of several Stroop studies say alike."""

from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate

FEW_ITEMS = 30


def run_facts(summary: Record) -> Record:
    model = summary["model"]
    return {
        "Model": f"{model['name']} ({model['dtype']})",
        "Revision": model["revision"],
        "Chat template": "used" if summary["chat"] else "not used",
        "Stimuli": summary["stimuli"],
    }


def slope_finding(slope: Estimate) -> str:
    if slope.low > 0:
        verdict = "A stronger usual meaning goes with more interference"
    elif slope.high < 0:
        verdict = "A stronger usual meaning goes with less interference"
    else:
        verdict = "These data show no clear link between prior strength and interference"
    return f"{verdict}: after controls, Δ changes by {slope:.3f} per nat of prior strength."


def size_caution(items: int) -> list[str]:
    few = 1 < items < FEW_ITEMS
    return [f"With only {items} items, the intervals tend to be too narrow."] if few else []

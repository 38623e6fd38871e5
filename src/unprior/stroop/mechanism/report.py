"""The report of `stroop patch`."""

from collections.abc import Mapping

import pandas as pd

from unprior.runs.folder import Record
from unprior.runs.plots import grouped_plot
from unprior.runs.report import Report, Table
from unprior.stroop.mechanism.controls import DERANGEMENTS, SWAPS
from unprior.stroop.mechanism.plots import depth_plot, head_plot, position_plot
from unprior.stroop.mechanism.recovery import SPLITS
from unprior.stroop.mechanism.sites import GROUPS, TRIPLET, Point
from unprior.stroop.mechanism.summary import CONDITIONS, CONTROLS
from unprior.stroop.remarks import run_facts, size_caution

FILTERS = {"all": "All items", "positive": "Δ > 0"}
NAMES = {
    "clean": "neutral",
    "matched": "matched",
    "same_target": "same target",
    "swap": "swap",
    "mismatch": "mismatch",
}
QUANTITIES = {
    "target_logit": "Target logit",
    "distractor_logit": "Distractor logit",
    "target_log_p": "Target log P",
    "distractor_log_p": "Distractor log P",
}
DEFINITION = (
    "Activations from a prompt with a neutral word go into the conflict prompt, at the "
    "definition's subject, its target, the query word, or all three: the triplet. Recovery R is "
    "the mean change in margin over the mean gap between the two prompts. Brackets are 95% "
    "intervals over items."
)
DONORS = (
    "Swap takes the target's position from another item. Same target takes it from a prompt that "
    "gives this item's target to another subject: that fails too if the position binds the target "
    "to its subject, and not if the word is merely copied. Early in the model the position may not "
    "have read the subject yet; --from-layer tests later sites. Mismatch takes all three positions "
    f"from another item. Each is a mean over up to {SWAPS} donors, or {DERANGEMENTS} derangements."
)


def mechanism_report(summary: Record, curves: pd.DataFrame, maps: Record) -> Report:
    model, held_out, swept = summary["model"], summary["held_out"], summary["swept"]
    site = Point(summary["site"]["site"], summary["site"]["layer"])
    titles = {name: f"{FILTERS[name]} ({_size(sample)})" for name, sample in swept.items()}
    changes = {
        NAMES[name]: {label: result["change"][key] for key, label in QUANTITIES.items()}
        for name, result in held_out["all"]["conditions"].items()
    }
    has_heads = any(maps["by_head"])
    return Report(
        title=f"Mechanism of lexical override in {model['name']}",
        finding=_finding(held_out["all"], site),
        notes=[
            DEFINITION,
            _coverage(summary),
            DONORS,
            *_cautions(summary),
            *([] if has_heads else ["No attention heads were found, so they have no heat map."]),
            *size_caution(held_out["all"]["items"]),
        ],
        plots=[
            depth_plot(curves, titles, site),
            grouped_plot(
                "What each patch does to the two answers",
                f"Held-out items, at {site}, with 95% intervals. Neutral is the whole neutral "
                "prompt, and matched is its triplet.",
                changes,
                "Change from the conflict prompt (nats)",
            ),
            position_plot(maps),
            *([head_plot(maps)] if has_heads else []),
        ],
        tables=[_recoveries(summary, site), _breakdown(summary, "family")],
        details=[
            *(_changes(held_out, kind) for kind in ("change", "against_matched")),
            _splits(swept),
            *(
                _breakdown(summary, by)
                for by in ("style", "alignment")
                if len(summary[f"by_{by}"]) > 1
            ),
            *([_left_out(summary)] if summary["left_out"] else []),
            Table(
                "What the model saw", [{"Conflict prompt": maps["prompt"]}], "The heat maps' item."
            ),
        ],
        facts=run_facts(summary),
    )


def _finding(sample: Record, site: Point) -> str:
    if sample["flag"]:
        return (
            f"Recovery cannot be measured on these items: the gap that a patch would close, "
            f"{sample['gap']} nats on the held-out half, {sample['flag']}."
        )
    conditions = sample["conditions"]
    finding = (
        f"Patching the definition's subject, its target and the query word at {site} recovers "
        f"{sample['groups'][TRIPLET]} of the interference on held-out items"
    )
    if "swap" in conditions:
        finding += f", against {conditions['swap']['recovery']} with another item's target"
    if "same_target" in conditions:
        finding += (
            f" and {conditions['same_target']['recovery']} with the same target defined for "
            "another subject"
        )
    return finding + "."


def _coverage(summary: Record) -> str:
    swept, reported = summary["swept"]["all"]["items"], summary["held_out"]["all"]["items"]
    offered, styles = summary["offered"], summary["by_style"]
    text = (
        f"{swept} of {offered['items']} items were patched, in {len(styles)} of "
        f"{offered['styles']} styles ({', '.join(styles)}); without --all, the study takes a "
        "sample. The site is the "
        f"triplet's best from layer {summary['site']['from_layer']} on in {swept - reported} "
        f"of them, and is reported on the other {reported}. "
        f"Trials left out of the sample: {len(summary['left_out'])}."
    )
    if by_span := summary["aligned"].get("by span"):
        text += (
            f" Trials aligned by span, for want of a neutral word of the same length: {by_span}."
        )
    return text


def _cautions(summary: Record) -> list[str]:
    cautions = []
    for part, scope in (("swept", "Both halves"), ("held_out", "Held-out half")):
        cautions += [
            f"{scope}, {FILTERS[name].replace('All', 'all')}: the gap, {sample['gap']} nats, "
            f"{sample['flag']}, so R is not to be trusted there."
            for name, sample in summary[part].items()
            if sample["flag"]
        ]
        if "positive" not in summary[part]:
            cautions.append(f"{scope}: no item has Δ > 0.")
    if layers := summary["layers_without_resid_mid"]:
        cautions.append(
            f"This model has no resid_mid in {len(layers)} of its layers, so the study uses "
            "resid_pre and resid_post alone there."
        )
    sample = summary["held_out"]["all"]
    for name in CONTROLS:
        if lacking := sample["rows"] - sample["conditions"].get(name, {"rows": 0})["rows"]:
            cautions.append(f"Trials with no donor for the {NAMES[name]} control: {lacking}.")
    return cautions


def _recoveries(summary: Record, site: Point) -> Table:
    def column(sample: Record) -> Record:
        return {
            "Gap (nats)": sample["gap"],
            **{f"R, {group}": sample["groups"][group] for group in GROUPS},
            f"triplet − ({summary['site']['best_pair']})": sample["lead"],
            **{f"R, {NAMES[name]}": _control(sample, name) for name in CONTROLS},
            "Flag": _flag(sample),
        }

    columns = {
        f"{FILTERS[name]} ({_size(sample)})": column(sample)
        for name, sample in summary["held_out"].items()
    }
    rows = [
        {"": label, **cells}
        for label, cells in pd.DataFrame(columns, dtype=object).to_dict("index").items()
        if any(cells.values())
    ]
    caption = "The pair that the triplet is set against was chosen with the site."
    return Table(f"Held-out items, at {site}", rows, caption)


def _breakdown(summary: Record, by: str) -> Table:
    samples = summary[f"by_{by}"]
    rows = [
        {
            by.capitalize(): f"{name} ({sample['items']})" + ", flagged" * bool(sample["flag"]),
            "R, triplet": sample["groups"][TRIPLET],
            **{f"R, {NAMES[name]}": _control(sample, name) for name in ("same_target", "swap")},
        }
        for name, sample in samples.items()
    ]
    return Table(
        f"By {by}",
        rows,
        "Held-out items, with their number. Flagged: the gap may be zero, so R has no interval.",
    )


def _changes(held_out: Mapping[str, Record], kind: str) -> Table:
    rows = []
    for name, sample in held_out.items():
        for condition in CONDITIONS:
            result = sample["conditions"].get(condition, {})
            if kind in result:
                row = {"Items": FILTERS[name], "Patch": NAMES[condition]}
                row |= {label: result[kind][key] for key, label in QUANTITIES.items()}
                rows.append(row)
    if kind == "change":
        caption = "All logits can move together and leave the output as it was, so read log P too."
        return Table("Change from the conflict prompt", rows, caption)
    return Table("Each control less the matched triplet", rows, "Paired by item.")


def _splits(swept: Mapping[str, Record]) -> Table:
    def spread(values: Record, spec: str = ".2f") -> str:
        return f"{values['median']:{spec}} ({values['low']:{spec}} to {values['high']:{spec}})"

    rows = [
        {
            "Items": f"{FILTERS[name]} ({_size(sample)})",
            "Layer chosen": spread(splits["layer"], ".0f"),
            "R, triplet": spread(splits["triplet"]),
            "Triplet − best pair": spread(splits["lead"]),
            "Triplet ahead in": f"{splits['lead_positive']:.0%}",
        }
        for name, sample in swept.items()
        if (splits := sample["splits"])
    ]
    caption = (
        "Site and pair are chosen anew on one half and measured on the other. The median and the "
        "middle 95% of the splits, which is not a confidence interval."
    )
    return Table(f"Over {SPLITS} random splits", rows, caption)


def _left_out(summary: Record) -> Table:
    rows = [{key.capitalize(): value for key, value in row.items()} for row in summary["left_out"]]
    return Table("Left out", rows)


def _control(sample: Record, name: str) -> object:
    return sample["conditions"].get(name, {}).get("recovery")


def _flag(sample: Record) -> str | None:
    return sample["flag"] and f"the gap {sample['flag']}"


def _size(sample: Record) -> str:
    """Items, and trials too where styles make them more."""
    more = f", {sample['rows']} trials" if sample["rows"] > sample["items"] else ""
    return f"n = {sample['items']}{more}"

"""A sweep's report: the recommendation, then plots, samples and every metric."""

import math
from collections.abc import Mapping, Sequence

from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.metrics.embedding import unread_note
from unprior.diversity.metrics.scores import MEANINGS, Scores
from unprior.diversity.reporting import (
    INTERVALS,
    gain_heading,
    gain_of,
    heading,
    metric_table,
    p_cell,
    perplexity_of,
    points_of,
    tests_table,
    times,
    with_p,
)
from unprior.diversity.sweeping.finding import advice, command, finding, shortfalls
from unprior.diversity.sweeping.plots import ACCURACY, sweep_plots
from unprior.diversity.sweeping.recommendation import Trade, criteria
from unprior.runs.folder import Record
from unprior.runs.report import Report, Table

PROMPTS_SHOWN = 4
NEAR_CEILING = 0.9
VARIETY = [MEANINGS, "distinct_1", "distinct_2", "distinct_3", "embedding_distance"]
REPETITION = ["repeat_trigram_rate", "self_bleu_4", "compression_ratio"]
LENGTH = ["words", "tokens", "cut_off", "logprob"]
DIAGNOSTICS = ["xtc_could_act", "xtc_acted", "xtc_mass_removed"]
TESTED = [
    MEANINGS,
    "distinct_2",
    "repeat_trigram_rate",
    "self_bleu_4",
    "embedding_distance",
    "accuracy",
]

TextsByCondition = Mapping[str, Mapping[str, Sequence[str]]]  # by condition, then prompt


def sweep_report(summary: Record, scores: Mapping[str, Scores]) -> Report:
    texts = {name: each.texts for name, each in scores.items()}
    results, model = summary["conditions"], summary["model"]
    kinds = [metric for metric in results[BASELINE] if metric.startswith("accuracy")]
    with_xtc = {
        name: each for name, each in results.items() if "xtc_probability" in each["sampling"]
    }
    tables = [_overview(summary), _finalists(summary)]
    details = [
        _samples(summary, texts),
        _matched(summary),
        _pauses(summary),
        metric_table("Variety", results, VARIETY, "Higher is more varied."),
        metric_table("Repetition", results, REPETITION, "Higher is more redundant."),
        metric_table("Length and likelihood", results, LENGTH, "Under the unmodified model."),
        metric_table("Tasks passed", results, [*kinds, "replies_cut_off"]),
        metric_table("What XTC did", with_xtc, DIAGNOSTICS, "On the creative prompts."),
        tests_table(results, TESTED, BASELINE),
    ]
    return Report(
        title=f"Sampler sweep: {model['name']}",
        finding=finding(summary),
        command=command(summary),
        notes=[*advice(summary), *_cautions(summary), *unread_note(scores), _method(summary)],
        plots=sweep_plots(summary),
        tables=[table for table in tables if table.rows],
        details=[table for table in details if len(table.columns) > 1],
        facts={
            "Model": f"{model['name']}, {model['dtype']}",
            "Revision": model["revision"] or "not known",
            "Embedding model": summary["settings"]["embedder"] or "none",
            "Seed": summary["settings"]["seed"],
            "Generated tokens": f"{summary['generated_tokens']:,}",
        },
    )


def _method(summary: Record) -> str:
    settings = summary["settings"]
    prompts, tasks = (
        f"{summary[what]} {'bundled, model-written ' * summary['bundled'][what]}{what}"
        for what in ("prompts", "tasks")
    )
    return (
        f"Each setting wrote {settings['n']} samples of up to {settings['max_tokens']} tokens for "
        f"{prompts}, and {settings['task_samples']} for {tasks}. The baseline passes "
        f"{summary['conditions'][BASELINE]['accuracy']:.0%}. {INTERVALS}"
    )


def _cautions(summary: Record) -> list[str]:
    notes, baseline = [], summary["conditions"][BASELINE]
    if MEANINGS in baseline:
        if (found := baseline[MEANINGS].mean) > NEAR_CEILING * (n := summary["settings"]["n"]):
            notes.append(
                f"Plain sampling already gives {found:.1f} meanings in {n} samples, so there is "
                "little to gain. A larger -n leaves more room."
            )
    elif (distinct := baseline["distinct_2"].mean) > NEAR_CEILING:
        notes.append(
            f"The baseline's Distinct-2 is already {distinct:.2f}, so no setting can add more than "
            f"{1 / distinct - 1:.0%}. A larger -n or --max-tokens leaves more room."
        )
    left_out = summary["left_out"]
    if (default := summary["default"]) in left_out:
        notes.append(
            f"The default of unprior generate, {label(default)}, is not compared: this server "
            "cannot make samples avoid each other. Sweep a local model or unprior serve for that."
        )
    if names := "; ".join(label(name) for name in left_out if name != default):
        notes.append(f"Left out, since they are not known to work through this server: {names}.")
    if summary["model"]["architecture"] == "endpoint":
        notes.append(
            "XTC is the server's own, which may not protect line breaks or the end token, or "
            "pause in code."
        )
    if math.isnan(baseline["logprob"].mean):
        notes.append(
            "The server gives no likelihood under the unmodified model, so only the tasks guard "
            "against nonsense: read the samples."
        )
    limits = {"unanswered": "--max-tokens", "replies_unanswered": "--task-tokens"}
    for metric, flag in limits.items():
        if share := max(each[metric].mean for each in summary["conditions"].values()):
            notes.append(
                f"Up to {share:.0%} of a setting's replies reached {flag} while the model was "
                "thinking. They count as empty."
            )
    if (share := baseline["replies_cut_off"].mean) > 0.5:
        notes.append(f"{share:.0%} of the baseline's task replies were cut off by --task-tokens.")
    return notes


def _overview(summary: Record) -> Table:
    results = summary["conditions"]
    gain, _, likelihood = criteria(results[BASELINE])
    digits = 0 if gain == MEANINGS else 1  # Distinct-2 moves less

    def row(name: str) -> dict[str, str]:
        result, change = results[name], results[name]["change"]
        marks = " (default)" * (name == summary["default"]) + " *" * (
            name in summary["pareto_front"]
        )
        cells = {"Setting": label(name) + marks}
        if gain == MEANINGS:
            cells[f"Meanings of {summary['settings']['n']}"] = f"{result[gain].mean:.1f}"
        trade = {
            gain_heading(gain): f"{gain_of(change, gain):+.{digits}f}",
            ACCURACY: f"{points_of(change):+.0f}",
            "Perplexity, ×": f"{perplexity_of(change, likelihood).mean:.2f}".replace("nan", "n/a"),
        }
        cells |= trade if change else dict.fromkeys(trade, "")
        return cells | {"Words": f"{result['words'].mean:.0f}"}

    def merit(name: str) -> float:
        change = results[name]["change"]
        return change[gain]["difference"].mean if gain in change else 0

    rows = [*map(row, sorted(results, key=merit, reverse=True))]
    return Table(
        "Settings against the baseline, most varied first (* is on the Pareto front)", rows
    )


def _finalists(summary: Record) -> Table:
    verdict, gain = summary["recommendation"], criteria(summary["conditions"][BASELINE])[0]
    rows = [
        {
            "Setting": label(name),
            gain_heading(gain): f"{gain_of(test, gain):+.1f}",
            ACCURACY: f"{points_of(test):+.1f}",
            "At worst": _bounds(test["worst_case"], gain),
            "Verdict": "; ".join(shortfalls(verdict, name)) or "confirmed",
        }
        for name, test in verdict["finalists"].items()
    ]
    caption = (
        "The best of many noisy results flatters itself, so the finalists were sampled afresh. "
        "Each worst case is a one-sided 95% bound, adjusted for the number of finalists."
    )
    return Table("Finalists, on fresh samples", rows, caption)


def _bounds(worst: Trade, gain: str) -> str:
    """The worst case in words. With one prompt, gain and perplexity have no bound."""
    gained = f"{worst.gain:+.2f} meanings" if gain == MEANINGS else f"Distinct-2 {worst.gain:+.3f}"
    bounds = [
        gained if math.isfinite(worst.gain) else "too few prompts to tell",
        f"loses {worst.loss:.1f} points",
        f"perplexity ×{times(worst.nats):.2f}" if math.isfinite(worst.nats) else "",
    ]
    return ", ".join(filter(None, bounds))


def _matched(summary: Record) -> Table:
    if not (matched := summary["matched"]):
        return Table("", [])
    rows = [
        {
            "Setting": label(name),
            "Distinct-2, %": f"{gain_of(change, 'distinct_2'):+.1f}",
            ACCURACY: f"{points_of(change):+.1f}",
            "% gained for a point lost": f"{rate:.2f}".replace("inf", "∞"),
        }
        for name, rate in matched["gain_per_point"].items()
        if (change := summary["conditions"][name]["change"])
    ]
    gap = matched["xtc_minus_temperature"]
    accuracy = with_p(f"{points_of(gap):+.1f} points of accuracy", gap["accuracy"]["p"])
    caption = (
        f"Against that temperature, XTC differs by {gap['distinct_2']['relative']:+.1%} in "
        f"Distinct-2, which shows how close the match is, and by {accuracy}. "
        f"∞ means that there may be no loss."
    )
    title = f"Temperature {matched['temperature']:g} is nearest to {label(matched['xtc'])}"
    return Table(f"{title} in Distinct-2", rows, caption)


def _pauses(summary: Record) -> Table:
    rows = [
        {
            "Setting": label(name),
            "Tasks": heading(kind),
            "Baseline": f"{summary['conditions'][BASELINE][kind].mean:.0%}",
            "Plain": f"{summary['conditions'][pause['plain']][kind].mean:.0%}",
            "Paused": f"{summary['conditions'][name][kind].mean:.0%}",
            "Paused − plain, points": f"{points_of(pause['change'], kind):+.1f}",
            **p_cell(change["p"]),
        }
        for name, pause in summary["pauses"].items()
        for kind, change in pause["change"].items()
    ]
    return Table("The pause in fenced code", rows, "The share of tasks passed.")


def _samples(summary: Record, texts: TextsByCondition) -> Table:
    verdict, matched = summary["recommendation"], summary["matched"] or {}
    wanted = [BASELINE, verdict["setting"], matched.get("xtc"), matched.get("condition"), *texts]
    names = list(dict.fromkeys(filter(None, wanted)))[:4]
    rows = [
        {"Prompt": prompt} | {label(name): texts[name][prompt][number].strip() for name in names}
        for prompt in list(texts[BASELINE])[:PROMPTS_SHOWN]
        for number in range(2)
    ]
    caption = (
        "The first two samples of the first prompts. A row shares its random draws, so its texts "
        "agree until the settings first choose differently."
    )
    return Table("Samples side by side", rows, caption)

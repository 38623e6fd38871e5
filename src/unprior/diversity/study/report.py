"""The report of a human study."""

from functools import partial

from matplotlib.figure import Figure

from unprior.diversity.metrics.scores import LEVEL
from unprior.diversity.reporting import p_cell
from unprior.runs.folder import Record
from unprior.runs.report import Plot, Report, Table

FEW_RATERS = 5
COLOURS = {"win": "C0", "tie": "#cccccc", "loss": "C1"}

Results = dict[tuple[str, str], Record]


def study_report(summary: Record) -> Report:
    results = {
        (condition, question): result
        for condition, questions in summary["conditions"].items()
        for question, result in questions.items()
        if result["ratings"]
    }
    return Report(
        title="Blinded comparison by raters",
        finding=" ".join(
            _finding(*names, summary["baseline"], result) for names, result in results.items()
        ),
        notes=_notes(summary),
        plots=[
            Plot(
                f"Against {summary['baseline']}",
                partial(_draw, results),
                inches=(8.5, 1.2 + 0.4 * len(results)),
            )
        ],
        tables=[
            _table("Shares of ratings", results, ["win", "tie", "loss", "win_or_tie"]),
            Table(
                "Test and agreement",
                [
                    {
                        "Condition": condition,
                        "Question": question,
                        "Win − loss": f"{result['win_minus_loss']:+.0%}",
                        **p_cell(result["p_value"]),
                        "Fleiss' kappa": result["kappa"],
                    }
                    for (condition, question), result in results.items()
                ],
                "Kappa uses the pairs that have the commonest number of ratings.",
            ),
        ],
    )


def _table(title: str, results: Results, shares: list[str]) -> Table:
    rows = [
        {"Condition": condition, "Question": question}
        | {name.replace("_", " ").capitalize(): f"{result[name]:.0%}" for name in shares}
        for (condition, question), result in results.items()
    ]
    return Table(title, rows, "The 95% intervals allow for repeated prompts and repeated raters.")


def _finding(condition: str, question: str, baseline: str, result: Record) -> str:
    if not result["p_value"] < LEVEL:
        verdict = f"the ratings cannot tell {condition} from {baseline}"
    elif result["win_minus_loss"].mean > 0:
        verdict = f"raters preferred {condition} to {baseline}"
    else:
        verdict = f"raters preferred {baseline} to {condition}"
    return (
        f"On {question}, {verdict} ({condition} won {result['win'].mean:.0%} "
        f"and lost {result['loss'].mean:.0%})."
    )


def _notes(summary: Record) -> list[str]:
    notes = [
        "Raters: {raters}. Ratings: {ratings}, of {rated_items} pairs. Left out: {blank} blank "
        "answers, {rejected} rejected assignments and {unrated_items} unrated pairs. Text A was "
        "chosen in {chose_a:.0%} of ratings that were not ties.".format(**summary)
    ]
    if summary["raters"] == 1:
        notes.append("With one rater, the result speaks for that person alone.")
    elif summary["raters"] < FEW_RATERS:
        notes.append(
            "The intervals speak for raters in general, so with this few they are wide. "
            "More raters will narrow them sooner than more pairs."
        )
    return notes


def _draw(results: Results, figure: Figure) -> None:
    axes = figure.subplots()
    labels = [f"{condition}: {question}" for condition, question in results]
    left = [0.0] * len(results)
    for name, colour in COLOURS.items():
        widths = [100 * result[name].mean for result in results.values()]
        axes.barh(labels, widths, left=left, color=colour, label=name)
        left = [start + width for start, width in zip(left, widths, strict=True)]
    axes.set(xlim=(0, 100), xlabel="Share of ratings (%)")
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(COLOURS))

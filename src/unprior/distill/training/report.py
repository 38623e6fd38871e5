"""The report of one training run."""

from matplotlib.figure import Figure

from unprior.runs.folder import Record
from unprior.runs.report import Plot, Report, Table


def training_report(summary: Record) -> Report:
    finding = (
        f"Trained {summary['base']['name']} on {summary['training_questions']:,} questions "
        f"for {summary['steps']:,} steps."
    )
    checks = [{"step": step, "validation loss": loss} for step, loss in summary["validation_loss"]]
    if checks:
        best = min(checks, key=lambda check: check["validation loss"])
        finding += f" The student has the weights of step {best['step']:,}, which did best."
    left_out = ", ".join(f"{count:,} {kind}" for kind, count in summary["left_out"].items())

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, style in (("loss", "-"), ("validation_loss", "o")):
            if summary[name]:
                axes.plot(*zip(*summary[name], strict=True), style, label=name.replace("_", " "))
        axes.set(xlabel="Step", ylabel="Nats a token", ylim=(0, None))
        axes.legend()

    return Report(
        "Training",
        finding,
        notes=[f"Rationales left out, as empty or flawed: {left_out}."] if left_out else [],
        plots=[Plot("Loss", draw)],
        tables=[Table("Checks", checks)] if checks else [],
        facts=summary["settings"] | {"precision": summary["precision"]},
    )

"""`unprior diversity`: which sampler setting gives the most variety for the least damage."""

from cyclopts import App

from unprior.cli.diversity import cliches, ifeval, judge, measure, study, sweep

app = App(
    name="diversity", help="Measure how varied texts are, and what more variety costs in accuracy."
)
for command in (
    *(sweep.sweep, sweep.compare, measure.measure, cliches.cliches),
    *(ifeval.ifeval, judge.judge, study.app),
):
    app.command(command)

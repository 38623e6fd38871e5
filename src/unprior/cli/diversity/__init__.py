"""`unprior diversity`: which sampler setting gives the most variety for the least damage."""

from cyclopts import App

from unprior.cli.diversity import ifeval, judge, measure, study, sweep

app = App(name="diversity", help="Find the sampler setting with most variety for the least damage.")
for command in (sweep.sweep, sweep.compare, measure.measure, ifeval.ifeval, judge.judge, study.app):
    app.command(command)

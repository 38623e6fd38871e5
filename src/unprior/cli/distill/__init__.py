"""`unprior distill`: train a small model whose answers follow its own reasoning."""

from cyclopts import App

from unprior.cli.distill import ask, rate
from unprior.cli.distill.stages import compare, evaluate, rationalize, run, train

app = App(name="distill", help="Distil a small model whose answers follow its own reasoning.")
app.command(run, sort_key=0)
app.command(rationalize, sort_key=1)
app.command(train, sort_key=2)
app.command(evaluate, sort_key=3)
app.command(ask.ask, sort_key=4)
app.command(compare, sort_key=5)
app.command(rate.app)

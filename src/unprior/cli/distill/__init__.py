"""`unprior distill`: train a small model whose answers follow its own reasoning."""

from cyclopts import App

from unprior.cli.distill import rate
from unprior.cli.distill.ask import ask
from unprior.cli.distill.stages import compare, evaluate, rationalize, run, train

app = App(name="distill", help="Distil a small model whose answers follow its own reasoning.")
for position, command in enumerate((run, rationalize, train, evaluate, ask, compare)):
    app.command(command, sort_key=position)
app.command(rate.app)

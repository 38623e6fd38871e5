"""The audit of a glossary, with renames."""

from unittest.mock import patch

import unprior
from benchmarks.bench import USUAL
from benchmarks.case import Contest, case
from benchmarks.timing import clocked
from benchmarks.workloads import definitions, write_table
from unprior.stroop.audit.study import audit


@case("terms", 15, count=6)
@case("own-work", 10, count=50, model="tiny")
@case("own-work-x10", 22, count=500, model="tiny")
def library(bench, count, model=USUAL):
    """On a tiny model the audit's own work counts for most, and would show if it grew too fast."""
    loaded, terms = bench.model(model, "float32"), definitions(bench.size(count, 1))

    def scored_pairs():
        with patch.object(unprior, "score", wraps=unprior.score) as score:
            audit(loaded, terms, bench.folder())
        return [pair for call in score.call_args_list for pair in call.args[1]]

    def work(pairs):
        return bench.shape().scoring_texts(loaded.tokenizer, pairs)

    about = f"{bench.label(model)}, {len(terms)} terms"
    return Contest(about, clocked(scored_pairs), work=work if model == USUAL else None, patience=8)


@case("cli", 12, warm=False)
def cli(bench):
    terms = definitions(bench.size(6, 1))
    file = write_table(bench.folder() / "terms.csv", ["term", "definition"], terms.items())
    return Contest(
        f"`audit`, {len(terms)} terms", bench.study_command("audit", file, *bench.flags())
    )

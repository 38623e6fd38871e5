"""IFEval: what a sampler setting costs in following instructions."""

from unprior.importing import make_callable

make_callable(__name__, "unprior.diversity.ifeval.evaluation:ifeval")

"""Scores for samples from a blinded panel of models."""

from unprior.importing import make_callable

make_callable(__name__, "unprior.diversity.judge.panel:judge")

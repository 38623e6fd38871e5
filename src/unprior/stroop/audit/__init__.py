"""Finds the terms of a glossary that a model is likely to misread."""

from unprior.importing import make_callable

make_callable(__name__, "unprior.stroop.audit.study:audit")

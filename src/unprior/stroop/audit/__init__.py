"""Asks a model about a document's defined terms, and finds those that it gets wrong."""

from unprior.importing import make_callable

make_callable(__name__, "unprior.stroop.audit.study:audit")

"""Holds a model to a glossary while it generates."""

from unprior.stroop.remedy.guide import glossary_guide

__all__ = ["glossary_guide"]

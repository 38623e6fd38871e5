"""Finds the terms of a glossary that a model is likely to misread."""

"""Reads glossaries as people keep them, and finds their terms in other text."""

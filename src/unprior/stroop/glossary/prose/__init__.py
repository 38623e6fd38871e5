"""Finds the definitions among a document's paragraphs and tables."""

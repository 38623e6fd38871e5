"""Cuts a document of each format into paragraphs and tables of plain text."""

"""Reads users' files: text, tables, YAML, Word documents and data sets on the hub."""

"""Reads users' files: text, tables, YAML, PDF and data sets on the hub."""

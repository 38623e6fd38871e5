"""Loads a model from the hub, a folder or a GGUF file, onto its devices."""

"""Runners compute logits for contexts. This has their interface and picks one for a model."""

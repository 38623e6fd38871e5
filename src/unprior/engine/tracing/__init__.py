"""Runs with hooks: grids of patches, activations and the logit lens."""

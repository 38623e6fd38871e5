"""Scores for samples from a blinded panel of models."""
